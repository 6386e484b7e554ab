/** @import { Asker, FormField, Html } from "./messages.js" */
import { element, setHtml } from "./dom.js";

/** @type {Record<string, string>} */
const INPUT_MODES = { number: "decimal", integer: "numeric" };

/** The fields of a question. A question with no form has one, for an answer in words. */
export class Form {
  #isInWords;

  /**
   * @param {Pick<Asker, "form" | "secret">} question
   * @param {number} [lines] The height of a field for long text.
   */
  constructor({ form, secret }, lines = 3) {
    this.#isInWords = !form.length;
    const inWords = () => (secret ? passwordInput() : element("textarea", { rows: Math.min(lines, 2) }));
    this.fields = fieldsOf(form).map((field) => ({
      ...field,
      input: this.#isInWords ? inWords() : inputFor(field, lines),
      error: element("div", { className: "tg-error", role: "alert", hidden: true }),
    }));
  }

  get answer() {
    if (this.#isInWords) return this.fields[0].input.value;
    return Object.fromEntries(this.fields.map(({ name, input }) => [name, input.value]));
  }

  /**
   * The fields one under another, as a card has them.
   * @param {() => void} submit
   */
  stacked(submit) {
    const root = element("div");
    for (const { name, description, input, error } of this.fields) {
      const hint = description && element("span", { className: "tg-muted" }, ` ${description}`);
      const label = element("label", {}, element("b", {}, name), hint, input);
      root.append(element("div", { className: "tg-field" }, label, error));
    }
    root.addEventListener("keydown", (event) => {
      if (!isSubmitKey(event)) return;
      event.preventDefault();
      submit();
    });
    return root;
  }

  /** @param {Record<string, Html>} errors */
  showErrors(errors) {
    for (const { name, input, error } of this.fields) {
      error.hidden = !Object.hasOwn(errors, name);
      setHtml(error, error.hidden ? "" : errors[name]);
      input.setAttribute("aria-invalid", String(!error.hidden));
    }
  }
}

/**
 * @param {FormField[]} form
 * @returns {FormField[]}
 */
export function fieldsOf(form) {
  return form.length ? form : [{ name: "Your answer" }];
}

/** @param {KeyboardEvent} event */
export function isSubmitKey(event) {
  return event.key === "Enter" && !(event.shiftKey || event.isComposing || event.repeat);
}

/**
 * In the inbox, which run is asking.
 * @param {Asker} asker
 */
export function origin({ run_id, origin }) {
  return run_id && element("div", { className: "tg-muted" }, `${origin} · `, element("code", {}, run_id));
}

function passwordInput() {
  return element("input", { type: "password", autocomplete: "off" });
}

/**
 * @param {FormField} field
 * @param {number} lines
 */
function inputFor({ type, enum: allowed, schema, default: initial, secret, required }, lines) {
  if (secret) return passwordInput();
  const choices = allowed ?? (type === "boolean" ? ["yes", "no"] : null);
  if (choices) {
    const select = element(
      "select",
      {},
      ...["", ...choices].map((choice) => new Option(choice || (required === false ? "" : "Choose…"), choice)),
    );
    if (typeof initial === "boolean") select.value = choices[initial ? 0 : 1];
    else select.value = String(initial ?? "");
    return select;
  }
  if (type === "text") return element("textarea", { rows: lines, value: String(initial ?? "") });
  if (type === "json" || (!type && schema && schema.type !== "string")) {
    const value = initial === undefined || initial === null ? "" : JSON.stringify(initial);
    return element("textarea", { rows: lines, placeholder: "JSON", value });
  }
  const inputMode = INPUT_MODES[type ?? ""] ?? "text";
  return element("input", { inputMode, placeholder: type ?? "", value: String(initial ?? "") });
}
