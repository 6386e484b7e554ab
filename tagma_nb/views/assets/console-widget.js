/** @import { ConsoleModel, ConsoleNews } from "./console-messages.js" */
/** @import { Widget } from "./messages.js" */
import { ConsoleView } from "./console.js";
import { watchKernel } from "./kernel.js";

/** @type {Widget<ConsoleModel>} */
export default {
  render({ model, el }) {
    const view = Math.random().toString(36).slice(2);
    const shown = new ConsoleView((request) => model.send({ view, request }));
    /** @param {ConsoleNews & { view: string }} news */
    const receive = (news) => news.view === view && shown.receive(news);
    el.append(shown.root);
    const stopWatching = watchKernel(model, shown.root, "Run this cell again.", () => shown.close());
    model.on("msg:custom", receive);
    model.send({ view, request: { do: "go", address: "/" } });
    return () => {
      model.off("msg:custom", receive);
      stopWatching();
      shown.close();
      model.send({ view, request: null });
    };
  },
};
