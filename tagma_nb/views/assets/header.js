/** @import { Head, Look, RunRequest } from "./messages.js" */
import { button, element, setHtml, setText, spacer } from "./dom.js";

/** @type {Look[]} */
const PROGRESS_ORDER = ["success", "failed", "timeout", "blocked", "cancelled", "skipped", "running"];
const CLOCK_INTERVAL_MS = 250;

/** The top of a run's view: its status, clock, buttons, progress bar and first cause of failure. */
export class Header {
  #taskCount;
  #status = element("span", { className: "tg-badge", role: "status" });
  #summary = element("span", { className: "tg-muted" });
  #clock = element("span", { className: "tg-muted tg-clock" });
  #progress = element("div", { className: "tg-progress", role: "progressbar", "aria-label": "Tasks ended" });
  #cause = element("div", { className: "tg-cause", "data-look": "failed", hidden: true });
  #notes = element("p", { className: "tg-muted", hidden: true });
  #next;
  #runTheRest;
  #cancel;
  #force;
  #isLive = false;
  #isStepping = false;
  #elapsed = 0;
  #elapsedReceivedAt = 0;
  #timer = setInterval(() => this.#drawClock(), CLOCK_INTERVAL_MS);

  /**
   * @param {string} name
   * @param {number} taskCount
   * @param {(request: RunRequest) => void} send
   */
  constructor(name, taskCount, send) {
    this.#taskCount = taskCount;
    this.#next = button("Next", () => send({ do: "step", task: null }), { className: "tg-next", hidden: true });
    this.#runTheRest = button("Run the rest", () => send({ do: "stop_stepping" }), { hidden: true });
    this.#cancel = button("Cancel", () => send({ do: "cancel" }));
    this.#force = button("Force stop", () => send({ do: "force_stop" }), {
      className: "tg-no",
      title: "Stop the clean-up hooks too",
      hidden: true,
    });
    const labels = [element("b", { className: "tg-title" }, name), this.#status, this.#summary, this.#clock];
    const bar = element(
      "div",
      { className: "tg-head tg-sticky" },
      ...labels,
      spacer(),
      this.#next,
      this.#runTheRest,
      this.#force,
      this.#cancel,
    );
    this.elements = [bar, this.#progress, this.#cause, this.#notes];
  }

  /** @param {Head} head */
  show(head) {
    this.#isLive = head.is_live;
    this.#status.dataset.look = head.look;
    setText(this.#status, head.status);
    setText(this.#summary, head.summary);
    setHtml(this.#cause, head.cause && `<b>First cause:</b> ${head.cause}`);
    this.#cause.hidden = !head.cause;
    setHtml(this.#notes, head.notes);
    this.#notes.hidden = !head.notes;
    // Cancel keeps its place, so that the second click of a double click cannot land on Force stop.
    this.#cancel.hidden = !head.is_live;
    this.#cancel.disabled = head.look === "stopping";
    this.#force.hidden = head.look !== "stopping";
    this.#isStepping ||= head.ready.length > 0;
    this.#next.hidden = this.#runTheRest.hidden = !(this.#isStepping && head.is_live);
    this.#next.setAttribute("aria-disabled", String(head.ready.length === 0));
    this.#progress.setAttribute("aria-valuenow", String(Math.round((100 * head.finished_count) / this.#taskCount)));
    const segments = PROGRESS_ORDER.map((look) => {
      const segment = element("span", { "data-look": look });
      segment.style.width = `${(100 * (head.counts[look] ?? 0)) / this.#taskCount}%`;
      return segment;
    });
    this.#progress.replaceChildren(...segments);
  }

  /**
   * Sets the clock. In a live run it keeps counting between updates.
   * @param {number} seconds
   */
  setElapsed(seconds) {
    this.#elapsed = seconds;
    this.#elapsedReceivedAt = performance.now();
    this.#drawClock();
  }

  /** Returns whether the run was going. */
  interrupt() {
    if (!this.#isLive) return false;
    this.close();
    this.#status.dataset.look = "interrupted";
    setText(this.#status, "↯ interrupted");
    for (const each of [this.#summary, this.#next, this.#runTheRest, this.#force, this.#cancel]) each.hidden = true;
    return true;
  }

  close() {
    clearInterval(this.#timer);
  }

  #drawClock() {
    const sinceUpdate = this.#isLive ? (performance.now() - this.#elapsedReceivedAt) / 1000 : 0;
    const seconds = Math.floor(this.#elapsed + sinceUpdate);
    setText(this.#clock, `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`);
  }
}
