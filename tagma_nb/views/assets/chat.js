export default {
  render({ model, el }) {
    const [title, usage] = [element("b", { className: "tg-title" }), element("span", { className: "tg-muted" })];
    const turns = element("div", { role: "log" });
    const live = element("pre");
    const fault = element("div", { className: "tg-cause", "data-look": "failed", role: "alert" });
    const message = element("textarea", { rows: 2, className: "tg-gap", placeholder: "Your message", "aria-label": "Message" });
    const submit = () => message.value.trim() && model.send({ do: "send", text: message.value });
    const send = button("Send", submit, { className: "tg-yes" });
    const stop = button("Stop", () => model.send({ do: "stop" }));
    message.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    });
    const parts = [element("div", { className: "tg-head" }, title, usage), turns, live, fault];
    const controls = element("div", { className: "tg-row" }, message, send, stop);
    el.append(element("div", { className: "tg tg-live", "data-lm-suppress-shortcuts": "true" }, ...parts, controls));

    let answered = model.get("frame").turns.length;
    const show = () => {
      const frame = model.get("frame");
      const said = [...frame.turns, ...(frame.asked ? [["you", frame.asked]] : [])];
      setText(title, `Chat with ${frame.title}`);
      setText(usage, frame.usage);
      setRendered(turns, said.map(([who, html]) => `<div class="tg-turn tg-${who}"><div class="tg-label">${who}</div>${html}</div>`).join(""));
      setText(live, frame.live || "…");
      setRendered(fault, frame.fault ?? "");
      fault.hidden = !frame.fault;
      live.hidden = stop.hidden = !frame.asked;
      send.hidden = message.readOnly = Boolean(frame.asked);
      if (frame.turns.length > answered) message.value = ""; // After a failure it is kept, to send again.
      answered = frame.turns.length;
    };
    model.on("change:frame", show);
    show();
    return () => model.off("change:frame", show);
  },
};
