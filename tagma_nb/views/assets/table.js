const ROWS_AT_A_TIME = 100;
const COLUMNS = { Task: "id", Kind: "kind", State: "look", Time: "seconds", Reason: "reason" };

/** The tasks as a table to sort and filter. Only the rows on show are made, so its cost does not grow with the run. */
class Table {
  constructor(tasks, onSelect) {
    Object.assign(this, { tasks, onSelect, key: "index", direction: 1, limit: ROWS_AT_A_TIME, keeps: () => true });
    this.headings = Object.entries(COLUMNS).map(([label, key]) =>
      element("th", {}, button(label, () => this.sortBy(key), { className: "tg-link" })),
    );
    this.body = element("tbody");
    this.more = button("", () => ((this.limit += 4 * ROWS_AT_A_TIME), this.draw()));
    const head = element("thead", {}, element("tr", {}, ...this.headings));
    this.root = element("div", { className: "tg-list" }, element("table", { className: "tg-tasks" }, head, this.body), this.more);
    this.rows = new Map();
  }

  sortBy(key) {
    this.direction = key === this.key ? -this.direction : 1;
    this.key = key;
    Object.entries(COLUMNS).forEach(([label, own], position) => {
      const order = own !== key ? "none" : this.direction > 0 ? "ascending" : "descending";
      this.headings[position].setAttribute("aria-sort", order);
      setText(this.headings[position].firstChild, label + { none: "", ascending: " ▲", descending: " ▼" }[order]);
    });
    this.draw();
  }

  draw() {
    if (this.root.hidden) return;
    const kept = this.tasks.filter(this.keeps);
    const value = (task) => task[this.key] ?? -1;
    if (this.key !== "index") kept.sort((a, b) => this.direction * ((value(a) > value(b)) - (value(a) < value(b))));
    const shown = kept.slice(0, this.limit);
    this.rows = new Map(shown.map((task) => [task, this.fill(this.rows.get(task) ?? this.row(task), task)]));
    const rows = [...this.rows.values()];
    if (rows.length !== this.body.children.length || rows.some((row, at) => row !== this.body.children[at])) refill(this.body, rows);
    this.more.hidden = kept.length <= shown.length;
    setText(this.more, `Show more (${(kept.length - shown.length).toLocaleString()} left)`);
  }

  row(task) {
    const name = button(task.label, () => this.onSelect(task.index), { className: "tg-link", "data-key": task.id });
    const cells = [name, task.kind, badge(task.look, ""), "", ""];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }

  fill(row, task) {
    const [, , state, time, reason] = row.children;
    const [words, ...figures] = task.caption.split(" · ");
    state.firstChild.dataset.look = task.look;
    setText(state.firstChild, words);
    setText(time, figures.join(" · "));
    setText(reason, task.reason.replaceAll("`", ""));
    return row;
  }
}
