/** @import { ReplayPosition, RunRequest } from "./messages.js" */
import { button, element, setText } from "./dom.js";

const PLAY_STEPS = 100;
const PLAY_INTERVAL_MS = 400;

/** The slider of a finished run. Only one seek is in flight at a time, so a fast drag builds no backlog. */
export class ReplayControls {
  #send;
  #eventCount;
  #slider;
  #play = button("Play", () => (this.#timer ? this.pause() : this.#start()));
  #description = element("span", { className: "tg-muted tg-event", role: "status" });
  /** @type {number | null} */
  #pendingSeek = null;
  /** @type {number | undefined} */
  #timer;

  /**
   * @param {(request: RunRequest) => void} send
   * @param {number} eventCount
   */
  constructor(send, eventCount) {
    this.#send = send;
    this.#eventCount = eventCount;
    this.#slider = element("input", { type: "range", min: "0", max: String(eventCount), "aria-label": "Event" });
    this.#slider.valueAsNumber = eventCount;
    this.#slider.addEventListener("input", () => this.#seek());
    const earlier = button("‹", () => this.#moveBy(-1), { "aria-label": "Earlier event" });
    const later = button("›", () => this.#moveBy(1), { "aria-label": "Later event" });
    this.root = element(
      "div",
      { className: "tg-row tg-replay" },
      this.#play,
      earlier,
      later,
      this.#slider,
      this.#description,
    );
  }

  /** @param {ReplayPosition} position */
  show({ index, description }) {
    setText(
      this.#description,
      `Event ${index.toLocaleString()} of ${this.#eventCount.toLocaleString()}: ${description}`,
    );
    if (this.#pendingSeek === null) this.#slider.valueAsNumber = index;
    if (index !== this.#pendingSeek) return;
    this.#pendingSeek = null;
    if (this.#slider.valueAsNumber !== index) this.#seek();
  }

  pause() {
    clearInterval(this.#timer);
    this.#timer = undefined;
    setText(this.#play, "Play");
  }

  #start() {
    if (this.#slider.valueAsNumber === this.#eventCount) this.#moveBy(-this.#eventCount);
    const stride = Math.ceil(this.#eventCount / PLAY_STEPS);
    const advance = () => (this.#slider.valueAsNumber < this.#eventCount ? this.#moveBy(stride) : this.pause());
    this.#timer = setInterval(advance, PLAY_INTERVAL_MS);
    setText(this.#play, "Pause");
  }

  /** @param {number} events */
  #moveBy(events) {
    this.#slider.valueAsNumber += events;
    this.#seek();
  }

  #seek() {
    if (this.#pendingSeek !== null) return;
    this.#pendingSeek = this.#slider.valueAsNumber;
    this.#send({ do: "seek", to: this.#pendingSeek });
  }
}
