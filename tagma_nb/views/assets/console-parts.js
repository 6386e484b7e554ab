/** @import { HostedModel } from "./console-host.js" */
/** @import { InputForm, PagePart } from "./console-messages.js" */
import { button, element, setHtml } from "./dom.js";
import { Form } from "./form.js";

/** HTML from the server. What is ticked and what has the focus survive an update. */
export class HtmlPart {
  root = element("div");
  #html = "";

  /** @param {PagePart} part */
  show({ html = "" }) {
    if (html === this.#html) return;
    this.#html = html;
    const ticked = tickedIn(this.root);
    const focused = this.root.contains(document.activeElement) ? selectorOf(document.activeElement) : null;
    setHtml(this.root, html);
    for (const value of ticked) this.root.querySelector(`[value="${CSS.escape(value)}"]`)?.setAttribute("checked", "");
    const again = focused && this.root.querySelector(focused);
    if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  }

  close() {}
}

export class WidgetPart {
  root = element("div");
  #cleanup;

  /** @param {HostedModel} model */
  constructor(model) {
    this.#cleanup = model.render(this.root);
  }

  show() {}

  close() {
    this.#cleanup.then((cleanup) => cleanup());
  }
}

/** A pipeline's inputs, and the button that starts it. */
export class StartPart {
  #error = element("div", { className: "tg-error tg-text", role: "alert" });
  #form;
  #start;
  #serial = 0;

  /**
   * @param {InputForm} form
   * @param {(answer: unknown) => void} start
   */
  constructor({ fields }, start) {
    this.#form = fields.length ? new Form({ form: fields, secret: false }) : null;
    const onClick = () => {
      this.#start.disabled = true;
      start(this.#form?.answer ?? {});
    };
    this.#start = button("Start", onClick, { className: "tg-yes" });
    const inputs =
      this.#form?.stacked(() => this.#start.click()) ?? element("p", { className: "tg-muted" }, "It has no inputs.");
    const title = element("h2", {}, "Start a run");
    this.root = element("section", { className: "tg-box tg-start" }, title, inputs, this.#error, this.#start);
  }

  /** @param {PagePart} part */
  show({ form }) {
    if (!form || form.serial === this.#serial) return;
    this.#serial = form.serial;
    this.#start.disabled = false;
    setHtml(this.#error, form.error ?? "");
    this.#form?.showErrors(form.field_errors ?? {});
  }

  close() {}
}

/** @param {Element} root */
export function tickedIn(root) {
  return [...root.querySelectorAll("input:checked")].map((each) => each.getAttribute("value") ?? "");
}

/** @param {Element | null} control */
function selectorOf(control) {
  const name = ["href", "value"].find((each) => control?.hasAttribute(each));
  return name ? `[${name}="${CSS.escape(control?.getAttribute(name) ?? "")}"]` : null;
}
