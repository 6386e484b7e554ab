/** @import { LiveRun } from "../../tagma_nb/views/assets/messages.js" */
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker } from "@jupyterlab/notebook";
import { highlighting } from "./highlighting.js";
import { Restorer } from "./restoring.js";
import style from "./style.css";
import { TabMarks } from "./tab-marks.js";

document.head.append(Object.assign(document.createElement("style"), { textContent: style }));

export default [
  {
    id: "tagma_nb:highlighting",
    description: "Highlights %%tagma cells as YAML.",
    autoStart: true,
    requires: [IEditorExtensionRegistry],
    /** @type {(app: unknown, registry: IEditorExtensionRegistry) => void} */
    activate: (_, registry) =>
      registry.addExtension({
        name: "tagma_nb:highlighting",
        factory: ({ model: { sharedModel } }) =>
          sharedModel.cell_type === "code"
            ? EditorExtensionRegistry.createImmutableExtension(highlighting(sharedModel.getSource()))
            : null,
      }),
  },
  {
    id: "tagma_nb:runs",
    description: "Brings back live runs after a reload, and marks a hidden tab whose run has an open gate.",
    autoStart: true,
    requires: [INotebookTracker],
    /** @type {(app: unknown, notebooks: INotebookTracker) => void} */
    activate: (_, notebooks) => {
      const [restorer, marks] = [new Restorer(notebooks), new TabMarks()];
      // A run's widget announces itself, so a kernel that has no runs is never sent anything.
      window.addEventListener("tagma:run", (event) => {
        const run = /** @type {CustomEvent<LiveRun>} */ (event).detail;
        const kernelId = run.model.widget_manager?.kernel?.id;
        const panels = notebooks.filter((panel) => !!kernelId && panel.sessionContext.session?.kernel?.id === kernelId);
        restorer.restore(run, panels);
        for (const panel of panels) marks.watch(run, panel);
      });
    },
  },
];
