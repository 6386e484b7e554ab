/** @import { Edit, EditorFrame } from "./editor-messages.js" */
import { button, element, setChildren, setHtml, setText, spacer } from "./dom.js";
import { isSubmitKey } from "./form.js";

/** @type {Record<string, string>} */
const DIFF_LOOKS = { "+": "success", "-": "failed", "@": "skipped" };

/** A request in words, and the change that a model proposes for it. */
export class Assistant {
  #request = element("input", { className: "tg-request", placeholder: "Ask for a change", "aria-label": "Request" });
  #driver = element("input", { className: "tg-gap", size: 8, placeholder: "driver", "aria-label": "Driver to ask" });
  #model = element("input", { className: "tg-gap", size: 8, placeholder: "model", "aria-label": "Model to ask" });
  #ask = button("Propose", () => this.#submit());
  #proposal = element("div");
  #row = element("div", { className: "tg-row" }, this.#request, this.#driver, this.#model, this.#ask);
  root = element("div", { className: "tg-panel" }, this.#row, this.#proposal);
  #send;

  /** @param {(edit: Edit) => void} send */
  constructor(send) {
    this.#send = send;
    this.#request.addEventListener("keydown", (event) => isSubmitKey(event) && this.#submit());
  }

  /** @param {EditorFrame} frame */
  show({ asked, is_asking, proposal }) {
    // A default shows until the user has typed over it.
    this.#driver.defaultValue = asked.driver;
    this.#model.defaultValue = asked.model;
    this.#ask.disabled = is_asking;
    setText(this.#ask, is_asking ? "Asking…" : "Propose");
    if (!proposal) return setChildren(this.#proposal, []);
    const lines = proposal.diff.map((line) => element("div", { "data-look": DIFF_LOOKS[line[0]] ?? "plan" }, line));
    const problems = proposal.problems.map((html) => {
      const row = element("div", { className: "tg-cause", "data-look": "failed" });
      setHtml(row, html);
      return row;
    });
    setChildren(this.#proposal, [
      element("pre", { className: "tg-diff", tabIndex: 0 }, ...(lines.length ? lines : ["It proposes no change."])),
      ...problems,
      element(
        "div",
        { className: "tg-row" },
        spacer(),
        button("Accept", () => this.#send({ do: "accept" }), { className: "tg-yes", "data-key": "accept" }),
        button("Discard", () => this.#send({ do: "discard" }), { "data-key": "discard" }),
      ),
    ]);
  }

  #submit() {
    this.#send({ do: "ask", request: this.#request.value, driver: this.#driver.value, model: this.#model.value });
  }
}
