// The view's scripts are joined into one module, in the order that widget.py lists them.

/** An element. Children that are strings become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") made.setAttribute(key, value);
    else made[key] = value;
  }
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

function badge(look, text) {
  return element("span", { className: "tg-badge", "data-look": look }, text);
}

function fact(label, content) {
  return element("div", { className: "tg-fact" }, element("div", { className: "tg-label" }, label), content);
}

/** Touching the page only for a real change keeps selections and scroll positions. */
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** For HTML that the kernel has rendered and escaped. */
function setRendered(target, html) {
  if (target.rendered !== html) target.innerHTML = target.rendered = html;
}

/** Replace an element's children, and give the keyboard back to the control that stands where the old one did. */
function refill(target, children) {
  const focused = target.contains(document.activeElement) && document.activeElement.dataset.key;
  target.replaceChildren(...children.filter(Boolean));
  if (focused) target.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}
