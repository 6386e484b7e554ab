export default {
  render({ model, el }) {
    const [title, status] = [element("b", { className: "tg-title" }), badge("running", "")];
    const stop = button("Stop", () => model.send({ do: "stop" }));
    const log = element("div", { role: "log" });
    const head = element("div", { className: "tg-head" }, title, status, element("span", { className: "tg-gap" }), stop);
    el.append(element("div", { className: "tg tg-live" }, head, log));
    const show = () => {
      const { name, lines, stopped } = model.get("frame");
      setText(title, name);
      setText(status, stopped ? "■ stopped" : "● serving");
      status.dataset.look = stopped ? "aborted" : "running";
      stop.hidden = stopped;
      setRendered(log, lines.map((html) => `<div class="tg-text">${html}</div>`).join(""));
    };
    model.on("change:frame", show);
    show();
    return () => model.off("change:frame", show);
  },
};
