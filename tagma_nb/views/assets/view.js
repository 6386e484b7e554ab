/** @import { Gates, Outline, Row, RunModel, RunRequest, Tab, TaskDetails, Update } from "./messages.js" */
/** @import { ReplayControls } from "./replay.js" */
/** @import { Task } from "./tasks.js" */
import { GateList } from "./cards.js";
import { bringIntoView, button, element, setHtml, spacer, taskIndexAt, widgetRoot } from "./dom.js";
import { Graph } from "./graph.js";
import { Header } from "./header.js";
import { watchKernel } from "./kernel.js";
import { Panel } from "./panel.js";
import { Table } from "./table.js";
import { createTasks } from "./tasks.js";

/** @type {Tab[]} */
const TABS = ["Graph", "Table", "Timeline"];
/** @type {Record<string, (task: Task) => boolean>} */
const FILTERS = {
  "All tasks": () => true,
  Active: (task) => ["running", "gate", "ready"].includes(task.look),
  "Went wrong": (task) => ["failed", "timeout", "blocked", "cancelled"].includes(task.look),
  Succeeded: (task) => task.look === "success",
  "Not run": (task) => ["idle", "waiting", "skipped"].includes(task.look),
};
const ZOOM_STEP = 1.4;

/**
 * Shows a run in `container` and keeps it up to date. Returns a cleanup function.
 * @param {RunModel} model
 * @param {HTMLElement} container
 * @param {ReplayControls | null} replay
 */
export function mountView(model, container, replay) {
  const view = new View(model.get("outline"), (request) => model.send(request), replay);
  container.append(view.root);
  const showSnapshot = () => {
    view.graph.show(model.get("graph"));
    view.update(model.get("snapshot"));
  };
  /** @param {Update} update */
  const showUpdate = (update) => view.update(update);
  const whatToDo = model.get("outline").how_to_resume ?? "Run this cell again for a replay.";
  const stopWatching = watchKernel(model, view.root, whatToDo, () => view.interrupt());
  model.on("change:snapshot", showSnapshot);
  model.on("msg:custom", showUpdate);
  showSnapshot();
  model.send({ do: "hello", page: performance.timeOrigin });
  return () => {
    model.off("change:snapshot", showSnapshot);
    model.off("msg:custom", showUpdate);
    stopWatching();
    view.close();
  };
}

