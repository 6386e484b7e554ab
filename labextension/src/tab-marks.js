/** @import { NotebookPanel } from "@jupyterlab/notebook" */
/** @import { LiveRun, Update } from "../../tagma_nb/views/assets/messages.js" */
import { GONE } from "../../tagma_nb/views/assets/kernel.js";

const MARK = "◆ Needs you · ";

/** While a gate is open, marks the browser's tab if it is hidden, and the notebook's tab in JupyterLab. */
export class TabMarks {
  /**
   * One for each run with an open gate.
   * @type {Set<{ panel: NotebookPanel }>}
   */
  #waiting = new Set();
  /** JupyterLab writes the title anew whenever a kernel becomes busy or idle. */
  #titleObserver = new MutationObserver(() => this.#markPage());

  constructor() {
    document.addEventListener("visibilitychange", () => this.#markPage());
    this.#titleObserver.observe(document.querySelector("title") ?? document.head, { childList: true });
  }

  /**
   * Follows the widget's model, since a cell that is out of sight may have no view.
   * @param {LiveRun} run
   * @param {NotebookPanel} panel
   */
  watch({ model, closed }, panel) {
    const entry = { panel };
    const { statusChanged, kernelChanged } = panel.sessionContext;
    /** @param {boolean} isWaiting */
    const setWaiting = (isWaiting) => {
      if (isWaiting === this.#waiting.has(entry)) return;
      if (isWaiting) this.#waiting.add(entry);
      else this.#waiting.delete(entry);
      this.#markNotebook(panel);
      this.#markPage();
    };
    /** @param {Update} update */
    const onUpdate = ({ gates }) => gates && setWaiting(gates.cards.length + gates.tables.length > 0);
    const onSnapshot = () => onUpdate(model.get("snapshot"));
    /** @type {(sender: unknown, status: string) => void} */
    const onStatus = (_, status) => GONE.includes(status) && stop();
    const stop = () => {
      model.off("msg:custom", onUpdate);
      model.off("change:snapshot", onSnapshot);
      statusChanged.disconnect(onStatus);
      kernelChanged.disconnect(stop);
      panel.disposed.disconnect(stop);
      setWaiting(false);
    };
    model.on("msg:custom", onUpdate);
    model.on("change:snapshot", onSnapshot);
    statusChanged.connect(onStatus);
    kernelChanged.connect(stop);
    panel.disposed.connect(stop);
    closed.addEventListener("abort", stop);
    onSnapshot();
  }

  /** @param {NotebookPanel} panel */
  #markNotebook(panel) {
    const isWaiting = [...this.#waiting].some((each) => each.panel === panel);
    panel.title.dataset = { ...panel.title.dataset, tagma: isWaiting ? "gate" : "" };
  }

  #markPage() {
    const title = (document.hidden && this.#waiting.size ? MARK : "") + document.title.replace(MARK, "");
    if (title === document.title) return;
    document.title = title;
    this.#titleObserver.takeRecords();
  }
}
