/** @import { RunModel, Widget } from "./messages.js" */
import { mountView } from "./view.js";

/** @type {Widget<RunModel>} */
export default {
  render: ({ model, el }) => mountView(model, el, null),
};
