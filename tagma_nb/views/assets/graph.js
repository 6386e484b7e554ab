/** @import { GraphImage, Head } from "./messages.js" */
/** @import { Task } from "./tasks.js" */
import { element, setText, taskIndexAt } from "./dom.js";
import { lineage } from "./tasks.js";
import { Viewport } from "./viewport.js";

/** The Graph tab. The kernel draws the SVG once, and updates restyle it in place. */
export class Graph {
  root = element("div", { className: "tg-canvas tg-muted" }, "Drawing the graph…");
  /** @type {Viewport | null} Null until the SVG arrives. */
  viewport = null;
  #tasks;
  #onSelect;
  /** @type {SVGGElement[]} By task index. */
  #nodes = [];
  /** @type {{ edge: Element, from: number, to: number }[]} */
  #edges = [];
  /** @type {Element[]} */
  #highlighted = [];
  /** @type {Set<number> | null} */
  #searchMatches = null;

  /**
   * @param {Task[]} tasks
   * @param {(index: number) => void} onSelect
   */
  constructor(tasks, onSelect) {
    this.#tasks = tasks;
    this.#onSelect = onSelect;
    this.root.addEventListener("click", (event) => {
      const index = taskIndexAt(event);
      if (index !== null && !this.viewport?.wasDragged) onSelect(index);
    });
    this.root.addEventListener("pointerover", (event) => {
      const index = taskIndexAt(event);
      this.#highlight(index === null ? this.#searchMatches : lineage(tasks, index));
    });
    this.root.addEventListener("pointerleave", () => this.#highlight(this.#searchMatches));
    this.root.addEventListener("keydown", (event) => this.#onKeyDown(event));
  }

  /** @param {GraphImage} image */
  show({ svg, error }) {
    if (error) setText(this.root, error);
    if (!svg || this.viewport) return;
    this.root.innerHTML = svg;
    this.#edges = [...this.root.querySelectorAll(".tg-edge[data-from]")].map((edge) => ({
      edge,
      from: Number(edge.getAttribute("data-from")),
      to: Number(edge.getAttribute("data-to")),
    }));
    for (const node of /** @type {NodeListOf<SVGGElement>} */ (this.root.querySelectorAll(".tg-node"))) {
      const index = Number(node.dataset.task);
      this.#nodes[index] = node;
      node.setAttribute("role", "button");
      node.tabIndex = index === 0 ? 0 : -1;
    }
    for (const task of this.#tasks) this.updateNode(task);
    this.viewport = new Viewport(this.root, /** @type {SVGSVGElement} */ (this.root.firstElementChild));
  }

  /** @param {Task} task */
  updateNode(task) {
    const node = this.#nodes[task.index];
    if (!node?.lastElementChild) return;
    node.dataset.look = task.look;
    node.setAttribute("aria-label", `${task.id}: ${task.caption}`);
    if (task.look !== "plan") setText(node.lastElementChild, task.caption);
  }

  /** @param {Head["lap_labels"]} labels */
  showLapLabels(labels) {
    for (const label of this.root.querySelectorAll("[data-back-edge]")) {
      setText(label, labels[label.getAttribute("data-back-edge") ?? ""]);
    }
  }

  /** @param {number | null} index */
  markSelected(index) {
    this.root.querySelector(".tg-selected")?.classList.remove("tg-selected");
    if (index !== null) this.#nodes[index]?.classList.add("tg-selected");
  }

  /**
   * Highlights the matches and brings the first into view. Null clears the highlight.
   * @param {Task[] | null} matches
   */
  showSearchMatches(matches) {
    this.#searchMatches = matches && new Set(matches.map((task) => task.index));
    this.#highlight(this.#searchMatches);
    if (matches?.length) this.viewport?.reveal(this.#nodes[matches[0].index]);
  }

  /** @param {Set<number> | null} indexes */
  #highlight(indexes) {
    if (!this.viewport) return;
    for (const each of this.#highlighted) each.classList.remove("tg-highlighted");
    this.#highlighted = [];
    if (indexes) {
      const edges = this.#edges.filter(({ from, to }) => indexes.has(from) && indexes.has(to));
      this.#highlighted = [...[...indexes].map((index) => this.#nodes[index]), ...edges.map(({ edge }) => edge)];
    }
    for (const each of this.#highlighted) each.classList.add("tg-highlighted");
    this.root.classList.toggle("tg-has-highlight", Boolean(indexes));
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    const index = taskIndexAt(event);
    if (index === null) return;
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      this.#onSelect(index);
      return;
    }
    const { dependencies, dependents } = this.#tasks[index];
    /** @type {Record<string, number>} */
    const neighbours = {
      ArrowLeft: dependencies[0],
      ArrowRight: dependents[0],
      ArrowUp: index - 1,
      ArrowDown: index + 1,
    };
    if (!(event.key in neighbours)) return;
    event.preventDefault();
    const next = this.#nodes[neighbours[event.key]];
    if (!next) return;
    this.#nodes[index].tabIndex = -1;
    next.tabIndex = 0;
    next.focus({ preventScroll: true });
    this.viewport?.reveal(next);
  }
}
