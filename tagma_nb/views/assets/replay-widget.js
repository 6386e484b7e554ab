/** @import { RunModel, Widget } from "./messages.js" */
import { ReplayControls } from "./replay.js";
import { mountView } from "./view.js";

/** @type {Widget<RunModel>} */
export default {
  render({ model, el }) {
    const controls = new ReplayControls((request) => model.send(request), model.get("outline").event_count ?? 0);
    return mountView(model, el, controls);
  },
};
