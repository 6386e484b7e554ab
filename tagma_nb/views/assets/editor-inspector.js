/** @import { Edit, EditorFrame } from "./editor-messages.js" */
/** @import { FormField } from "./messages.js" */
import { button, element, setChildren, spacer } from "./dom.js";
import { Form } from "./form.js";

/** The form of the selected task, track or pipeline. A field is sent when it is left, or on Enter. */
export class Inspector {
  #head = element("div", { className: "tg-row tg-tools" });
  #main = element("div");
  #more = element("details");
  root = element("div", { className: "tg-panel tg-inspector" }, this.#head, this.#main, this.#more);
  #shown = "";
  #send;

  /** @param {(edit: Edit) => void} send */
  constructor(send) {
    this.#send = send;
  }

  /** @param {EditorFrame} frame */
  show({ form, selection, tasks, tracks, error }) {
    this.root.hidden = !form;
    if (!form) return;
    const { what, index } = selection;
    const send = this.#send;
    /** @type {(label: string, edit: Edit, className?: string) => Element} */
    const action = (label, edit, className = "") => button(label, () => send(edit), { "data-key": label, className });
    /** @type {[string, Edit][]} */
    const targets = tasks.map(({ id }, target) => [id, { do: "connect", source: index, target }]);
    /** @type {[string, Edit][]} */
    const homes = tracks.map((id, track) => [id, { do: "move", by: 0, track }]);
    const title = { pipeline: "The pipeline", track: `Track ${tracks[index]}`, task: tasks[index]?.id }[what];
    setChildren(this.#head, [
      element("b", {}, title),
      spacer(),
      what === "task" && menu("Connect to", targets, send),
      what === "task" && tracks.length > 1 && menu("Move to", homes, send),
      what !== "pipeline" && action("Up", { do: "move", by: -1, track: null }),
      what !== "pipeline" && action("Down", { do: "move", by: 1, track: null }),
      what !== "pipeline" && action("Delete", { do: "delete" }, "tg-no"),
    ]);
    const content = JSON.stringify([what, index, form, error]);
    if (content === this.#shown) return;
    const isSamePart = this.#shown.startsWith(JSON.stringify([what, index]).slice(0, -1).concat(","));
    this.#shown = content;
    this.#showFields(form, isSamePart);
  }

  /**
   * @param {NonNullable<EditorFrame["form"]>} form
   * @param {boolean} keepsTyping
   */
  #showFields({ main, more }, keepsTyping) {
    const active = /** @type {HTMLInputElement} */ (document.activeElement);
    const key = keepsTyping && this.root.contains(active) && active.dataset.field;
    const unsent = key && active.value !== active.dataset.sent ? active.value : null;
    if (key) active.dataset.sent = active.value; // Removing it fires `change`.
    this.#main.replaceChildren(this.#fields(main));
    this.#more.replaceChildren(element("summary", {}, "More keys"), this.#fields(more));
    const input = key && this.root.querySelector(`[data-field="${CSS.escape(key)}"]`);
    if (!(input instanceof HTMLElement)) return;
    if (unsent !== null) Object.assign(input, { value: unsent });
    input.focus({ preventScroll: true });
  }

  /** @param {FormField[]} fields */
  #fields(fields) {
    const form = new Form({ form: fields, secret: false }, 2);
    /** @param {{ name: string, input: HTMLElement & { value: string } }} field */
    const sendIfChanged = ({ name, input }) => {
      if (input.value === input.dataset.sent) return;
      input.dataset.sent = input.value;
      this.#send({ do: "set", name, typed: input.value });
    };
    for (const field of form.fields) {
      Object.assign(field.input.dataset, { field: field.name, sent: field.input.value });
      for (const type of ["change", "blur"]) field.input.addEventListener(type, () => sendIfChanged(field));
    }
    return form.stacked(() => form.fields.forEach(sendIfChanged));
  }
}

/**
 * A list of actions. With the keyboard, arrows only move in it, and Enter acts.
 * @param {string} label
 * @param {[string, Edit][]} choices
 * @param {(edit: Edit) => void} send
 */
export function menu(label, choices, send) {
  const options = [`${label}…`, ...choices.map(([text]) => text)].map((text) => new Option(text));
  const select = element("select", { "aria-label": label, "data-key": label }, ...options);
  let isKeyDown = false;
  const act = () => {
    const chosen = choices[select.selectedIndex - 1];
    select.selectedIndex = 0;
    if (chosen) send(chosen[1]);
  };
  select.addEventListener("keydown", (event) => {
    isKeyDown = event.key !== "Enter";
    setTimeout(() => {
      isKeyDown = false;
    });
    if (event.key !== "Enter" || !select.selectedIndex) return;
    event.preventDefault();
    act();
  });
  select.addEventListener("change", () => isKeyDown || act());
  return select;
}
