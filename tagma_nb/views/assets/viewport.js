const MAX_HEIGHT = 460;
/** A graph up to this tall keeps labels that can be read, and the page scrolls instead. */
const MAX_UNSHRUNK_HEIGHT = 1600;
const MIN_SHRUNK_SCALE = 0.9;
const MAX_FIT_SCALE = 1.25;
const MAX_SCALE = 4;
const MIN_READABLE_SCALE = 0.6;
const MIN_HEIGHT_IF_UNREADABLE = 240;
const REVEAL_SCALE = 0.9;
const DRAG_THRESHOLD = 4;

/** @typedef {{ x: number, y: number }} Point */

/** Pans and zooms an SVG inside its container, by setting its `viewBox`. */
export class Viewport {
  #container;
  #svg;
  #bounds;
  #centre = { x: 0, y: 0 };
  #scale = 1;
  #fitScale = 1;
  #height = 0;
  #isFitted = true;
  /** @type {{ start: Point, startCentre: Point, hasMoved: boolean } | null} */
  #drag = null;
  #resizeObserver = new ResizeObserver(() => {
    if (this.#isFitted) requestAnimationFrame(() => this.fit());
  });

  /**
   * @param {HTMLElement} container
   * @param {SVGSVGElement} svg
   */
  constructor(container, svg) {
    this.#container = container;
    this.#svg = svg;
    const { x, y, width, height } = svg.viewBox.baseVal;
    this.#bounds = { x, y, width, height };
    this.#resizeObserver.observe(container);
    container.addEventListener("pointerdown", ({ clientX, clientY }) => {
      this.#drag = { start: { x: clientX, y: clientY }, startCentre: this.#centre, hasMoved: false };
    });
    container.addEventListener("pointermove", (event) => this.#onPointerMove(event));
    container.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.fit();
  }

  /** Whether the last press panned the graph. Its click then selects nothing. */
  get wasDragged() {
    return Boolean(this.#drag?.hasMoved);
  }

  fit() {
    const availableWidth = this.#container.clientWidth;
    if (!availableWidth) return;
    const { x, y, width, height } = this.#bounds;
    const scaleForHeight = Math.max(MAX_HEIGHT / height, height <= MAX_UNSHRUNK_HEIGHT ? MIN_SHRUNK_SCALE : 0);
    const scale = Math.min(availableWidth / width, scaleForHeight, MAX_FIT_SCALE);
    this.#height = Math.max(height * scale, scale < MIN_READABLE_SCALE ? MIN_HEIGHT_IF_UNREADABLE : 0);
    this.#container.style.height = `${this.#height}px`;
    this.#fitScale = scale;
    this.#moveTo(x + width / 2, y + height / 2, scale);
    this.#isFitted = true;
  }

  /**
   * @param {number} factor
   * @param {Point} anchor The point of the SVG that stays still.
   */
  zoom(factor, anchor = this.#centre) {
    const scale = Math.min(Math.max(this.#scale * factor, this.#fitScale / 2), MAX_SCALE);
    const ratio = this.#scale / scale;
    const { x, y } = this.#centre;
    this.#moveTo(anchor.x + (x - anchor.x) * ratio, anchor.y + (y - anchor.y) * ratio, scale);
  }

  /**
   * Centres a node, unless it is already visible and large enough to read.
   * @param {Element} node
   */
  reveal(node) {
    const box = node.getBoundingClientRect();
    const { left, right, top, bottom } = this.#container.getBoundingClientRect();
    const isVisible = box.left >= left && box.right <= right && box.top >= top && box.bottom <= bottom;
    if (isVisible && this.#scale >= MIN_READABLE_SCALE) return;
    const { x, y } = this.#toSvgPoint(box.left + box.width / 2, box.top + box.height / 2);
    this.#moveTo(x, y, Math.max(this.#scale, REVEAL_SCALE));
  }

  close() {
    this.#resizeObserver.disconnect();
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} scale
   */
  #moveTo(x, y, scale) {
    this.#centre = { x, y };
    this.#scale = scale;
    this.#isFitted = false;
    const width = this.#container.clientWidth / scale;
    const height = this.#height / scale;
    this.#svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  }

  /**
   * @param {number} clientX
   * @param {number} clientY
   */
  #toSvgPoint(clientX, clientY) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.#svg.getScreenCTM()?.inverse());
  }

  /** @param {PointerEvent} event */
  #onPointerMove(event) {
    if (!this.#drag || !event.buttons) return;
    const { start, startCentre } = this.#drag;
    const dx = event.clientX - start.x;
    const dy = event.clientY - start.y;
    this.#drag.hasMoved ||= Math.hypot(dx, dy) > DRAG_THRESHOLD;
    if (this.#drag.hasMoved)
      this.#moveTo(startCentre.x - dx / this.#scale, startCentre.y - dy / this.#scale, this.#scale);
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    // Without a modifier, the wheel scrolls the notebook.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoom(Math.exp(-event.deltaY / 300), this.#toSvgPoint(event.clientX, event.clientY));
  }
}
