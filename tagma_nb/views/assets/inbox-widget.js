/** @import { InboxModel, Widget } from "./messages.js" */
import { CardList } from "./cards.js";
import { button, element, setHtml, setText, spacer, widgetRoot } from "./dom.js";
import { watchFrame } from "./frame.js";

/** @type {Widget<InboxModel>} */
export default {
  render({ model, el }) {
    const cards = new CardList((decision) => model.send(decision));
    const count = element("span", { className: "tg-muted" });
    const log = element("div", { role: "log" });
    const refresh = button("Refresh", () => model.send({ do: "refresh" }));
    const title = element("b", { className: "tg-title" }, "Inbox");
    el.append(widgetRoot(element("div", { className: "tg-head" }, title, count, spacer(), refresh), cards.root, log));
    return watchFrame(model, (frame) => {
      setText(count, frame.count === 1 ? "1 gate is open" : `${frame.count || "No"} gates are open`);
      cards.show(frame.cards);
      setHtml(log, frame.log.map((html) => `<p>${html}</p>`).join(""));
    });
  },
};
