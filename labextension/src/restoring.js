/** @import { CellModel, INotebookTracker, NotebookPanel } from "@jupyterlab/notebook" */
/** @import { LiveRun, Origin, Update } from "../../tagma_nb/views/assets/messages.js" */
import { WIDGET } from "../../tagma_nb/views/assets/kernel.js";

/** Puts a live run's widget back under its cell, in a notebook that was opened after that cell was run. */
export class Restorer {
  /** @type {WeakMap<NotebookPanel["context"], number>} */
  #openedAt = new WeakMap();
  /**
   * One cell may have started several runs.
   * @type {WeakSet<CellModel>}
   */
  #restoredCells = new WeakSet();

  /** @param {INotebookTracker} notebooks */
  constructor(notebooks) {
    notebooks.widgetAdded.connect((_, { context }) => {
      if (!this.#openedAt.has(context)) this.#openedAt.set(context, Date.now());
    });
  }

  /**
   * @param {LiveRun} run
   * @param {NotebookPanel[]} panels The open notebooks that use the run's kernel.
   */
  async restore({ model }, panels) {
    // A cell that was run since the notebook was opened gets its output in the usual way.
    const requestedAt = model.get("outline").requested_at ?? Number.POSITIVE_INFINITY;
    const late = panels.filter(({ context }) => requestedAt < (this.#openedAt.get(context) ?? 0));
    if (!late.length) return;
    await Promise.all(late.map(({ context }) => context.ready));
    /** @param {Update} update */
    const onAnswer = ({ origin }) => {
      if (!origin) return;
      model.off("msg:custom", onAnswer);
      const cell = findCell(late, origin) ?? addCell(late[0], origin);
      if (cell) this.#show(cell, origin);
    };
    model.on("msg:custom", onAnswer);
    model.send({ do: "restore" });
  }

  /**
   * @param {CellModel} cell
   * @param {Origin} origin
   */
  #show(cell, { model_id, execution_count, bundles }) {
    const isSaved = cell.outputs
      .toJSON()
      .some(({ data }) => /** @type {{ model_id?: string } | undefined} */ (data?.[WIDGET])?.model_id === model_id);
    cell.executionCount = execution_count;
    if (isSaved && cell.trusted) return;
    if (!this.#restoredCells.has(cell)) {
      // Widgets show only in a trusted cell. The file's outputs go first, since that trust must not reach them.
      cell.outputs.clear();
      cell.trusted = true;
      this.#restoredCells.add(cell);
    }
    for (const data of bundles) cell.outputs.add({ output_type: "display_data", data, metadata: {} });
  }
}

/**
 * Looks by text too, since a notebook in a format before 4.5 gets new ids whenever it is opened.
 * @param {NotebookPanel[]} panels
 * @param {Origin} origin
 */
function findCell(panels, { cell_id, source }) {
  const cells = panels.flatMap(({ context }) => [...context.model.cells]).filter(({ type }) => type === "code");
  return cells.find(({ id }) => id === cell_id) ?? cells.find(({ sharedModel }) => sharedModel.getSource() === source);
}

/**
 * Adds a cell that was never saved, unless it may belong to another notebook or a console on the same kernel.
 * @param {NotebookPanel} panel
 * @param {Origin} origin
 */
function addCell({ context: { model }, sessionContext }, { cell_id, source }) {
  const sessions = [...sessionContext.sessionManager.running()];
  const kernelId = sessionContext.session?.kernel?.id;
  if (sessions.filter(({ kernel }) => kernel?.id === kernelId).length > 1) return null;
  const isTaken = [...model.cells].some(({ id }) => id === cell_id);
  model.sharedModel.addCell({ cell_type: "code", id: isTaken ? undefined : cell_id, source });
  return model.cells.get(model.cells.length - 1);
}
