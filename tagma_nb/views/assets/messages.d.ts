// Everything that the kernel and the browser send each other. The Python side is in ../frames.py and the widgets.

/** HTML that the kernel has rendered and escaped. Every other string is plain text. */
export type Html = string;

/** A key of `LOOKS` in ../looks.py. It picks the colour, through the `data-look` attribute. */
export type Look =
  | "plan"
  | "idle"
  | "waiting"
  | "ready"
  | "gate"
  | "running"
  | "success"
  | "failed"
  | "timeout"
  | "blocked"
  | "skipped"
  | "cancelled"
  | "stopping"
  | "paused"
  | "rejected"
  | "suspended"
  | "interrupted"
  | "aborted";

/** The part of anywidget's model that the widgets use. */
export interface Model<Traits, Request, Message = never> extends Connection {
  get<Name extends keyof Traits>(name: Name): Traits[Name];
  send(request: Request): void;
  on(event: `change:${keyof Traits & string}` | "comm_live_update", listener: () => void): void;
  on(event: "msg:custom", listener: (message: Message) => void): void;
  off(event: `change:${keyof Traits & string}` | "comm_live_update", listener: () => void): void;
  off(event: "msg:custom", listener: (message: Message) => void): void;
}

/** How a model tells that its kernel is gone. */
export interface Connection {
  on(event: "comm_live_update", listener: () => void): void;
  off(event: "comm_live_update", listener: () => void): void;
  /** What JupyterLab's widget manager offers. Other front ends have less. */
  widget_manager?: {
    kernel?: { id: string; statusChanged: Signal<string>; disposed: Signal<void> };
    context?: { model: { cells: Iterable<Cell> } };
  };
}

interface Cell {
  outputs?: { toJSON(): Output[]; fromJSON(outputs: Output[]): void };
  sharedModel: { getSource(): string; setSource(source: string): void };
}

interface Signal<Value> {
  connect(slot: (sender: unknown, value: Value) => void): void;
  disconnect(slot: (sender: unknown, value: Value) => void): void;
}

interface Output {
  output_type: string;
  data?: { "application/vnd.jupyter.widget-view+json"?: { model_id: string } };
}

/** The static outputs of a run that has ended, and the widget that they replace. */
export interface FinalOutputs {
  model_id: string;
  bundles: Record<string, string>[];
}

/** The cell that shows a live run, and the outputs that the run gave it. */
export interface Origin {
  model_id: string;
  cell_id: string;
  source: string;
  execution_count: number;
  bundles: Record<string, unknown>[];
}

/** The detail of the `tagma:run` event, with which a run's widget announces itself to the JupyterLab extension. */
export interface LiveRun {
  model: RunModel;
  closed: AbortSignal;
}

/** The default export of a widget's entry module. Each method returns a cleanup function. */
export interface Widget<WidgetModel> {
  initialize?(context: { model: WidgetModel }): () => void;
  render(context: { model: WidgetModel; el: HTMLElement }): () => void;
}

// A live run or a replay: kernel to browser

export type RunModel = Model<{ outline: Outline; graph: GraphImage; snapshot: Snapshot }, RunRequest, Update>;

export type Tab = "Graph" | "Table" | "Timeline";

/** What does not change during a run. */
export interface Outline {
  name: string;
  tasks: TaskOutline[];
  initial_tab: Tab;
  /** Only in a replay. */
  event_count?: number;
  /** Only in a live run. */
  how_to_resume?: Html;
  /** When the run's cell was sent to the kernel, in milliseconds by the browser's clock. */
  requested_at?: number | null;
}

export interface TaskOutline {
  id: string;
  label: string;
  kind: string;
  /** Indexes into `Outline.tasks`. */
  dependencies: number[];
  is_agent: boolean;
}

/** Empty until the layout has finished. */
export interface GraphImage {
  svg?: Html;
  error?: string;
}

/** Holds only the sections and rows that changed since the last update. */
export interface Update {
  rows?: Row[];
  head?: Head;
  gates?: Gates;
  panel?: TaskDetails | null;
  timeline?: Html | null;
  position?: ReplayPosition;
  final?: FinalOutputs;
  /** The answer to `restore`. */
  origin?: Origin;
  /** Seconds since the run started. */
  elapsed: number;
}

/** An update with every section and every row. */
export interface Snapshot extends Update {
  /** Makes each snapshot differ from the last, since an equal trait is not sent. */
  taken_at: number;
}

export interface Row {
  index: number;
  look: Look;
  /** Such as "✓ success · 1.2 s". */
  caption: string;
  /** Such as "✓ success". */
  status: string;
  /** Such as "1.2 s", "3/10" or "reused". */
  progress: string;
  seconds: number | null;
  reason: string;
}

