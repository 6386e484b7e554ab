/** A card for each open gate. A card is made once, so what is being typed in it survives updates. */
class Cards {
  constructor(send) {
    this.send = send;
    this.cards = new Map();
    this.root = element("div", { "aria-live": "polite" });
  }

  show(requests) {
    const open = new Set(requests.map((request) => request.id));
    for (const [id, card] of this.cards) {
      if (!open.has(id)) {
        card.remove();
        this.cards.delete(id);
      }
    }
    for (const request of requests) {
      if (!this.cards.has(request.id)) this.cards.set(request.id, this.root.appendChild(this.make(request)));
      const card = this.cards.get(request.id);
      setRendered(card.querySelector(".tg-fault"), request.fault);
      if (request.fault) card.querySelectorAll("button").forEach((each) => (each.disabled = false));
    }
  }

  make({ id, run, task, kind, message, detail, values, form }) {
    const isQuestion = kind === "question";
    const fields = form.map((field) => [field, control(field)]);
    const words = isQuestion && !form.length && element("textarea", { rows: 2 });
    const comment = element("input", { className: "tg-comment", placeholder: "Comment (optional)", "aria-label": "Comment" });
    const decide = (outcome) => (event) => {
      // The second click of a double click would otherwise land on the card that took this one's place.
      if (event.detail > 1) return;
      card.querySelectorAll("button").forEach((each) => (each.disabled = true));
      const answer = words ? words.value : Object.fromEntries(fields.map(([field, input]) => [field.name, input.value]));
      this.send({ do: "decide", id, outcome, comment: comment.value.trim(), answer });
    };
    const card = element(
      "section",
      { className: "tg-card", "data-look": "gate", "aria-label": `${isQuestion ? "Question" : "Approval"} for ${task}` },
      badge("gate", `◆ ${task} ${isQuestion ? "has a question" : "needs your approval"}`),
      run && element("code", { className: "tg-muted" }, run),
      element("div", { className: "tg-question tg-text" }, kind === "lap" ? message.replaceAll("`", "") : message),
      ...Object.entries(values).map(([name, text]) =>
        element("div", { className: "tg-value" }, element("code", {}, name), element("pre", { tabIndex: 0 }, text || "(empty)")),
      ),
      detail && fact("About to run", element("pre", { tabIndex: 0 }, detail)),
      ...fields.map(([{ name, description }, input]) =>
        element("label", {}, element("b", {}, name), description && element("span", { className: "tg-muted" }, ` ${description}`), input),
      ),
      words && element("label", {}, element("b", {}, "Your answer"), words),
      element("div", { className: "tg-fault", role: "alert" }),
      element(
        "div",
        { className: "tg-row" },
        comment,
        button(isQuestion ? "Submit" : "Approve", decide("approved"), { className: "tg-yes" }),
        button("Reject", decide("rejected"), { className: "tg-no" }),
      ),
    );
    return card;
  }
}

function control({ type, enum: listed, schema, default: given }) {
  const choices = listed ?? (type === "boolean" ? ["yes", "no"] : null);
  if (choices) {
    const select = element("select", {}, ...["", ...choices].map((choice) => new Option(choice || "Choose…", choice)));
    select.value = typeof given === "boolean" ? choices[+!given] : (given ?? "");
    return select;
  }
  if (type === "json" || (!type && schema && schema.type !== "string")) {
    return element("textarea", { rows: 3, placeholder: "JSON", value: given == null ? "" : JSON.stringify(given) });
  }
  return element("input", { inputMode: type === "number" ? "decimal" : "text", placeholder: type ?? "", value: given ?? "" });
}
