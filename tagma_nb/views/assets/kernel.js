/** @import { Connection, FinalOutputs, Html } from "./messages.js" */
import { element, setHtml } from "./dom.js";

export const WIDGET = "application/vnd.jupyter.widget-view+json";
export const GONE = ["restarting", "autorestarting", "terminating", "dead"];

/**
 * Once the kernel is gone, says so at the top of a widget and disables its controls. Returns a cleanup function.
 * @param {Connection} model
 * @param {HTMLElement} root
 * @param {Html} whatToDo
 * @param {() => void} onGone Corrects whatever still claims to be going on.
 */
export function watchKernel(model, root, whatToDo, onGone = () => {}) {
  // Only JupyterLab and Notebook 7 offer the kernel. There, a crash raises no event on the model.
  const kernel = model.widget_manager?.kernel;
  const stop = () => {
    model.off("comm_live_update", showGone);
    kernel?.statusChanged.disconnect(onStatus);
    kernel?.disposed.disconnect(showGone);
  };
  /** @type {(sender: unknown, status: string) => void} */
  const onStatus = (_, status) => GONE.includes(status) && showGone();
  const showGone = () => {
    stop();
    onGone();
    const notice = element("div", { className: "tg-cause", "data-look": "interrupted", role: "alert" });
    setHtml(notice, `<b>The kernel is gone.</b> ${whatToDo}`);
    root.prepend(notice);
    for (const each of root.querySelectorAll("button, input, select, textarea")) each.setAttribute("disabled", "");
  };
  if (!kernel) model.on("comm_live_update", showGone);
  kernel?.statusChanged.connect(onStatus);
  kernel?.disposed.connect(showGone);
  return stop;
}

/**
 * Puts the final outputs in the place of a widget, in the notebook's own model, so that they are saved.
 * @param {Connection} model
 * @param {FinalOutputs} final
 */
export function replaceOutput(model, { model_id, bundles }) {
  for (const { outputs } of model.widget_manager?.context?.model.cells ?? []) {
    const saved = outputs?.toJSON() ?? [];
    const at = saved.findIndex(({ data }) => data?.[WIDGET]?.model_id === model_id);
    if (at < 0) continue;
    saved.splice(at, bundles.length, ...bundles.map((data) => ({ output_type: "display_data", data, metadata: {} })));
    outputs?.fromJSON(saved);
  }
}

/**
 * Replaces the YAML of the `%%tagma --edit` cell that shows a widget, and drops `--edit` so that the cell then runs.
 * @param {Connection} model
 * @param {string} modelId
 * @param {string} expected The YAML that the cell should still have.
 * @param {string} text
 * @returns {Html} Why it could not, or nothing.
 */
export function writeCell(model, modelId, expected, text) {
  const cell = [...(model.widget_manager?.context?.model.cells ?? [])].find(({ outputs }) =>
    outputs?.toJSON().some(({ data }) => data?.[WIDGET]?.model_id === modelId),
  );
  if (!cell) return "This page does not let a widget change a cell. Copy the YAML into it.";
  const [, above, magic, below] = cell.sharedModel.getSource().match(/^([\s\S]*?)^(%%tagma.*)\n?([\s\S]*)/m) ?? [];
  if (!magic || (above + below).trim() !== expected.trim()) {
    return "The cell has changed since the editor opened, so it was not written. Copy your text from here.";
  }
  cell.sharedModel.setSource(`${magic.replace(/\s+--edit\b/, "")}\n${text.replace(/\n$/, "")}`);
  return "";
}
