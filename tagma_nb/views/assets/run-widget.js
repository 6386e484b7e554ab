/** @import { LiveRun, RunModel, Widget } from "./messages.js" */
import { replaceOutput } from "./kernel.js";
import { mountView } from "./view.js";

/** @type {Widget<RunModel>} */
export default {
  // This runs even if no output shows the widget, as after a reload. The JupyterLab extension listens for the event.
  initialize: ({ model }) => {
    const closing = new AbortController();
    model.on("msg:custom", ({ final }) => final && replaceOutput(model, final));
    /** @type {LiveRun} */
    const detail = { model, closed: closing.signal };
    window.dispatchEvent(new CustomEvent("tagma:run", { detail }));
    return () => closing.abort();
  },
  render: ({ model, el }) => mountView(model, el, null),
};
