/** @import { InboxModel, Widget } from "./messages.js" */
import { GateList } from "./cards.js";
import { button, element, setHtml, setText, spacer, widgetRoot } from "./dom.js";
import { watchFrame } from "./frame.js";
import { watchKernel } from "./kernel.js";

/** @type {Widget<InboxModel>} */
export default {
  render({ model, el }) {
    const gates = new GateList((decision) => model.send(decision));
    const count = element("span", { className: "tg-muted" });
    const log = element("div", { role: "log" });
    const refresh = button("Refresh", () => model.send({ do: "refresh" }));
    const title = element("b", { className: "tg-title" }, "Inbox");
    const root = widgetRoot(element("div", { className: "tg-head" }, title, count, spacer(), refresh), gates.root, log);
    el.append(root);
    const stopWatching = watchKernel(model, root, "The gates are still open. Run this cell again to answer them.");
    const stopShowing = watchFrame(model, (frame) => {
      setText(count, frame.count === 1 ? "1 gate is open" : `${frame.count || "No"} gates are open`);
      gates.show(frame.gates);
      setHtml(log, frame.log.map((html) => `<p>${html}</p>`).join(""));
    });
    return () => {
      stopWatching();
      stopShowing();
    };
  },
};
