/** @import { Task } from "./tasks.js" */
import { badge, button, element, setChildren, setText, tableRow } from "./dom.js";

/** @typedef {"index" | "id" | "kind" | "look" | "seconds" | "reason"} SortKey */

const INITIAL_ROWS = 100;
const MORE_ROWS = 400;
/** @type {{ label: string, key: SortKey }[]} */
const COLUMNS = [
  { label: "Task", key: "id" },
  { label: "Kind", key: "kind" },
  { label: "State", key: "look" },
  { label: "Time", key: "seconds" },
  { label: "Reason", key: "reason" },
];
const SORT_ARROWS = { none: "", ascending: " ▲", descending: " ▼" };

/** The Table tab. Only the rows up to the limit are created, so a large run stays fast. */
export class Table {
  #tasks;
  #onSelect;
  /** @type {(task: Task) => boolean} */
  #filter = () => true;
  /** @type {SortKey} */
  #sortKey = "index";
  #isAscending = true;
  #limit = INITIAL_ROWS;
  /** @type {Map<Task, TaskRow>} */
  #rows = new Map();
  #body = element("tbody");
  #headings = COLUMNS.map(({ label, key }) => {
    const sortButton = button(label, () => this.#sortBy(key), { className: "tg-link" });
    return { label, key, sortButton, cell: element("th", {}, sortButton) };
  });
  #showMore = button("", () => {
    this.#limit += MORE_ROWS;
    this.draw();
  });

  /**
   * @param {Task[]} tasks
   * @param {(index: number) => void} onSelect
   */
  constructor(tasks, onSelect) {
    this.#tasks = tasks;
    this.#onSelect = onSelect;
    const head = element("thead", {}, element("tr", {}, ...this.#headings.map(({ cell }) => cell)));
    const table = element("table", { className: "tg-tasks" }, head, this.#body);
    this.root = element("div", { className: "tg-list" }, table, this.#showMore);
  }

  /** @param {(task: Task) => boolean} filter */
  setFilter(filter) {
    this.#filter = filter;
    this.draw();
  }

  draw() {
    if (this.root.hidden) return;
    const matching = this.#tasks.filter(this.#filter);
    if (this.#sortKey !== "index") matching.sort((a, b) => this.#compare(a, b));
    const visible = matching.slice(0, this.#limit);
    this.#rows = new Map(visible.map((task) => [task, this.#rows.get(task) ?? new TaskRow(task, this.#onSelect)]));
    for (const [task, row] of this.#rows) row.update(task);
    const rows = [...this.#rows.values()].map((row) => row.root);
    const current = this.#body.children;
    if (rows.length !== current.length || rows.some((row, index) => row !== current[index]))
      setChildren(this.#body, rows);
    this.#showMore.hidden = matching.length <= visible.length;
    setText(this.#showMore, `Show more (${(matching.length - visible.length).toLocaleString()} left)`);
  }

  /**
   * @param {Task} a
   * @param {Task} b
   */
  #compare(a, b) {
    const left = a[this.#sortKey] ?? -1;
    const right = b[this.#sortKey] ?? -1;
    if (left === right) return 0;
    const order = left < right ? -1 : 1;
    return this.#isAscending ? order : -order;
  }

  /** @param {SortKey} sortKey */
  #sortBy(sortKey) {
    this.#isAscending = sortKey !== this.#sortKey || !this.#isAscending;
    this.#sortKey = sortKey;
    const direction = this.#isAscending ? "ascending" : "descending";
    for (const { label, key, sortButton, cell } of this.#headings) {
      const order = key === sortKey ? direction : "none";
      cell.setAttribute("aria-sort", order);
      setText(sortButton, label + SORT_ARROWS[order]);
    }
    this.draw();
  }
}

class TaskRow {
  #status = badge("idle", "");

  /**
   * @param {Task} task
   * @param {(index: number) => void} onSelect
   */
  constructor(task, onSelect) {
    const name = button(task.label, () => onSelect(task.index), { className: "tg-link", "data-key": task.id });
    this.root = tableRow(name, task.kind, this.#status, "", "");
  }

  /** @param {Task} task */
  update(task) {
    const [, , , time, reason] = this.root.cells;
    this.#status.dataset.look = task.look;
    setText(this.#status, task.status);
    setText(time, task.progress);
    setText(reason, task.reason);
  }
}
