// What the editor's page and its Python side send each other. See ../editor.py and ../../editor/editor.py.
import type { FormField, Html, Model } from "./messages.js";

/** Each request is numbered, so that the page can tell a frame that has not yet seen its latest typing. */
export type EditorModel = Model<{ frame: EditorFrame }, Edit & { number: number }>;

export type Part = "pipeline" | "track" | "task";

export type Edit =
  | { do: "undo" | "redo" | "add_track" | "delete" | "accept" | "discard" | "apply" }
  | { do: "type"; text: string }
  | { do: "select"; what: Part; index: number }
  | { do: "select_line"; line: number }
  | { do: "add_task"; kind: string; function: string }
  | { do: "move"; by: number; track: number | null }
  | { do: "connect"; source: number; target: number }
  | { do: "set"; name: string; typed: string }
  | { do: "fix"; problem: number }
  | { do: "ask"; request: string; driver: string; model: string };

export interface EditorFrame {
  model_id: string;
  name: string;
  text: string;
  saved_text: string;
  is_cell: boolean;
  is_readable: boolean;
  can_undo: boolean;
  can_redo: boolean;
  svg: Html;
  tasks: { id: string; dependencies: number[] }[];
  tracks: string[];
  functions: string[];
  selection: { what: Part; index: number; line: number | null };
  form: { main: FormField[]; more: FormField[] } | null;
  problems: { line: number | null; task: number | null; html: Html; has_fix: boolean }[];
  /** Who is asked, unless the user names another. */
  asked: { driver: string; model: string };
  is_asking: boolean;
  proposal: { diff: string[]; problems: Html[] } | null;
  /** The number of the last request that it has seen. */
  received: number;
  error: Html;
}
