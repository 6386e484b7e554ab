/** @import { Edit, EditorFrame } from "./editor-messages.js" */
import { element } from "./dom.js";

const TYPING_DELAY = 120;

/** The YAML, with line numbers that mark its problems and the selection. */
export class TextPane {
  #area = element("textarea", { spellcheck: false, wrap: "off", "aria-label": "YAML" });
  #gutter = element("div", { className: "tg-gutter", "aria-hidden": "true" });
  root = element("div", { className: "tg-source" }, this.#gutter, this.#area);
  #send;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  /** Whether there is typing that has not been sent. */
  isDirty = false;

  /** @param {(edit: Edit) => void} send */
  constructor(send) {
    this.#send = send;
    const area = this.#area;
    area.addEventListener("input", () => {
      this.isDirty = true;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.flush(), TYPING_DELAY);
    });
    area.addEventListener("scroll", () => this.#gutter.scrollTo(0, area.scrollTop));
    const follow = () => send({ do: "select_line", line: area.value.slice(0, area.selectionStart).split("\n").length });
    area.addEventListener("click", follow);
    area.addEventListener("keyup", ({ key }) => ["ArrowUp", "ArrowDown"].includes(key) && follow());
  }

  flush() {
    if (!this.isDirty) return;
    this.isDirty = false;
    this.#send({ do: "type", text: this.#area.value });
  }

  /** @param {EditorFrame} frame */
  show({ text, problems, selection }) {
    if (this.#area.value !== text) this.#area.value = text;
    const count = text.split("\n").length;
    const gutter = this.#gutter;
    while (gutter.childElementCount > count) gutter.lastElementChild?.remove();
    while (gutter.childElementCount < count) gutter.append(element("div", {}, String(gutter.childElementCount + 1)));
    for (const marked of gutter.querySelectorAll("[data-look]")) marked.removeAttribute("data-look");
    const selected = gutter.children[(selection.line ?? 0) - 1];
    selected?.setAttribute("data-look", "running");
    for (const { line } of problems) gutter.children[(line ?? 0) - 1]?.setAttribute("data-look", "failed");
    if (selected instanceof HTMLElement && document.activeElement !== this.#area) {
      this.#area.scrollTop = selected.offsetTop - this.#area.clientHeight / 2;
    }
  }

  /** @param {number} line */
  goTo(line) {
    const lines = this.#area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    this.#area.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    this.#area.focus();
  }
}
