// The parts of JupyterLab that the extension uses. Its own declarations would need hundreds of packages.

declare module "@jupyterlab/codemirror" {
  import type { Extension } from "@codemirror/state";

  export const IEditorExtensionRegistry: unique symbol;
  export interface IEditorExtensionRegistry {
    addExtension(extension: { name: string; factory(options: { model: EditorModel }): unknown }): void;
  }
  export const EditorExtensionRegistry: { createImmutableExtension(extension: Extension): unknown };

  interface EditorModel {
    /** The editor of a file has no `cell_type`. */
    sharedModel: { cell_type?: string; getSource(): string };
  }
}

declare module "@jupyterlab/notebook" {
  export const INotebookTracker: unique symbol;
  export interface INotebookTracker {
    widgetAdded: Signal<NotebookPanel>;
    filter(test: (panel: NotebookPanel) => boolean): NotebookPanel[];
  }

  export interface NotebookPanel {
    context: { ready: Promise<void>; model: NotebookModel };
    sessionContext: {
      session: { kernel: { id: string } | null } | null;
      sessionManager: { running(): Iterable<{ kernel: { id: string } | null }> };
      statusChanged: Signal<string>;
      kernelChanged: Signal<unknown>;
    };
    title: { dataset: Record<string, string> };
    disposed: Signal<void>;
  }

  export interface NotebookModel {
    cells: Iterable<CellModel> & { length: number; get(index: number): CellModel };
    sharedModel: { addCell(cell: { cell_type: "code"; id?: string; source: string }): void };
  }

  export interface CellModel {
    id: string;
    type: string;
    trusted: boolean;
    executionCount: number | null;
    sharedModel: { getSource(): string };
    outputs: { toJSON(): { data?: Record<string, unknown> }[]; add(output: object): void; clear(): void };
  }

  interface Signal<Value> {
    connect(slot: (sender: unknown, value: Value) => void): void;
    disconnect(slot: (sender: unknown, value: Value) => void): void;
  }
}

declare module "*.css" {
  const text: string;
  export default text;
}
