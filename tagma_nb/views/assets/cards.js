/** @import { Card, Decide, Decision, Gates, Html } from "./messages.js" */
import { badge, button, element, labelled, setHtml, setText, syncChildren } from "./dom.js";
import { Form, origin } from "./form.js";
import { Review } from "./review.js";

/** A card for each open gate, and a table for each review. Each is created once, so that typed text survives updates. */
export class GateList {
  #cardBox = element("div", { "aria-live": "polite" });
  #tableBox = element("div");
  #hiddenCount = element("p", { className: "tg-muted", hidden: true });
  root = element("div", {}, this.#cardBox, this.#tableBox, this.#hiddenCount);
  /** @type {Map<string, GateCard>} */
  #cards = new Map();
  /** @type {Map<string, Review>} */
  #tables = new Map();
  #send;

  /** @param {(message: Decide) => void} send */
  constructor(send) {
    this.#send = send;
  }

  get first() {
    return this.root.querySelector(".tg-card");
  }

  /** @param {Gates} gates */
  show({ cards, tables, hidden_count }) {
    syncChildren(this.#cardBox, this.#cards, cards, (card) => new GateCard(card, this.#send));
    syncChildren(this.#tableBox, this.#tables, tables, (table) => new Review(table, this.#send));
    this.#hiddenCount.hidden = !hidden_count;
    setText(this.#hiddenCount, `${hidden_count.toLocaleString("en")} more will appear as you answer these.`);
  }
}

class GateCard {
  #error = element("div", { className: "tg-error", role: "alert" });
  #comment = element("input", { className: "tg-comment", placeholder: "Comment (optional)", "aria-label": "Comment" });
  /** @type {Form | null} */
  #form;
  #buttons;

  /**
   * @param {Card} gate
   * @param {(message: Decide) => void} send
   */
  constructor(gate, send) {
    const { id, task, kind, message, detail, values, evidence, expires_at, sends_back } = gate;
    const isQuestion = kind === "question";
    /** @type {(label: string, outcome: Decision["outcome"], className: string) => HTMLButtonElement} */
    const choice = (label, outcome, className) => {
      /** @param {MouseEvent} event */
      const decide = (event) => {
        // The second click of a double click could land on the card that replaced this one.
        if (event.detail > 1) return;
        this.#setDisabled(true);
        send({ do: "decide", id, outcome, comment: this.#comment.value.trim(), answer: this.#form?.answer ?? "" });
      };
      return button(label, decide, { className });
    };
    const yes = choice(isQuestion ? "Submit" : "Approve", "approved", "tg-yes");
    this.#buttons = sends_back
      ? [yes, choice("Send back", "rejected", "tg-back"), choice("Stop", "aborted", "tg-no")]
      : [yes, choice("Reject", "rejected", "tg-no")];
    this.#form = isQuestion ? new Form(gate) : null;
    this.root = element(
      "section",
      {
        className: "tg-card",
        "data-look": "gate",
        "aria-label": `${isQuestion ? "Question" : "Approval"} for ${task}`,
      },
      badge("gate", `◆ ${task} ${isQuestion ? "has a question" : "needs your approval"}`),
      expires_at > 0 && element("span", { className: "tg-muted" }, `Answer by ${describeTime(new Date(expires_at))}`),
      origin(gate),
      element("div", { className: "tg-question tg-text" }, message),
      element("div", { className: "tg-evidence" }, ...evidence.map((each) => valueRow(each.task, fromHtml(each.html)))),
      ...Object.entries(values).map(([name, text]) =>
        valueRow(name, element("pre", { tabIndex: 0 }, text || "(empty)")),
      ),
      detail && labelled("About to run", element("pre", { tabIndex: 0 }, detail)),
      this.#form?.stacked(() => yes.click()),
      this.#error,
      element("div", { className: "tg-row" }, this.#comment, ...this.#buttons),
      fromHtml(gate.if_rejected, "tg-muted tg-consequence"),
    );
    for (const frame of this.root.querySelectorAll("iframe")) frame.addEventListener("load", () => fitHeight(frame));
  }

  /** @param {Card} gate */
  show({ error = "", field_errors = {} }) {
    setHtml(this.#error, error);
    this.#form?.showErrors(field_errors);
    if (error || Object.keys(field_errors).length) this.#setDisabled(false);
  }

  /** @param {boolean} disabled */
  #setDisabled(disabled) {
    for (const each of this.#buttons) each.disabled = disabled;
  }
}

/**
 * @param {string} name
 * @param {Element} content
 */
function valueRow(name, content) {
  return element("div", { className: "tg-value" }, element("code", {}, name), content);
}

/** @param {Html} html */
function fromHtml(html, className = "") {
  const created = element("div", { className });
  setHtml(created, html);
  return created;
}

/** @param {HTMLIFrameElement} frame */
function fitHeight(frame) {
  const content = frame.contentDocument?.documentElement;
  if (!content) return;
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      frame.style.height = `${content.offsetHeight}px`;
    }),
  ).observe(content);
}

/** @param {Date} time */
function describeTime(time) {
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleString();
}
