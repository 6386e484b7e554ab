const BAR_ORDER = ["success", "failed", "timeout", "blocked", "cancelled", "skipped", "running"];
const FILTERS = {
  "All tasks": () => true,
  "At work": (task) => ["running", "gate", "ready"].includes(task.look),
  "Went wrong": (task) => ["failed", "timeout", "blocked", "cancelled"].includes(task.look),
  Succeeded: (task) => task.look === "success",
  "Not run": (task) => ["idle", "waiting", "skipped"].includes(task.look),
};

/** The whole view of one run. */
class View {
  constructor(outline, send) {
    this.send = send;
    this.tasks = outline.tasks.map(([id, name, kind, needs, isAgent], index) => {
      return { index, id, label: name || id, kind, needs, isAgent, neededBy: [], look: "idle", caption: "", reason: "" };
    });
    this.tasks.forEach((task) => task.needs.forEach((needed) => this.tasks[needed].neededBy.push(task.index)));
    const select = (index) => this.select(index, { byUser: true });
    this.graph = new Graph(this.tasks, select);
    this.table = new Table(this.tasks, select);
    this.panel = new Panel(send, () => select(null));
    this.cards = new Cards(send);
    const pick = (event) => event.target.closest("[data-task]") && select(+event.target.closest("[data-task]").dataset.task);
    this.timeline = { root: element("div", { className: "tg-times", onclick: pick }) };
    this.replay = outline.events === undefined ? null : new Replay(send, outline.events);
    this.pages = { Graph: this.graph, Table: this.table, Timeline: this.timeline };
    this.root = element(
      "div",
      // The attribute keeps the notebook's own shortcuts from taking our keys.
      { className: "tg tg-live", "data-lm-suppress-shortcuts": "true" },
      this.replay?.root, // First, so that nothing which comes and goes above it can move it during a drag.
      this.makeHead(outline.name),
      (this.bar = element("div", { className: "tg-progress", role: "progressbar", "aria-label": "Tasks ended" })),
      (this.cause = element("div", { className: "tg-cause", "data-look": "failed", hidden: true })),
      (this.notes = element("p", { className: "tg-muted", hidden: true })),
      this.makeTools(),
      ...Object.values(this.pages).map((page) => page.root),
      this.cards.root,
      (this.moreCards = element("p", { className: "tg-muted", hidden: true })),
      this.panel.root,
    );
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") select(null);
    });
    this.turnTo(outline.opens_on === "table" ? "Table" : "Graph");
    this.ticker = setInterval(() => this.tick(), 250);
  }

  makeHead(name) {
    const tell = (message) => () => this.send(message);
    return element(
      "div",
      { className: "tg-head" },
      element("b", { className: "tg-title" }, name),
      (this.status = element("span", { className: "tg-badge", role: "status" })),
      (this.tally = element("span", { className: "tg-muted" })),
      (this.clock = element("span", { className: "tg-muted tg-clock" })),
      element("span", { className: "tg-gap" }),
      (this.next = button("Next", tell({ do: "step", task: null }), { className: "tg-next", hidden: true })),
      (this.runOn = button("Run the rest", tell({ do: "run_on" }), { hidden: true })),
      (this.cancel = button("Cancel", tell({ do: "cancel" }))),
    );
  }

  makeTools() {
    this.tabs = Object.keys(this.pages).map((name) => button(name, () => this.turnTo(name)));
    const narrow = () => this.narrow();
    this.search = element("input", { type: "search", placeholder: "Find a task", "aria-label": "Find a task", oninput: narrow });
    this.search.addEventListener("keydown", (event) => event.key === "Enter" && this.found[0] && this.select(this.found[0].index, { byUser: true }));
    this.filter = element("select", { "aria-label": "Show", onchange: narrow }, ...Object.keys(FILTERS).map((name) => new Option(name)));
    this.zoom = element(
      "span",
      { className: "tg-row" },
      button("−", () => this.graph.zoom(1 / 1.4), { "aria-label": "Zoom out" }),
      button("+", () => this.graph.zoom(1.4), { "aria-label": "Zoom in" }),
      button("Fit", () => this.graph.fit()),
    );
    const gap = element("span", { className: "tg-gap" });
    return element("div", { className: "tg-row tg-tools" }, ...this.tabs, gap, this.search, this.filter, this.zoom);
  }

  turnTo(name) {
    for (const [own, page] of Object.entries(this.pages)) page.root.hidden = own !== name;
    this.tabs.forEach((tab) => tab.setAttribute("aria-pressed", tab.textContent === name));
    this.zoom.hidden = name !== "Graph";
    this.filter.hidden = name !== "Table";
    this.search.hidden = name === "Timeline";
    if (this.page) this.send({ do: "turn", to: name });
    this.page = name;
    this.narrow();
  }

  narrow() {
    const words = this.search.value.trim().toLowerCase();
    const matches = (task) => `${task.id} ${task.label}`.toLowerCase().includes(words);
    this.found = words ? this.tasks.filter(matches) : [];
    this.table.keeps = (task) => matches(task) && FILTERS[this.filter.value](task);
    this.table.draw();
    if (!this.graph.root.hidden) this.graph.showFound(words ? this.found : null);
  }

  select(index, { byUser }) {
    this.userHasChosen ||= byUser;
    this.graph.choose(index);
    this.panel.select(index);
  }

  update({ rows, head, cards, panel, timeline, position, elapsed }) {
    for (const [index, look, caption, seconds, reason] of rows ?? []) {
      this.graph.paint(Object.assign(this.tasks[index], { look, caption, seconds, reason }));
    }
    if (rows) this.table.draw();
    if (rows && !this.userHasChosen && !this.replay) this.followAgent(rows);
    if (head) this.showHead(head);
    if (cards) this.cards.show(cards);
    if (timeline) setRendered(this.timeline.root, timeline);
    if (position) this.replay.show(position);
    this.panel.show(panel);
    this.began = performance.now() / 1000 - elapsed;
    this.elapsed = elapsed;
    this.tick();
  }

  /** Until the user picks a task, the panel shows what an agent is saying. */
  followAgent(rows) {
    const speaking = rows.find(([index, look]) => look === "running" && this.tasks[index].isAgent);
    if (speaking && this.tasks[this.panel.selection?.task]?.look !== "running") this.select(speaking[0], { byUser: false });
  }

  showHead(head) {
    this.isLive = head.live;
    this.status.dataset.look = head.look;
    setText(this.status, head.status);
    setText(this.tally, head.tally);
    setRendered(this.cause, head.cause && `<b>First cause:</b> ${head.cause}`);
    this.cause.hidden = !head.cause;
    setRendered(this.notes, head.notes);
    this.notes.hidden = !head.notes;
    this.cancel.hidden = !head.live;
    this.isStepping ||= head.ready.length > 0;
    this.next.hidden = this.runOn.hidden = !(this.isStepping && head.live);
    this.next.setAttribute("aria-disabled", !head.ready.length);
    this.moreCards.hidden = !head.more_cards;
    setText(this.moreCards, `${head.more_cards} more will follow these.`);
    this.graph.showLaps(head.laps);
    this.bar.setAttribute("aria-valuenow", Math.round((100 * head.ended) / this.tasks.length));
    const share = (look) => `width: ${(100 * (head.counts[look] ?? 0)) / this.tasks.length}%`;
    this.bar.replaceChildren(...BAR_ORDER.map((look) => element("span", { "data-look": look, style: share(look) })));
  }

  tick() {
    const seconds = Math.floor(this.isLive ? performance.now() / 1000 - this.began : this.elapsed);
    setText(this.clock, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`);
  }

  close() {
    clearInterval(this.ticker);
    this.replay?.pause();
    this.graph.resizes.disconnect();
  }
}

export default {
  render({ model, el }) {
    const view = new View(model.get("outline"), (message) => model.send(message));
    el.append(view.root);
    const restore = () => {
      view.graph.show(model.get("graph"));
      view.update(model.get("snapshot"));
    };
    const update = (news) => view.update(news);
    model.on("change:snapshot", restore);
    model.on("msg:custom", update);
    restore();
    model.send({ do: "hello", page: performance.timeOrigin });
    return () => {
      model.off("change:snapshot", restore);
      model.off("msg:custom", update);
      view.close();
    };
  },
};
