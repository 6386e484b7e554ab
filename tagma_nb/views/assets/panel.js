/** @import { Child } from "./dom.js" */
/** @import { PartPage, PathLevel, RunRequest, Selection, TaskDetails, TaskHeading } from "./messages.js" */
import { badge, button, element, labelled, setChildren, setHtml, setText, spacer, tableRow } from "./dom.js";

/** A log that is scrolled to within this many pixels of its end follows new output. */
const AUTOSCROLL_MARGIN = 24;

/** The details of the selected task. The kernel sends them again whenever they change. */
export class Panel {
  /** @type {Selection | null} */
  #selection = null;
  #send;
  #onClose;
  #heading = element("div", { className: "tg-row" });
  #fields = element("div");
  #parts = element("div", { className: "tg-list" });
  #output = element("div");
  #showWholeLog = button("Show the whole log", () => this.#changeSelection({ whole_log: true }), { hidden: true });
  /** @type {Record<string, HTMLPreElement>} By label. */
  #logs = {};
  /** @type {Map<Element, string>} The data that each section was last drawn from, as JSON. */
  #drawnFrom = new Map();

  /**
   * @param {(request: RunRequest) => void} send
   * @param {() => void} onClose
   */
  constructor(send, onClose) {
    this.#send = send;
    this.#onClose = onClose;
    const sections = [this.#heading, this.#fields, this.#parts, this.#output, this.#showWholeLog];
    this.root = element("section", { className: "tg-panel", hidden: true, "aria-label": "Task details" }, ...sections);
  }

  get selectedTask() {
    return this.#selection?.task ?? null;
  }

  /** @param {number | null} task */
  select(task) {
    if (task === null) {
      this.#selection = null;
      this.root.hidden = true;
      this.#send({ do: "select", task });
    } else {
      this.#selection = { task, path: [[null, null]], page: 0, whole_log: false };
      this.#send({ do: "select", ...this.#selection });
    }
  }

  /** @param {TaskDetails} details */
  show({ task, heading, fields, parts, output, is_truncated }) {
    if (task !== this.selectedTask) return;
    this.root.hidden = false;
    this.#redrawIfChanged(this.#heading, [task, heading], () => this.#drawHeading(heading));
    this.#redrawIfChanged(this.#parts, parts, () => this.#drawParts(parts, heading.depth));
    setHtml(this.#fields, fields);
    this.#showOutput(output);
    this.#showWholeLog.hidden = !is_truncated;
  }

  /** @param {Partial<Selection>} changes */
  #changeSelection(changes) {
    if (!this.#selection) return;
    this.#selection = { ...this.#selection, ...changes };
    this.#send({ do: "select", ...this.#selection });
  }

  /**
   * Replaces the path from `depth` on.
   * @param {number} depth
   * @param {PathLevel[]} levels
   */
  #navigate(depth, ...levels) {
    const parents = this.#selection?.path.slice(0, depth) ?? [];
    this.#changeSelection({ path: [...parents, ...levels], page: 0, whole_log: false });
  }

  /** @param {number} depth */
  #passAt(depth) {
    const [pass] = this.#selection?.path[depth] ?? [null];
    return pass;
  }

  /**
   * @param {Element} section
   * @param {unknown} data
   * @param {() => Child[]} draw
   */
  #redrawIfChanged(section, data, draw) {
    const json = JSON.stringify(data);
    if (this.#drawnFrom.get(section) !== json) setChildren(section, draw());
    this.#drawnFrom.set(section, json);
  }

  /** @param {TaskHeading} heading */
  #drawHeading({ depth, title, look, caption, pass_index, pass_count, pass_label }) {
    /** @param {number} pass */
    const showPass = (pass) => this.#navigate(depth, [pass === pass_count - 1 ? null : pass, null]);
    const showParent = () => this.#navigate(depth - 1, [this.#passAt(depth - 1), null]);
    const label = `${pass_label} (${pass_index + 1} of ${pass_count})`;
    return [
      depth > 0 && button("‹ Back", showParent, { "data-key": "up" }),
      element("b", { className: "tg-title" }, title),
      badge(look, caption),
      spacer(),
      ...(pass_count > 1 ? pager("lap or attempt", pass_index, pass_count, label, showPass) : []),
      button("Close", this.#onClose, { "data-key": "close" }),
    ];
  }

  /**
   * @param {PartPage} parts
   * @param {number} depth
   */
  #drawParts({ rows, page, page_count }, depth) {
    const tableRows = rows.map(({ id, label, look, caption, summary }) => {
      const open = () => this.#navigate(depth, [this.#passAt(depth), id], [null, null]);
      return tableRow(button(label, open, { className: "tg-link", "data-key": id }), badge(look, caption), summary);
    });
    const label = `page ${page + 1} of ${page_count}`;
    const pageControls = pager("page", page, page_count, label, (index) => this.#changeSelection({ page: index }));
    return [
      page_count > 1 && element("div", { className: "tg-row" }, ...pageControls),
      rows.length > 0 && element("table", { className: "tg-tasks" }, element("tbody", {}, ...tableRows)),
    ];
  }

  /** @param {TaskDetails["output"]} output */
  #showOutput(output) {
    const labels = Object.keys(output);
    this.#redrawIfChanged(this.#output, labels, () => {
      this.#logs = Object.fromEntries(labels.map((label) => [label, element("pre", { tabIndex: 0 })]));
      return labels.map((label) => labelled(label, this.#logs[label]));
    });
    for (const [label, text] of Object.entries(output)) {
      const log = this.#logs[label];
      const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < AUTOSCROLL_MARGIN;
      setText(log, text.trimEnd());
      if (wasAtEnd) log.scrollTop = log.scrollHeight;
    }
  }
}

/**
 * A label between two arrow buttons.
 * @param {string} noun What is paged through, for screen readers.
 * @param {number} index
 * @param {number} count
 * @param {string} label
 * @param {(index: number) => void} onChange
 */
function pager(noun, index, count, label, onChange) {
  /** @type {(symbol: string, name: string, target: number) => HTMLButtonElement} */
  const arrow = (symbol, name, target) =>
    button(symbol, () => onChange(target), {
      disabled: target < 0 || target >= count,
      "aria-label": `${name} ${noun}`,
      "data-key": name + noun,
    });
  return [
    arrow("‹", "Earlier", index - 1),
    element("span", { className: "tg-muted" }, label),
    arrow("›", "Later", index + 1),
  ];
}
