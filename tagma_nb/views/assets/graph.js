const TALLEST_CANVAS = 460;
const LARGEST_FIT = 1.25;

/** The graph. It is laid out once; after that only its looks and the viewport change. */
class Graph {
  constructor(tasks, onSelect) {
    this.tasks = tasks;
    this.onSelect = onSelect;
    this.nodes = [];
    this.lit = [];
    this.root = element("div", { className: "tg-canvas tg-muted" }, "Drawing the graph…");
    this.resizes = new ResizeObserver(() => this.isMoved || requestAnimationFrame(() => this.fit()));
    this.resizes.observe(this.root);
    this.listen();
  }

  show({ svg, error }) {
    if (error) setText(this.root, error);
    if (!svg || this.svg) return;
    this.root.innerHTML = svg;
    this.svg = this.root.firstElementChild;
    const { x, y, width, height } = this.svg.viewBox.baseVal;
    this.whole = { x, y, width, height };
    this.edges = [...this.svg.querySelectorAll(".tg-edge[data-from]")];
    for (const node of this.svg.querySelectorAll(".tg-node")) {
      this.nodes[node.dataset.task] = node;
      node.setAttribute("role", "button");
      node.setAttribute("tabindex", this.nodes.length === 1 ? 0 : -1);
    }
    this.tasks.forEach((task) => this.paint(task));
    this.fit();
  }

  paint(task) {
    const node = this.nodes[task.index];
    if (!node) return;
    node.dataset.look = task.look;
    node.setAttribute("aria-label", `${task.id}: ${task.caption}`);
    setText(node.lastElementChild, task.caption);
  }

  showLaps(laps) {
    for (const label of this.root.querySelectorAll("[data-way]")) setText(label, laps[label.dataset.way]);
  }

  choose(index) {
    this.root.querySelector(".tg-chosen")?.classList.remove("tg-chosen");
    this.nodes[index]?.classList.add("tg-chosen");
  }

  /** Light up the tasks that a search found, and bring the first into view. Null puts out the light. */
  showFound(found) {
    this.found = found && new Set(found.map((task) => task.index));
    this.light(this.found);
    if (found?.length && this.svg) this.reveal(this.nodes[found[0].index]);
  }

  fit() {
    const room = this.root.clientWidth;
    if (!this.svg || !room) return;
    const { x, y, width, height } = this.whole;
    const scale = Math.min(room / width, TALLEST_CANVAS / height, LARGEST_FIT);
    this.height = Math.max(height * scale, scale < 0.6 ? 240 : 0);
    this.root.style.height = `${this.height}px`;
    this.fitScale = scale;
    this.look(x + width / 2, y + height / 2, scale);
    this.isMoved = false;
  }

  zoom(factor, about = this.centre) {
    if (!this.svg) return;
    const scale = Math.min(Math.max(this.scale * factor, this.fitScale / 2), 4);
    const kept = this.scale / scale;
    this.look(about.x + (this.centre.x - about.x) * kept, about.y + (this.centre.y - about.y) * kept, scale);
  }

  look(x, y, scale) {
    Object.assign(this, { centre: { x, y }, scale, isMoved: true });
    const [width, height] = [this.root.clientWidth / scale, this.height / scale];
    this.svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  }

  reveal(node) {
    const [box, frame] = [node.getBoundingClientRect(), this.root.getBoundingClientRect()];
    const isInside = box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
    if (isInside && this.scale >= 0.6) return;
    const middle = this.pointAt({ clientX: box.left + box.width / 2, clientY: box.top + box.height / 2 });
    this.look(middle.x, middle.y, Math.max(this.scale, 0.9));
  }

  pointAt({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  /** The task, all that it needs, and all that needs it. */
  kinOf(index) {
    const walk = (direction) => {
      const found = new Set([index]);
      for (const each of found) this.tasks[each][direction].forEach((next) => found.add(next));
      return [...found];
    };
    return new Set([...walk("needs"), ...walk("neededBy")]);
  }

  light(indexes) {
    if (!this.svg) return;
    this.lit.forEach((part) => part.classList.remove("tg-lit"));
    const joins = (edge) => indexes.has(+edge.dataset.from) && indexes.has(+edge.dataset.to);
    this.lit = indexes ? [...[...indexes].map((index) => this.nodes[index]), ...this.edges.filter(joins)] : [];
    this.lit.forEach((part) => part.classList.add("tg-lit"));
    this.root.classList.toggle("tg-lighting", Boolean(indexes));
  }

  listen() {
    const indexAt = (event) => event.target.closest?.(".tg-node")?.dataset.task;
    const on = (type, handler, options) => this.root.addEventListener(type, (event) => this.svg && handler(event), options);
    let drag = null;
    on("pointerdown", (event) => (drag = { x: event.clientX, y: event.clientY, from: this.centre, isMove: false }));
    on("pointermove", (event) => {
      if (!drag || !event.buttons) return;
      const [across, down] = [event.clientX - drag.x, event.clientY - drag.y];
      drag.isMove ||= Math.hypot(across, down) > 4;
      if (drag.isMove) this.look(drag.from.x - across / this.scale, drag.from.y - down / this.scale, this.scale);
    });
    on("click", (event) => indexAt(event) && !drag?.isMove && this.onSelect(+indexAt(event)));
    on("pointerover", (event) => this.light(indexAt(event) ? this.kinOf(+indexAt(event)) : this.found));
    on("pointerleave", () => this.light(this.found));
    // The plain wheel keeps scrolling the notebook.
    const wheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 300), this.pointAt(event));
    };
    on("wheel", wheel, { passive: false });
    on("keydown", (event) => indexAt(event) && this.press(event, +indexAt(event)));
  }

  press(event, index) {
    const { needs, neededBy } = this.tasks[index];
    const moves = { ArrowLeft: needs[0], ArrowRight: neededBy[0], ArrowUp: index - 1, ArrowDown: index + 1 };
    if (event.key === "Enter" || event.key === " ") this.onSelect(index);
    else if (!(event.key in moves)) return;
    event.preventDefault();
    const next = this.nodes[moves[event.key]];
    if (!next) return;
    this.nodes[index].setAttribute("tabindex", -1);
    next.setAttribute("tabindex", 0);
    next.focus({ preventScroll: true });
    this.reveal(next);
  }
}
