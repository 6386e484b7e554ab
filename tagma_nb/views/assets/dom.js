/** @import { Html, Look } from "./messages.js" */

/** @typedef {Node | string | false | null | undefined} Child Falsy children are skipped. */

/**
 * DOM properties, and attributes with a hyphen in their name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @typedef {Partial<HTMLElementTagNameMap[Tag]> & Record<`${string}-${string}`, string>} Properties
 */

/** @type {WeakMap<Element, Html>} */
const lastHtml = new WeakMap();

/**
 * Creates an element. String children become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties<Tag>} [properties]
 * @param {Child[]} children
 */
export function element(tag, properties, ...children) {
  const created = document.createElement(tag);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key.includes("-") || key === "role") created.setAttribute(key, String(value));
    else Object.assign(created, { [key]: value });
  }
  created.append(...withoutFalsy(children));
  return created;
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => void} onclick
 * @param {Properties<"button">} [properties]
 */
export function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

/**
 * @param {Look} look
 * @param {string} text
 */
export function badge(look, text) {
  return element("span", { className: "tg-badge", "data-look": look }, text);
}

/**
 * @param {string} label
 * @param {Node} content
 */
export function labelled(label, content) {
  return element("div", { className: "tg-fact" }, element("div", { className: "tg-label" }, label), content);
}

export function spacer() {
  return element("span", { className: "tg-gap" });
}

/** @param {Child[]} cells */
export function tableRow(...cells) {
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

/**
 * The outer element of a widget. Keys that are pressed inside it never reach the notebook's shortcuts.
 * @param {Child[]} children
 */
export function widgetRoot(...children) {
  const root = element("div", { className: "tg tg-live", "data-lm-suppress-shortcuts": "true" }, ...children);
  // On a click or a change of focus, JupyterLab would move the focus to the cell, unless it is in a text field.
  for (const type of ["keydown", "mousedown", "focusin"])
    root.addEventListener(type, (event) => event.stopPropagation());
  return root;
}

/**
 * Scrolls a part of a widget into view, unless the reader is looking at something else.
 * @param {Element} part
 */
export function bringIntoView(part) {
  const box = part.closest(".tg-live")?.getBoundingClientRect();
  if (box && box.bottom > 0 && box.top < window.innerHeight) part.scrollIntoView({ block: "nearest" });
}

/**
 * Skips a write that changes nothing, which would lose the text selection and the scroll position.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Like `setText`. It compares with the last string written, because the browser normalises `innerHTML`.
 * @param {Element} target
 * @param {Html} html
 */
export function setHtml(target, html) {
  if (lastHtml.get(target) === html) return;
  lastHtml.set(target, html);
  target.innerHTML = html;
}

/**
 * Replaces the children. If one had the focus, it moves to the new control with the same `data-key`.
 * @param {Element} target
 * @param {Child[]} children
 */
export function setChildren(target, children) {
  const key = target.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  target.replaceChildren(...withoutFalsy(children));
  const replacement = key && target.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (replacement instanceof HTMLElement) replacement.focus({ preventScroll: true });
}

/**
 * Keeps one part in `container` for each record, by id: it removes, inserts and updates, and never re-creates.
 * @template {{ id: string }} Data
 * @template {{ root: Element, show(record: Data): void }} Part
 * @param {Element} container
 * @param {Map<string, Part>} parts
 * @param {Data[]} records
 * @param {(record: Data) => Part} create
 */
export function syncChildren(container, parts, records, create) {
  const ids = new Set(records.map((record) => record.id));
  for (const [id, part] of parts) {
    if (ids.has(id)) continue;
    part.root.remove();
    parts.delete(id);
  }
  let next = container.firstElementChild;
  for (const record of records) {
    const part = parts.get(record.id) ?? create(record);
    if (parts.has(record.id)) next = part.root.nextElementSibling;
    else container.insertBefore(part.root, next);
    parts.set(record.id, part);
    part.show(record);
  }
}

/**
 * The index of the task that an event in the graph or the timeline happened on, if any.
 * @param {Event} event
 */
export function taskIndexAt({ target }) {
  const group = target instanceof Element && target.closest("[data-task]");
  return group ? Number(group.getAttribute("data-task")) : null;
}

/** @param {Child[]} children */
function withoutFalsy(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}
