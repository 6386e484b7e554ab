/** @import { Card, Decision, FormField } from "./messages.js" */
import { badge, button, element, labelled, setHtml } from "./dom.js";

/** A card for each open gate. Each card is created once, so that text typed into it survives updates. */
export class CardList {
  root = element("div", { "aria-live": "polite" });
  /** @type {Map<string, GateCard>} */
  #cards = new Map();
  #send;

  /** @param {(decision: Decision) => void} send */
  constructor(send) {
    this.#send = send;
  }

  /** @param {Card[]} gates */
  show(gates) {
    const openIds = new Set(gates.map((gate) => gate.id));
    for (const [id, card] of this.#cards) {
      if (openIds.has(id)) continue;
      card.root.remove();
      this.#cards.delete(id);
    }
    for (const gate of gates) {
      let card = this.#cards.get(gate.id);
      if (!card) {
        card = new GateCard(gate, this.#send);
        this.#cards.set(gate.id, card);
        this.root.append(card.root);
      }
      card.showError(gate.error);
    }
  }
}

class GateCard {
  #error = element("div", { className: "tg-error", role: "alert" });
  #buttons;

  /**
   * @param {Card} gate
   * @param {(decision: Decision) => void} send
   */
  constructor({ id, run_id, origin, task, kind, message, detail, values, form, secret }, send) {
    const isQuestion = kind === "question";
    const fields = form.map((field) => ({ ...field, input: inputFor(field) }));
    const freeText = isQuestion && !form.length && (secret ? passwordInput() : element("textarea", { rows: 2 }));
    const comment = element("input", {
      className: "tg-comment",
      placeholder: "Comment (optional)",
      "aria-label": "Comment",
    });
    /** @type {(event: MouseEvent, outcome: Decision["outcome"]) => void} */
    const decide = (event, outcome) => {
      // The second click of a double click could land on the card that replaced this one.
      if (event.detail > 1) return;
      this.#setDisabled(true);
      const answer = freeText
        ? freeText.value
        : Object.fromEntries(fields.map(({ name, input }) => [name, input.value]));
      send({ do: "decide", id, outcome, comment: comment.value.trim(), answer });
    };
    this.#buttons = [
      button(isQuestion ? "Submit" : "Approve", (event) => decide(event, "approved"), { className: "tg-yes" }),
      button("Reject", (event) => decide(event, "rejected"), { className: "tg-no" }),
    ];
    this.root = element(
      "section",
      {
        className: "tg-card",
        "data-look": "gate",
        "aria-label": `${isQuestion ? "Question" : "Approval"} for ${task}`,
      },
      badge("gate", `◆ ${task} ${isQuestion ? "has a question" : "needs your approval"}`),
      run_id && element("div", { className: "tg-muted" }, `${origin} · `, element("code", {}, run_id)),
      element("div", { className: "tg-question tg-text" }, message),
      ...Object.entries(values).map(([name, text]) =>
        element(
          "div",
          { className: "tg-value" },
          element("code", {}, name),
          element("pre", { tabIndex: 0 }, text || "(empty)"),
        ),
      ),
      detail && labelled("About to run", element("pre", { tabIndex: 0 }, detail)),
      ...fields.map(({ name, description, input }) =>
        element(
          "label",
          {},
          element("b", {}, name),
          description && element("span", { className: "tg-muted" }, ` ${description}`),
          input,
        ),
      ),
      freeText && element("label", {}, element("b", {}, "Your answer"), freeText),
      this.#error,
      element("div", { className: "tg-row" }, comment, ...this.#buttons),
    );
  }

  /** @param {Card["error"]} error */
  showError(error) {
    setHtml(this.#error, error);
    if (error) this.#setDisabled(false);
  }

  /** @param {boolean} disabled */
  #setDisabled(disabled) {
    for (const each of this.#buttons) each.disabled = disabled;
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
  const inputMode = type === "number" ? "decimal" : "text";
  return element("input", { inputMode, placeholder: type ?? "", value: String(initial ?? "") });
}
