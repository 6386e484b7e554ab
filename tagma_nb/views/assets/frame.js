/** @import { Model } from "./messages.js" */

/**
 * Calls `show` with the model's `frame`, now and after each change. Returns a function that unsubscribes.
 * @template Frame
 * @param {Model<{ frame: Frame }, never>} model
 * @param {(frame: Frame) => void} show
 */
export function watchFrame(model, show) {
  const listener = () => show(model.get("frame"));
  model.on("change:frame", listener);
  listener();
  return () => model.off("change:frame", listener);
}
