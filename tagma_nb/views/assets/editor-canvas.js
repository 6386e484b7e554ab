/** @import { Edit, EditorFrame } from "./editor-messages.js" */
import { element, taskIndexAt } from "./dom.js";
import { Graph } from "./graph.js";
import { createTasks } from "./tasks.js";

const DRAG_THRESHOLD = 12;

/** The graph, on which a drag from task to task connects them. */
export class Canvas {
  root = element("div", { className: "tg-drawing" });
  /** @type {Graph | null} */
  #graph = null;
  /** @type {string | null} */
  #drawn = null;
  #send;

  /** @param {(edit: Edit) => void} send */
  constructor(send) {
    this.#send = send;
    this.root.addEventListener("pointerdown", (event) => this.#beginDrag(event), { capture: true });
    this.root.addEventListener("keydown", (event) => {
      const index = taskIndexAt(event);
      if (index === null || event.key !== "Delete") return;
      send({ do: "select", what: "task", index });
      send({ do: "delete" });
    });
  }

  /** @param {EditorFrame} frame */
  show({ svg, tasks, selection, problems, is_readable }) {
    const hadFocus = this.root.contains(document.activeElement);
    if (svg !== this.#drawn) this.#draw(svg, tasks);
    this.root.classList.toggle("tg-stale", !is_readable);
    this.#graph?.markSelected(selection.what === "task" ? selection.index : null);
    const faulty = new Set(problems.map((problem) => problem.task));
    for (const node of /** @type {NodeListOf<SVGGElement>} */ (this.root.querySelectorAll(".tg-node"))) {
      const index = Number(node.dataset.task);
      node.classList.toggle("tg-faulty", faulty.has(index));
      node.setAttribute("aria-label", `${tasks[index].id}: ${faulty.has(index) ? "has a problem" : "task"}`);
    }
    if (hadFocus && !this.root.contains(document.activeElement)) {
      /** @type {SVGGElement | null} */ (this.root.querySelector(".tg-node"))?.focus();
    }
  }

  close() {
    this.#graph?.viewport?.close();
  }

  /**
   * @param {string} svg
   * @param {EditorFrame["tasks"]} tasks
   */
  #draw(svg, tasks) {
    this.close();
    this.#drawn = svg;
    const outlines = tasks.map((task) => ({ ...task, label: task.id, kind: "", is_agent: false }));
    const described = createTasks(outlines).map((task) => ({ ...task, look: /** @type {const} */ ("plan") }));
    this.#graph = new Graph(described, (index) => this.#send({ do: "select", what: "task", index }));
    this.root.replaceChildren(this.#graph.root);
    const why = tasks.length ? "There are too many tasks to draw." : "No tasks yet. Choose one under Add.";
    this.#graph.show(svg ? { svg } : { error: why });
  }

  /** @param {PointerEvent} start */
  #beginDrag(start) {
    const source = taskIndexAt(start);
    if (source === null || start.button) return;
    start.stopPropagation(); // Only the background pans.
    const line = element("div", { className: "tg-drag", hidden: true });
    const origin = this.root.getBoundingClientRect();
    const dragging = new AbortController();
    this.root.append(line);
    /** @param {PointerEvent} event */
    const onMove = ({ clientX, clientY }) => {
      const [dx, dy] = [clientX - start.clientX, clientY - start.clientY];
      line.hidden = Math.hypot(dx, dy) < DRAG_THRESHOLD;
      line.style.cssText = `left: ${start.clientX - origin.left}px; top: ${start.clientY - origin.top}px;
        width: ${Math.hypot(dx, dy)}px; rotate: ${Math.atan2(dy, dx)}rad`;
    };
    /** @param {PointerEvent} event */
    const onEnd = (event) => {
      dragging.abort();
      line.remove();
      const isHere = event.type === "pointerup" && event.composedPath().includes(this.root);
      const target = isHere ? taskIndexAt(event) : null;
      if (target !== null && target !== source) this.#send({ do: "connect", source, target });
    };
    const options = { signal: dragging.signal, capture: true };
    window.addEventListener("pointermove", onMove, options);
    window.addEventListener("pointerup", onEnd, options);
    window.addEventListener("pointercancel", onEnd, options);
  }
}
