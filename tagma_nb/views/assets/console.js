/** @import { ConsoleNews, ConsoleRequest, PageFrame, PagePart } from "./console-messages.js" */
import { HostedModel } from "./console-host.js";
import { HtmlPart, StartPart, tickedIn, WidgetPart } from "./console-parts.js";
import { element, setHtml, setText, spacer, syncChildren, widgetRoot } from "./dom.js";

const TABS = ["Overview", "Inbox", "Runs", "Pipelines", "Evals", "Memories"];

/** The console's tabs and its current page, whatever carries its messages. */
export class ConsoleView {
  #send;
  #workdir = element("span", { className: "tg-muted" });
  #waiting = element("span", { className: "tg-count", hidden: true });
  #tabs = TABS.map((name) => {
    const href = name === "Overview" ? "/" : `/${name.toLowerCase()}`;
    return element("a", { href, "data-page": "" }, name, name === "Inbox" && this.#waiting);
  });
  #notice = element("div", { className: "tg-cause tg-text tg-notice", "data-look": "failed", role: "alert" });
  #page = element("div", { className: "tg-page" });
  /** @type {Map<string, HostedModel>} */
  #models = new Map();
  /** @type {Map<string, HtmlPart | WidgetPart | StartPart>} */
  #parts = new Map();
  #serial = 0;

  /**
   * @param {(request: ConsoleRequest) => void} send
   * @param {HTMLElement} [extra] It goes at the end of the tabs.
   */
  constructor(send, extra) {
    this.#send = send;
    const brand = element("b", { className: "tg-brand" }, "Tagma");
    const bar = element("nav", { "aria-label": "Console" }, brand, ...this.#tabs, spacer(), this.#workdir, extra);
    this.root = widgetRoot(bar, element("div", { className: "tg-sheet", role: "main" }, this.#notice, this.#page));
    this.root.classList.add("tg-console");
    this.root.addEventListener("click", (event) => this.#follow(event));
    this.#page.addEventListener("submit", (event) => {
      event.preventDefault();
      const action = event.submitter?.getAttribute("value");
      if (action && event.target instanceof HTMLFormElement) this.#act(action, event.target);
    });
    this.#page.addEventListener("input", ({ target }) => {
      const form = target instanceof Element ? target.closest("form") : null;
      if (form?.dataset.onInput) this.#act(form.dataset.onInput, form);
    });
  }

  /** @param {ConsoleNews} news */
  receive(news) {
    if (news.type === "page") this.#show(news);
    else if (news.type === "update") this.#models.get(news.id)?.update(news.state);
    else if (news.type === "custom") this.#models.get(news.id)?.emit("msg:custom", news.content);
    else {
      const { id } = news;
      this.#models.set(id, new HostedModel(news, (content) => this.#send({ do: "widget", id, content })));
    }
  }

  /** @param {string} text Why nothing on the page works any more. */
  disable(text) {
    this.close();
    setText(this.#notice, text);
    // Text stays within reach, so that what was not saved can be copied.
    for (const each of this.#page.querySelectorAll("button, select")) each.setAttribute("disabled", "");
  }

  close() {
    this.#closeParts([]);
  }

  /** @param {PageFrame} frame */
  #show({ serial, section, workdir, waiting, notice, parts }) {
    if (serial !== this.#serial) {
      this.#serial = serial;
      this.close();
      this.#page.replaceChildren();
      this.#page.parentElement?.scrollTo(0, 0);
    }
    for (const tab of this.#tabs)
      tab.setAttribute("aria-current", tab.getAttribute("href") === section ? "page" : "false");
    setText(this.#workdir, workdir);
    setText(this.#waiting, waiting.toLocaleString("en"));
    this.#waiting.hidden = !waiting;
    setHtml(this.#notice, notice);
    for (const root of this.#closeParts(parts)) root.remove();
    syncChildren(this.#page, this.#parts, parts, (part) => this.#create(part));
  }

  /**
   * Returns the elements of the parts that it closed.
   * @param {PagePart[]} kept
   */
  #closeParts(kept) {
    const closed = [...this.#parts].filter(([id]) => !kept.some((part) => part.id === id));
    for (const [id, part] of closed) {
      part.close();
      this.#parts.delete(id);
      this.#models.delete(id);
    }
    return closed.map(([, part]) => part.root);
  }

  /** @param {PagePart} part */
  #create({ id, css_class, form }) {
    const model = this.#models.get(id);
    /** @param {unknown} answer */
    const start = (answer) => this.#send({ do: "act", action: "start", fields: { answer } });
    const created = (model && new WidgetPart(model)) ?? (form ? new StartPart(form, start) : new HtmlPart());
    created.root.classList.add(...css_class.split(" ").filter(Boolean));
    return created;
  }

  /** @param {MouseEvent} event */
  #follow(event) {
    const address = event.target instanceof Element && event.target.closest("a[data-page]")?.getAttribute("href");
    const opensTab = (event.ctrlKey || event.metaKey || event.shiftKey) && this.root.matches(".tg-standalone > *");
    if (!address || opensTab) return;
    event.preventDefault();
    event.stopPropagation();
    this.#send({ do: "go", address });
  }

  /**
   * @param {string} action
   * @param {HTMLFormElement} form
   */
  #act(action, form) {
    const fields = { ...Object.fromEntries(new FormData(form)), picked: tickedIn(this.#page) };
    this.#send({ do: "act", action, fields });
  }
}
