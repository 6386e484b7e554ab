/** @import { Decide, Decision, ReviewRow, ReviewTable } from "./messages.js" */
import { badge, button, element, setHtml, setText, syncChildren } from "./dom.js";
import { Form, fieldsOf, isSubmitKey, origin } from "./form.js";

const KEYS = "Enter accepts a row. ↑ and ↓ move. Typing picks a choice.";

/** The questions of a task's items, as one editable table. A row leaves it once the kernel has taken its answer. */
export class Review {
  #body = element("tbody");
  #count = element("span", { className: "tg-muted", role: "status" });
  /** @type {Map<string, Row>} */
  #rows = new Map();
  #send;

  /**
   * @param {ReviewTable} table
   * @param {(message: Decide) => void} send
   */
  constructor(table, send) {
    this.#send = send;
    const headings = fieldsOf(table.form).map(({ name, description }) =>
      element("th", { title: description ?? "" }, name),
    );
    const head = element("tr", {}, element("th", {}, "#"), element("th", {}, "Question"), ...headings, element("th"));
    /** @param {MouseEvent} event */
    const acceptRest = (event) => {
      // The second click of a double click could land on rows that have not been seen.
      if (event.detail < 2) this.#decide([...this.#rows.values()], "approved");
    };
    this.root = element(
      "section",
      { className: "tg-card tg-review", "data-look": "gate", "aria-label": `Review of ${table.task}` },
      badge("gate", `◆ ${table.task} needs your review`),
      this.#count,
      origin(table),
      element("div", { className: "tg-list" }, element("table", {}, element("thead", {}, head), this.#body)),
      element(
        "div",
        { className: "tg-row" },
        element("span", { className: "tg-muted tg-gap" }, KEYS),
        button("Accept the rest", acceptRest, { className: "tg-yes" }),
      ),
    );
    this.#body.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** @param {ReviewTable} table */
  show(table) {
    /** @param {ReviewRow} row */
    const create = (row) => new Row(table, row, (each, outcome) => this.#decideAndMoveOn(each, outcome, 0));
    syncChildren(this.#body, this.#rows, table.rows, create);
    const invalid = table.rows.filter((row) => row.error || row.field_errors);
    const left = `${table.rows.length.toLocaleString("en")} ${table.rows.length === 1 ? "row" : "rows"} left`;
    setText(this.#count, invalid.length ? `${left}, ${invalid.length.toLocaleString("en")} to correct` : left);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { target, key } = event;
    if (!(target instanceof HTMLElement) || target instanceof HTMLButtonElement || event.altKey) return;
    const row = this.#rows.get(target.closest("tr")?.dataset.id ?? "");
    const column = Number(target.dataset.column);
    const staysInText = target instanceof HTMLTextAreaElement && target.value.includes("\n");
    if (!row) return;
    if (isSubmitKey(event)) this.#decideAndMoveOn(row, "approved", column);
    else if (key === "ArrowDown" && !staysInText) this.#neighbour(row, "nextElementSibling")?.focus(column);
    else if (key === "ArrowUp" && !staysInText) this.#neighbour(row, "previousElementSibling")?.focus(column);
    else return;
    event.preventDefault();
  }

  /**
   * @param {Row} row
   * @param {Decision["outcome"]} outcome
   * @param {number} column
   */
  #decideAndMoveOn(row, outcome, column) {
    (this.#neighbour(row, "nextElementSibling") ?? this.#neighbour(row, "previousElementSibling"))?.focus(column);
    this.#decide([row], outcome);
  }

  /**
   * @param {Row[]} rows
   * @param {Decision["outcome"]} outcome
   */
  #decide(rows, outcome) {
    this.#send({ do: "decide_rows", rows: rows.map(({ id, form }) => ({ id, outcome, answer: form.answer })) });
    for (const row of rows) row.isSent = true;
  }

  /**
   * The nearest row that is still to be answered.
   * @param {Row} row
   * @param {"nextElementSibling" | "previousElementSibling"} direction
   */
  #neighbour(row, direction) {
    let other = row.root[direction];
    while (other?.classList.contains("tg-sent")) other = other[direction];
    return this.#rows.get(other?.getAttribute("data-id") ?? "");
  }
}

class Row {
  #error = element("div", { className: "tg-error", role: "alert" });

  /**
   * @param {ReviewTable} table
   * @param {ReviewRow} row
   * @param {(row: Row, outcome: Decision["outcome"]) => void} decide
   */
  constructor({ form, secret }, { id, item, message, defaults }, decide) {
    this.id = id;
    this.form = new Form({ form: form.map((field, index) => ({ ...field, default: defaults[index] })), secret }, 1);
    const cells = this.form.fields.map(({ name, input, error }, column) => {
      input.dataset.column = String(column);
      input.setAttribute("aria-label", `${name} of row ${item}`);
      return element("td", {}, input, error);
    });
    /** @type {(symbol: string, title: string, outcome: Decision["outcome"]) => HTMLButtonElement} */
    const choice = (symbol, title, outcome) =>
      button(symbol, (event) => event.detail < 2 && decide(this, outcome), { title, "aria-label": title });
    this.root = element(
      "tr",
      { "data-id": id },
      element("td", { className: "tg-muted" }, String(item)),
      element("td", { className: "tg-text" }, message, this.#error),
      ...cells,
      element("td", {}, choice("✓", `Accept row ${item}`, "approved"), choice("✗", `Reject row ${item}`, "rejected")),
    );
  }

  /** @param {boolean} isSent */
  set isSent(isSent) {
    this.root.classList.toggle("tg-sent", isSent);
  }

  /** @param {number} column */
  focus(column) {
    const { input } = this.form.fields[column];
    input.focus();
    if (input instanceof HTMLInputElement) input.select();
  }

  /** @param {ReviewRow} row */
  show({ error, field_errors }) {
    if (!(error || field_errors)) return; // An error stays until its row is taken, since the next answer may be another's.
    setHtml(this.#error, error ?? "");
    this.form.showErrors(field_errors ?? {});
    this.isSent = false;
  }
}
