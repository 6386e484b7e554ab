/** @import { Card, FormField } from "./messages.js" */
import { element, setHtml } from "./dom.js";

/** The fields of a question. A question with no form has one, for an answer in words. */
export class Form {
  root = element("div");
  #fields;
  #isInWords;

  /**
   * @param {Card} gate
   * @param {() => void} submit
   */
  constructor({ form, secret }, submit) {
    this.#isInWords = !form.length;
    const inWords = () => (secret ? passwordInput() : element("textarea", { rows: 2 }));
    /** @type {FormField[]} */
    const fields = this.#isInWords ? [{ name: "Your answer" }] : form;
    this.#fields = fields.map((field) => ({
      ...field,
      input: this.#isInWords ? inWords() : inputFor(field),
      error: element("div", { className: "tg-error", role: "alert", hidden: true }),
    }));
    for (const { name, description, input, error } of this.#fields) {
      const hint = description && element("span", { className: "tg-muted" }, ` ${description}`);
      const label = element("label", {}, element("b", {}, name), hint, input);
      this.root.append(element("div", { className: "tg-field" }, label, error));
    }
    this.root.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.repeat) return;
      event.preventDefault();
      submit();
    });
  }

  get answer() {
    if (this.#isInWords) return this.#fields[0].input.value;
    return Object.fromEntries(this.#fields.map(({ name, input }) => [name, input.value]));
  }

  /** @param {Card["field_errors"]} errors */
  showErrors(errors) {
    for (const { name, input, error } of this.#fields) {
      error.hidden = !Object.hasOwn(errors, name);
      setHtml(error, error.hidden ? "" : errors[name]);
      input.setAttribute("aria-invalid", String(!error.hidden));
    }
  }
}

function passwordInput() {
  return element("input", { type: "password", autocomplete: "off" });
}

/** @param {FormField} field */
function inputFor({ type, enum: allowed, schema, default: initial, secret }) {
  if (secret) return passwordInput();
  const choices = allowed ?? (type === "boolean" ? ["yes", "no"] : null);
  if (choices) {
    const select = element("select", {}, ...["", ...choices].map((choice) => new Option(choice || "Choose…", choice)));
    if (typeof initial === "boolean") select.value = choices[initial ? 0 : 1];
    else select.value = String(initial ?? "");
    return select;
  }
  if (type === "json" || (!type && schema && schema.type !== "string")) {
    const value = initial === undefined || initial === null ? "" : JSON.stringify(initial);
    return element("textarea", { rows: 3, placeholder: "JSON", value });
  }
  const inputMode = type === "number" ? "decimal" : type === "integer" ? "numeric" : "text";
  return element("input", { inputMode, placeholder: type ?? "", value: String(initial ?? "") });
}