export interface Head {
  look: Look;
  status: string;
  is_live: boolean;
  summary: string;
  counts: Partial<Record<Look, number>>;
  finished_count: number;
  cause: Html;
  notes: Html;
  /** Indexes of the tasks that wait for Next in step mode. */
  ready: number[];
  /** By the `data-back-edge` attribute of each label in the graph. */
  lap_labels: Record<string, string>;
}

export interface Gates {
  cards: Card[];
  tables: ReviewTable[];
  /** How many more are open than are shown. */
  hidden_count: number;
}

/** What a card and a table have in common. */
export interface Asker {
  id: string;
  task: string;
  form: FormField[];
  /** Whether the answer in words is a secret. */
  secret: boolean;
  /** Only in the inbox, which mixes runs. */
  run_id?: string | null;
  /** Only in the inbox: the name of the pipeline, and the gate's age. */
  origin?: string;
}

/** Why the last answer was invalid, if it was. */
export interface AnswerErrors {
  error?: Html;
  field_errors?: Record<string, Html>;
}

/** The open questions of a task's items. */
export interface ReviewTable extends Asker {
  rows: ReviewRow[];
}

export interface ReviewRow extends AnswerErrors {
  id: string;
  item: number;
  message: string;
  /** One for each field of the table's form. */
  defaults: unknown[];
}

/** An open gate. */
export interface Card extends Asker, AnswerErrors {
  kind: "approval" | "question" | "lap";
  message: string;
  /** The command or prompt that is about to run. */
  detail: string | null;
  values: Record<string, string>;
  /** What the tasks before it gave and showed. */
  evidence: { task: string; html: Html }[];
  /** In milliseconds since 1970, or 0 if it never does. */
  expires_at: number;
  if_rejected: Html;
  sends_back: boolean;
}

export interface FormField {
  name: string;
  type?: "string" | "number" | "integer" | "boolean" | "enum" | "json" | "text";
  enum?: string[];
  schema?: { type?: unknown };
  description?: string;
  required?: boolean;
  default?: unknown;
  secret?: boolean;
}

/** The selected task, or the selected item or inner task of it. */
export interface TaskDetails {
  task: number;
  heading: TaskHeading;
  fields: Html;
  /** The tail of each output stream, by label. */
  output: Record<string, string>;
  is_truncated: boolean;
  parts: PartPage;
}

/** A pass is one lap or attempt. */
export interface TaskHeading {
  /** The index of the level of `Selection.path` that is shown. */
  depth: number;
  title: string;
  look: Look;
  caption: string;
  pass_index: number;
  pass_count: number;
  pass_label: string;
}

export interface PartPage {
  rows: Part[];
  page: number;
  page_count: number;
}

/** An item or an inner task. */
export interface Part {
  id: string;
  label: string;
  look: Look;
  caption: string;
  summary: string;
}

export interface ReplayPosition {
  /** How many events have been applied. */
  index: number;
  description: string;
}

// A live run or a replay: browser to kernel

export type RunRequest =
  // `page` identifies the page load, so that the kernel can detect a reload.
  | { do: "hello"; page: number }
  | { do: "restore" }
  | { do: "select"; task: null }
  | ({ do: "select" } & Selection)
  | { do: "show_tab"; tab: Tab }
  | { do: "step"; task: null }
  | { do: "stop_stepping" }
  | { do: "cancel" }
  | { do: "force_stop" }
  | { do: "seek"; to: number }
  | Decide;

export interface Selection {
  task: number;
  path: PathLevel[];
  page: number;
  whole_log: boolean;
}

/** A null pass is the latest one. A null part ends the path. */
export type PathLevel = [pass: number | null, part: string | null];

export type Decide = ({ do: "decide" } & Decision) | { do: "decide_rows"; rows: Decision[] };

export interface Decision {
  id: string;
  outcome: "approved" | "rejected" | "aborted";
  comment?: string;
  /** Free text, or the text of each form field by name. */
  answer: string | Record<string, string>;
}

// The other widgets. Each has one trait, `frame`, with its whole state.

export type ChatModel = Model<{ frame: ChatFrame }, { do: "send"; text: string } | { do: "stop" } | Decide>;

export interface ChatFrame {
  gates: Gates;
  title: string;
  turns: ChatTurn[];
  usage: string;
  /** The user's message, while the agent is answering it. */
  pending?: Html;
  partial_answer?: string;
  error?: Html;
}

export interface ChatTurn {
  speaker: string;
  html: Html;
}

export type InboxModel = Model<{ frame: InboxFrame }, Decide | { do: "refresh" }>;

export interface InboxFrame {
  gates: Gates;
  count: number;
  log: Html[];
  /** Makes each frame differ from the last, so that a repeated error still enables the card's buttons. */
  serial: number;
}

export type ServerModel = Model<{ frame: ServerFrame }, { do: "stop" }>;

export interface ServerFrame {
  name: string;
  lines: Html[];
  stopped: boolean;
}
