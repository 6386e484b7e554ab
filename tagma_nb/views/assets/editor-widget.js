/** @import { Edit, EditorFrame, EditorModel } from "./editor-messages.js" */
/** @import { Widget } from "./messages.js" */
import { button, element, setChildren, setHtml, setText, spacer, widgetRoot } from "./dom.js";
import { Assistant } from "./editor-assistant.js";
import { Canvas } from "./editor-canvas.js";
import { Inspector, menu } from "./editor-inspector.js";
import { TextPane } from "./editor-text.js";
import { watchFrame } from "./frame.js";
import { watchKernel, writeCell } from "./kernel.js";

const KINDS = ["command", "python", "prompt", "ask", "uses", "notify"];

/** @type {Widget<EditorModel>} */
export default {
  render({ model, el }) {
    const editor = new Editor(model);
    el.append(editor.root);
    const stopWatching = watchKernel(model, editor.root, "Copy any text that you have not applied.");
    const stopShowing = watchFrame(model, (frame) => editor.show(frame));
    return () => {
      stopWatching();
      stopShowing();
      editor.close();
    };
  },
};

class Editor {
  #model;
  #sent;
  /** @param {Edit} edit */
  #send = (edit) => {
    this.#text.flush();
    this.#model.send({ ...edit, number: ++this.#sent });
  };
  /** @type {TextPane} */
  #text = new TextPane(this.#send);
  #canvas = new Canvas(this.#send);
  #inspector = new Inspector(this.#send);
  #assistant = new Assistant(this.#send);
  #title = element("b", { className: "tg-title" });
  #status = element("span", { className: "tg-muted", role: "status" });
  #tools = element("div", { className: "tg-row tg-tools" });
  #error = element("div", { className: "tg-cause", "data-look": "failed", role: "alert", hidden: true });
  #problems = element("div", { className: "tg-problems" });
  #undo = button("Undo", () => this.#send({ do: "undo" }));
  #redo = button("Redo", () => this.#send({ do: "redo" }));
  #isApplyPending = false;
  #hasApplied = false;

  /** @param {EditorModel} model */
  constructor(model) {
    this.#model = model;
    this.#sent = model.get("frame").received;
    const apply = button("Apply", () => this.#apply(), { className: "tg-yes" });
    this.root = widgetRoot(
      element("div", { className: "tg-head" }, this.#title, this.#status, spacer(), this.#undo, this.#redo, apply),
      this.#tools,
      this.#error,
      element(
        "div",
        { className: "tg-editor" },
        element("div", {}, this.#canvas.root, this.#inspector.root),
        element("div", {}, this.#text.root, this.#problems, this.#assistant.root),
      ),
    );
    this.root.addEventListener("keydown", (event) => {
      const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
      if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
      event.preventDefault();
      this.#send({ do: event.shiftKey ? "redo" : "undo" });
    });
  }

  /** @param {EditorFrame} frame */
  show(frame) {
    if (frame.received < this.#sent || this.#text.isDirty) return; // A newer one is on its way.
    this.#sent = frame.received;
    setText(this.#title, frame.name);
    const applied = frame.is_cell ? "Applied. Run the cell." : "Applied.";
    setText(this.#status, frame.text === frame.saved_text ? applied.repeat(+this.#hasApplied) : "Not yet applied");
    this.#showError(frame.error);
    this.#undo.disabled = !frame.can_undo;
    this.#redo.disabled = !frame.can_redo;
    this.#showTools(frame);
    this.#showProblems(frame);
    for (const part of [this.#text, this.#canvas, this.#inspector, this.#assistant]) part.show(frame);
    if (this.#isApplyPending) this.#apply();
  }

  close() {
    this.#canvas.close();
  }

  /** Waits for the edits that are on their way, since a cell is written with the text that this page has. */
  #apply() {
    this.#text.flush();
    const { is_cell, saved_text, text, received } = this.#model.get("frame");
    this.#isApplyPending = received < this.#sent;
    if (this.#isApplyPending) return;
    const refusal = is_cell && writeCell(this.#model, this.#model.get("frame").model_id, saved_text, text);
    this.#hasApplied = !refusal;
    if (refusal) this.#showError(refusal);
    else this.#send({ do: "apply" });
  }

  /** @param {string} html */
  #showError(html) {
    setHtml(this.#error, html);
    this.#error.hidden = !html;
  }

  /** @param {EditorFrame} frame */
  #showTools({ functions, tracks, tasks }) {
    /** @type {[string, Edit][]} */
    const additions = [
      ...functions.map((name) => choice(`${name}()`, { do: "add_task", kind: "python", function: name })),
      ...KINDS.map((kind) => choice(kind, { do: "add_task", kind, function: "" })),
      choice("track", { do: "add_track" }),
    ];
    const parts = [
      choice("the pipeline", { do: "select", what: "pipeline", index: 0 }),
      ...tracks.map((id, index) => choice(`track ${id}`, { do: "select", what: "track", index })),
      ...tasks.map(({ id }, index) => choice(id, { do: "select", what: "task", index })),
    ];
    const hint = "Drag from one task to another for a dependency, or backwards for a loop.";
    setChildren(this.#tools, [
      menu("Add", additions, this.#send),
      menu("Select", parts, this.#send),
      element("span", { className: "tg-muted" }, hint),
    ]);
  }

  /** @param {EditorFrame} frame */
  #showProblems({ problems }) {
    const rows = problems.map(({ line, html, has_fix }, problem) => {
      const message = element("span", { className: "tg-text tg-gap" });
      setHtml(message, html);
      return element(
        "div",
        { className: "tg-cause tg-row", "data-look": "failed" },
        line !== null && button(`Line ${line}`, () => this.#text.goTo(line), { className: "tg-link" }),
        message,
        has_fix && button("Fix", () => this.#send({ do: "fix", problem }), { "data-key": "fix" }),
      );
    });
    setChildren(this.#problems, rows);
  }
}

/**
 * @param {string} label
 * @param {Edit} edit
 * @returns {[string, Edit]}
 */
function choice(label, edit) {
  return [label, edit];
}
