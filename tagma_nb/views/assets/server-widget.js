/** @import { ServerModel, Widget } from "./messages.js" */
import { badge, button, element, setHtml, setText, spacer } from "./dom.js";
import { watchFrame } from "./frame.js";

/** @type {Widget<ServerModel>} */
export default {
  render({ model, el }) {
    const title = element("b", { className: "tg-title" });
    const status = badge("running", "");
    const stop = button("Stop", () => model.send({ do: "stop" }));
    const log = element("div", { role: "log" });
    const head = element("div", { className: "tg-head" }, title, status, spacer(), stop);
    el.append(element("div", { className: "tg tg-live" }, head, log));
    return watchFrame(model, ({ name, lines, stopped }) => {
      setText(title, name);
      setText(status, stopped ? "■ stopped" : "● serving");
      status.dataset.look = stopped ? "aborted" : "running";
      stop.hidden = stopped;
      setHtml(log, lines.map((html) => `<div class="tg-text">${html}</div>`).join(""));
    });
  },
};