/** The whole view of one run, live or replayed. */
class View {
  #send;
  #replay;
  #tasks;
  #header;
  #table;
  #panel;
  #gates;
  #timeline = element("div", { className: "tg-times" });
  #tabButtons = TABS.map((tab) =>
    button(tab, () => {
      this.#send({ do: "show_tab", tab });
      this.#showTab(tab);
    }),
  );
  #search = element("input", { type: "search", placeholder: "Find a task", "aria-label": "Find a task" });
  #filter = element("select", { "aria-label": "Show" }, ...Object.keys(FILTERS).map((name) => new Option(name)));
  #zoomButtons = element(
    "span",
    { className: "tg-row" },
    button("−", () => this.graph.viewport?.zoom(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
    button("+", () => this.graph.viewport?.zoom(ZOOM_STEP), { "aria-label": "Zoom in" }),
    button("Fit", () => this.graph.viewport?.fit()),
  );
  /** @type {Task[]} */
  #searchMatches = [];
  #userHasSelected = false;
  #shouldRevealPanel = false;

  /**
   * @param {Outline} outline
   * @param {(request: RunRequest) => void} send
   * @param {ReplayControls | null} replay
   */
  constructor(outline, send, replay) {
    this.#send = send;
    this.#replay = replay;
    this.#tasks = createTasks(outline.tasks);
    /** @param {number | null} index */
    const onSelect = (index) => {
      this.#userHasSelected = true;
      this.#shouldRevealPanel = index !== null;
      this.#select(index);
    };
    this.#header = new Header(outline.name, this.#tasks.length, send);
    this.graph = new Graph(this.#tasks, onSelect);
    this.#table = new Table(this.#tasks, onSelect);
    this.#panel = new Panel(send, () => onSelect(null));
    this.#gates = new GateList(send);
    const tools = [...this.#tabButtons, spacer(), this.#search, this.#filter, this.#zoomButtons];
    this.root = widgetRoot(
      replay?.root, // First, so that the slider does not move mid-drag when a section appears or disappears.
      ...this.#header.elements,
      element("div", { className: "tg-row tg-tools" }, ...tools),
      this.graph.root,
      this.#table.root,
      this.#timeline,
      this.#panel.root,
      this.#gates.root,
    );
    this.#filter.addEventListener("change", () => this.#applyFilters());
    this.#search.addEventListener("input", () => this.#applyFilters());
    this.#search.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.#searchMatches.length) onSelect(this.#searchMatches[0].index);
    });
    this.#timeline.addEventListener("click", (event) => {
      const index = taskIndexAt(event);
      if (index !== null) onSelect(index);
    });
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") onSelect(null);
    });
    this.#showTab(outline.initial_tab);
  }

  /** @param {Update} update */
  update({ rows, head, gates, panel, timeline, position, elapsed }) {
    if (rows) {
      for (const row of rows) this.graph.updateNode(Object.assign(this.#tasks[row.index], row));
      this.#table.draw();
      if (!this.#userHasSelected && !this.#replay) this.#selectRunningAgent(rows);
    }
    if (head) {
      this.#header.show(head);
      this.graph.showLapLabels(head.lap_labels);
    }
    if (gates) this.#showGates(gates);
    if (timeline) setHtml(this.#timeline, timeline);
    if (position) this.#replay?.show(position);
    if (panel) this.#showPanel(panel);
    this.#header.setElapsed(elapsed);
  }

  /** Shows that whatever was going on has ended with the kernel. */
  interrupt() {
    this.#replay?.pause();
    if (!this.#header.interrupt()) return;
    const [look, caption] = /** @type {const} */ (["interrupted", "↯ interrupted"]);
    for (const task of this.#tasks.filter(FILTERS.Active)) {
      this.graph.updateNode(Object.assign(task, { look, caption, status: caption, progress: "" }));
    }
    this.#table.draw();
    this.#gates.show({ cards: [], tables: [], hidden_count: 0 });
    this.#panel.root.hidden = true;
  }

  close() {
    this.#header.close();
    this.#replay?.pause();
    this.graph.viewport?.close();
  }

  /** @param {Gates} gates */
  #showGates(gates) {
    const wasEmpty = !this.#gates.first;
    this.#gates.show(gates);
    const { first } = this.#gates;
    if (wasEmpty && first) requestAnimationFrame(() => bringIntoView(first));
  }

  /** @param {TaskDetails} details */
  #showPanel(details) {
    this.#panel.show(details);
    if (!this.#shouldRevealPanel || details.task !== this.#panel.selectedTask) return;
    this.#shouldRevealPanel = false;
    bringIntoView(this.#panel.root);
  }

  /** @param {Tab} tab */
  #showTab(tab) {
    this.graph.root.hidden = this.#zoomButtons.hidden = tab !== "Graph";
    this.#table.root.hidden = this.#filter.hidden = tab !== "Table";
    this.#timeline.hidden = tab !== "Timeline";
    this.#search.hidden = tab === "Timeline";
    for (const each of this.#tabButtons) each.setAttribute("aria-pressed", String(each.textContent === tab));
    this.#applyFilters();
  }

  #applyFilters() {
    const query = this.#search.value.trim().toLowerCase();
    /** @param {Task} task */
    const matchesQuery = (task) => `${task.id} ${task.label}`.toLowerCase().includes(query);
    this.#searchMatches = query ? this.#tasks.filter(matchesQuery) : [];
    this.#table.setFilter((task) => matchesQuery(task) && FILTERS[this.#filter.value](task));
    if (!this.graph.root.hidden) this.graph.showSearchMatches(query ? this.#searchMatches : null);
  }

  /** @param {number | null} index */
  #select(index) {
    this.graph.markSelected(index);
    this.#panel.select(index);
  }

  /**
   * Streams an agent's output without a click. A selected task keeps the panel while it is running.
   * @param {Row[]} rows
   */
  #selectRunningAgent(rows) {
    const selected = this.#panel.selectedTask;
    if (selected !== null && this.#tasks[selected].look === "running") return;
    const agent = rows.find(({ index, look }) => ["running", "gate"].includes(look) && this.#tasks[index].is_agent);
    if (agent) this.#select(agent.index);
  }
}
