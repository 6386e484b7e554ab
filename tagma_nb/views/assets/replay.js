/** The slider of an ended run. It asks for one position at a time, so a quick drag leaves no queue behind. */
class Replay {
  constructor(send, count) {
    Object.assign(this, { send, count, asked: null });
    this.slider = element("input", { type: "range", min: 0, max: count, "aria-label": "Event", oninput: () => this.ask() });
    this.slider.value = count;
    this.play = button("Play", () => (this.timer ? this.pause() : this.start()));
    this.event = element("span", { className: "tg-muted tg-event", role: "status" });
    const back = button("‹", () => this.move(-1), { "aria-label": "Earlier event" });
    const on = button("›", () => this.move(1), { "aria-label": "Later event" });
    this.root = element("div", { className: "tg-row tg-replay" }, this.play, back, on, this.slider, this.event);
  }

  move(by) {
    this.slider.value = +this.slider.value + by;
    this.ask();
  }

  ask() {
    if (this.asked !== null) return;
    this.asked = +this.slider.value;
    this.send({ do: "seek", to: this.asked });
  }

  show({ at, said }) {
    setText(this.event, `Event ${at.toLocaleString()} of ${this.count.toLocaleString()}: ${said}`);
    if (this.asked === null) this.slider.value = at;
    if (at !== this.asked) return;
    this.asked = null;
    if (+this.slider.value !== at) this.ask();
  }

  start() {
    if (+this.slider.value === this.count) this.move(-this.count);
    const stride = Math.ceil(this.count / 100);
    this.timer = setInterval(() => (+this.slider.value < this.count ? this.move(stride) : this.pause()), 400);
    setText(this.play, "Pause");
  }

  pause() {
    this.timer = clearInterval(this.timer);
    setText(this.play, "Play");
  }
}
