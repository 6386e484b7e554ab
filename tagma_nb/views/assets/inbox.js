export default {
  render({ model, el }) {
    const cards = new Cards((message) => model.send(message));
    const count = element("span", { className: "tg-muted" });
    const said = element("div", { role: "log" });
    const refresh = button("Refresh", () => model.send({ do: "refresh" }));
    const title = element("b", { className: "tg-title" }, "Inbox");
    const head = element("div", { className: "tg-head" }, title, count, element("span", { className: "tg-gap" }), refresh);
    el.append(element("div", { className: "tg tg-live", "data-lm-suppress-shortcuts": "true" }, head, cards.root, said));
    const show = () => {
      const frame = model.get("frame");
      setText(count, frame.count === 1 ? "1 gate is open" : `${frame.count || "No"} gates are open`);
      cards.show(frame.cards);
      setRendered(said, frame.said.map((html) => `<p>${html}</p>`).join(""));
    };
    model.on("change:frame", show);
    show();
    return () => model.off("change:frame", show);
  },
};
