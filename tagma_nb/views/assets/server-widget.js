/** @import { ServerModel, Widget } from "./messages.js" */
import { badge, button, element, setHtml, setText, spacer, widgetRoot } from "./dom.js";
import { watchFrame } from "./frame.js";
import { watchKernel } from "./kernel.js";

/** @type {Widget<ServerModel>} */
export default {
  render({ model, el }) {
    const title = element("b", { className: "tg-title" });
    const status = badge("running", "");
    const stop = button("Stop", () => model.send({ do: "stop" }));
    const log = element("div", { role: "log" });
    const head = element("div", { className: "tg-head" }, title, status, spacer(), stop);
    const root = widgetRoot(head, log);
    el.append(root);
    /** @param {boolean} stopped */
    const showStatus = (stopped) => {
      setText(status, stopped ? "■ stopped" : "● serving");
      status.dataset.look = stopped ? "aborted" : "running";
      stop.hidden = stopped;
    };
    const whatToDo = "Nothing is being served. Run this cell again to serve.";
    const stopWatching = watchKernel(model, root, whatToDo, () => showStatus(true));
    const stopShowing = watchFrame(model, ({ name, lines, stopped }) => {
      setText(title, name);
      showStatus(stopped);
      setHtml(log, lines.map((html) => `<div class="tg-text">${html}</div>`).join(""));
    });
    return () => {
      stopWatching();
      stopShowing();
    };
  },
};
