// The console as a page of its own: its WebSocket, its address bar and its theme.

/** @import { ConsoleNews, ConsoleRequest, PageFrame } from "./console-messages.js" */
import { ConsoleView } from "./console.js";
import { button } from "./dom.js";

const socket = new WebSocket(`ws://${location.host}/socket`);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const themeButton = button("◐", switchTheme, { "aria-label": "Switch theme", title: "Switch theme" });
const view = new ConsoleView(send, themeButton);
let serial = 0;

/** @param {ConsoleRequest} request */
function send(request) {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(request));
}

function here() {
  return location.pathname + location.search;
}

/** @param {PageFrame} frame */
function showAddress(frame) {
  document.title = `${frame.waiting ? `(${frame.waiting}) ` : ""}${frame.title} · Tagma`;
  if (frame.address !== here())
    history[frame.serial === serial ? "replaceState" : "pushState"](null, "", frame.address);
  serial = frame.serial;
}

function isDark() {
  return (localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light")) === "dark";
}

function switchTheme() {
  localStorage.setItem("theme", isDark() ? "light" : "dark");
  showTheme();
}

/** The widgets' styles go by JupyterLab's attribute. */
function showTheme() {
  document.body.dataset.jpThemeLight = String(!isDark());
}

// The token is in a cookie by now. Out of the address, it is not copied along with a link.
const url = new URL(location.href);
url.searchParams.delete("token");
history.replaceState(null, "", url);

showTheme();
prefersDark.addEventListener("change", showTheme);
document.body.append(view.root);
for (const [target, event] of /** @type {const} */ ([
  [socket, "open"],
  [window, "popstate"],
]))
  target.addEventListener(event, () => send({ do: "go", address: here() }));
socket.addEventListener("message", ({ data }) => {
  /** @type {ConsoleNews} */
  const news = JSON.parse(data);
  if (news.type === "page") showAddress(news);
  view.receive(news);
});
socket.addEventListener("close", () =>
  view.disable("The console cannot be reached. Reload the page; or, if it was started again, open its new link."),
);
