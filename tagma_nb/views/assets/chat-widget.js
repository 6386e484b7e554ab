/** @import { ChatModel, ChatTurn, Widget } from "./messages.js" */
import { GateList } from "./cards.js";
import { button, element, setHtml, setText, widgetRoot } from "./dom.js";
import { watchFrame } from "./frame.js";
import { watchKernel } from "./kernel.js";

/** @type {Widget<ChatModel>} */
export default {
  render({ model, el }) {
    const title = element("b", { className: "tg-title" });
    const usage = element("span", { className: "tg-muted" });
    const transcript = element("div", { role: "log" });
    const partialAnswer = element("pre");
    const error = element("div", { className: "tg-cause", "data-look": "failed", role: "alert" });
    const input = element("textarea", {
      rows: 2,
      className: "tg-gap",
      placeholder: "Your message",
      "aria-label": "Message",
    });
    const submit = () => {
      if (input.value.trim()) model.send({ do: "send", text: input.value });
    };
    const send = button("Send", submit, { className: "tg-yes" });
    const stop = button("Stop", () => model.send({ do: "stop" }));
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    });
    const head = element("div", { className: "tg-head" }, title, usage);
    const controls = element("div", { className: "tg-row" }, input, send, stop);
    const gates = new GateList((decision) => model.send(decision));
    const root = widgetRoot(head, transcript, partialAnswer, gates.root, error, controls);
    el.append(root);
    const stopWatching = watchKernel(
      model,
      root,
      "The chat is stored. To go on, write <code>open_run(ID)[TASK].chat()</code>.",
      () => {
        partialAnswer.hidden = controls.hidden = true;
      },
    );

    let turnCount = model.get("frame").turns.length;
    const stopShowing = watchFrame(model, (frame) => {
      const turns = frame.pending ? [...frame.turns, { speaker: "you", html: frame.pending }] : frame.turns;
      setText(title, `Chat with ${frame.title}`);
      setText(usage, frame.usage);
      setHtml(transcript, turns.map(turnHtml).join(""));
      setText(partialAnswer, frame.partial_answer || "…");
      gates.show(frame.gates);
      setHtml(error, frame.error ?? "");
      error.hidden = !frame.error;
      partialAnswer.hidden = stop.hidden = !frame.pending;
      send.hidden = input.readOnly = Boolean(frame.pending);
      // Only an answer clears the input, so that a failed message can be sent again.
      if (frame.turns.length > turnCount) input.value = "";
      turnCount = frame.turns.length;
    });
    return () => {
      stopWatching();
      stopShowing();
    };
  },
};

/** @param {ChatTurn} turn */
function turnHtml({ speaker, html }) {
  return `<div class="tg-turn tg-${speaker}"><div class="tg-label">${speaker}</div>${html}</div>`;
}
