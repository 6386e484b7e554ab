/** All about the chosen task. The kernel sends it again whenever it changes. */
class Panel {
  constructor(send, onClose) {
    Object.assign(this, { send, onClose, selection: null, streams: {} });
    this.bar = element("div", { className: "tg-row" });
    this.facts = element("div");
    this.parts = element("div", { className: "tg-list" });
    this.output = element("div");
    this.whole = button("Show the whole log", () => this.change({ whole_log: true }), { hidden: true });
    const properties = { className: "tg-panel", hidden: true, "aria-label": "Task details" };
    this.root = element("section", properties, this.bar, this.facts, this.parts, this.output, this.whole);
  }

  select(task) {
    this.selection = task === null ? null : { task, path: [[null, null]], page: 0, whole_log: false };
    if (task === null) this.root.hidden = true;
    this.send({ do: "select", task, ...this.selection });
  }

  change(changes) {
    Object.assign(this.selection, changes);
    this.send({ do: "select", ...this.selection });
  }

  /** Keep the levels above `depth`, and choose anew from there. */
  goTo(depth, ...steps) {
    this.change({ path: [...this.selection.path.slice(0, depth), ...steps], page: 0, whole_log: false });
  }

  show(panel) {
    if (!panel || panel.task !== this.selection?.task) return;
    this.root.hidden = false;
    const { facts, output, parts, page, pages, is_cut, ...heading } = panel;
    this.redraw("bar", heading, () => this.controls(panel));
    this.redraw("parts", [parts, page, pages], () => this.listing(panel));
    setRendered(this.facts, facts);
    this.showOutput(output);
    this.whole.hidden = !is_cut;
  }

  redraw(name, data, children) {
    const key = JSON.stringify(data);
    if (this[name].key !== key) refill(this[name], children());
    this[name].key = key;
  }

  controls({ depth, title, look, caption, pass, passes, pass_label }) {
    const turn = (to) => this.goTo(depth, [to === passes - 1 ? null : to, null]);
    const up = () => this.goTo(depth - 1, [this.selection.path[depth - 1][0], null]);
    return [
      depth > 0 && button("‹ Back", up, { "data-key": "up" }),
      element("b", { className: "tg-title" }, title),
      badge(look, caption),
      element("span", { className: "tg-gap" }),
      ...(passes > 1 ? pager("lap or attempt", pass, passes, `${pass_label} (${pass + 1} of ${passes})`, turn) : []),
      button("Close", this.onClose, { "data-key": "close" }),
    ];
  }

  listing({ depth, parts, page, pages }) {
    const open = (id) => this.goTo(depth, [this.selection.path[depth][0], id], [null, null]);
    const rows = parts.map(([id, name, look, caption, about]) => {
      const cells = [button(name, () => open(id), { className: "tg-link", "data-key": id }), badge(look, caption), about];
      return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
    });
    const turn = (to) => this.change({ page: to });
    return [
      pages > 1 && element("div", { className: "tg-row" }, ...pager("page", page, pages, `page ${page + 1} of ${pages}`, turn)),
      rows.length && element("table", { className: "tg-tasks" }, element("tbody", {}, ...rows)),
    ];
  }

  showOutput(output) {
    this.redraw("output", Object.keys(output), () =>
      Object.keys(output).map((label) => fact(label, (this.streams[label] = element("pre", { tabIndex: 0 })))),
    );
    for (const [label, text] of Object.entries(output)) {
      const log = this.streams[label];
      const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
      setText(log, text.trimEnd());
      if (follows) log.scrollTop = log.scrollHeight;
    }
  }
}

function pager(noun, at, count, label, turn) {
  const arrow = (text, name, to) =>
    button(text, () => turn(to), { disabled: to < 0 || to >= count, "aria-label": `${name} ${noun}`, "data-key": name + noun });
  return [arrow("‹", "Earlier", at - 1), element("span", { className: "tg-muted" }, label), arrow("›", "Later", at + 1)];
}
