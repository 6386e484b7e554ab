/** @import { WidgetOpening } from "./console-messages.js" */
/** @import { Widget } from "./messages.js" */
import { element } from "./dom.js";

/** @type {Map<string, Promise<Widget<HostedModel>>>} */
const loaded = new Map();
/** @type {Set<string>} */
const styled = new Set();

/** What anywidget's model is to a widget in a notebook. The other end is ../../console/hosting.py. */
export class HostedModel {
  #opening;
  /** @type {Map<string, Set<(message?: unknown) => void>>} */
  #listeners = new Map();

  /**
   * @param {WidgetOpening} opening
   * @param {(content: unknown) => void} send
   */
  constructor(opening, send) {
    this.#opening = opening;
    this.send = send;
  }

  /** @param {string} name */
  get(name) {
    return this.#opening.state[name];
  }

  /**
   * @param {string} event
   * @param {(message?: unknown) => void} listener
   */
  on(event, listener) {
    this.#listeners.set(event, (this.#listeners.get(event) ?? new Set()).add(listener));
  }

  /**
   * @param {string} event
   * @param {(message?: unknown) => void} listener
   */
  off(event, listener) {
    this.#listeners.get(event)?.delete(listener);
  }

  /** @param {Record<string, unknown>} state */
  update(state) {
    Object.assign(this.#opening.state, state);
    for (const name of Object.keys(state)) this.emit(`change:${name}`);
  }

  /**
   * @param {string} event
   * @param {unknown} [message]
   */
  emit(event, message) {
    for (const listener of [...(this.#listeners.get(event) ?? [])]) listener(message);
  }

  /**
   * Runs the widget's own code in `el`. Returns its cleanup function.
   * @param {HTMLElement} el
   */
  async render(el) {
    const { esm, css } = this.#opening;
    if (!styled.has(css)) document.head.append(element("style", {}, css));
    styled.add(css);
    const widget = loaded.get(esm) ?? load(esm);
    loaded.set(esm, widget);
    return (await widget).render({ model: this, el });
  }
}

/** @param {string} esm */
async function load(esm) {
  const url = URL.createObjectURL(new Blob([esm], { type: "text/javascript" }));
  try {
    return await (await import(url)).default();
  } finally {
    URL.revokeObjectURL(url);
  }
}
