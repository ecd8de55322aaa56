// Which value holds which unit, over time. A bar is [value, lane, start, end], in ticks.

const [ROW, TOP, NAMES] = [13, 16, 48]; // Pixels: a unit's row, and the margins for names of blocks and units.
const colourOf = (value) => `hsl(${(value * 137.5) % 360} 60% ${66 + (value % 3) * 7}%)`;

class Chart {
  // `units` are those of both sides. `on` has what to call: mark, open, say, drawn and scrolled.
  constructor(details, label, units, on) {
    const bars = new Map(details.allocations[label].units.map(([unit, , , stays]) => [unit, stays]));
    this.rows = units.map(([unit, name, onStack]) => ({ name, onStack, bars: bars.get(unit) ?? [] }));
    Object.assign(this, { details, on, cursor: null, height: TOP + ROW * units.length });
    this.ticks = details.blocks.reduce((total, block) => total + 2 * block.instructions.length, 0);
    this.plot = html("div", {
      class: "plot",
      tabindex: 0,
      role: "application",
      "aria-label": `Registers and slots of ${label}`,
      "aria-describedby": "keys",
      onscroll: () => this.scrolled(),
      onfocus: () => this.cursor || !this.plot.matches(":focus-visible") || this.move(0, 0),
      onkeydown: (event) => this.press(event),
      onclick: (event) => event.detail > 1 || on.mark(this.point(event)?.[0] ?? null, true),
      ondblclick: (event) => this.point(event) && on.open(this.cursor.bar, this.tickOf(event)),
    });
    const names = this.rows.map(({ name }, row) => svg("text", { y: TOP + row * ROW + 10 }, name));
    this.node = html(
      "figure",
      { class: "occupancy" },
      html("figcaption", {}, label),
      html("div", {}, svg("svg", { width: NAMES, height: this.height }, names), this.plot),
    );
  }

  draw() {
    const { height, plot } = this;
    this.scale = Math.max(Math.floor(plot.getBoundingClientRect().width) / this.ticks, 2);
    const width = this.ticks * this.scale;
    const frame = this.rows.map(({ onStack }, row) =>
      onStack ? svg("rect", { class: "stack", y: TOP + row * ROW, width, height: ROW }) : [],
    );
    let x = 0;
    for (const { name, instructions } of this.details.blocks) {
      const length = 2 * instructions.length * this.scale;
      frame.push(svg("path", { class: "grid", d: `M${x},0V${height}` }));
      if (length > 6 * name.length + 4) frame.push(svg("text", { x: x + 3, y: 11 }, name));
      x += length;
    }
    [this.bars, this.outline] = [svg("g", {}), svg("rect", { class: "cursor" })];
    setChildren(plot, svg("svg", { width, height }, frame, this.bars, this.outline));
    this.drawBars();
    if (this.cursor) this.setCursor(this.cursor.row, this.cursor.bar);
  }

  shape(row, [, , start, end]) {
    const width = Math.max((end - start) * this.scale - 1, 2);
    return { x: start * this.scale, y: TOP + row * ROW + 1, width, height: ROW - 2, rx: 2 };
  }

  describe(row, [value, lane]) {
    const variable = this.details.values[value][1];
    return `${lane}${variable ? ` (${variable})` : ""} in ${this.rows[row].name}`;
  }

  // A large function has tens of thousands of bars, so only those in sight are drawn.
  drawBars() {
    const [left, right] = [this.plot.scrollLeft, this.plot.scrollLeft + this.plot.clientWidth];
    const shapes = this.rows.map(({ bars }, row) =>
      bars.map((bar, index) => {
        const [[value, lane], shape] = [bar, this.shape(row, bar)];
        if (shape.x + shape.width < left || shape.x > right) return [];
        const keys = { "data-value": value, "data-row": row, "data-index": index };
        const [x, text] = [Math.max(shape.x, left) + 2, this.details.values[value][1] ?? lane];
        const fits = shape.x + shape.width - x > 6.5 * text.length;
        return [
          svg(
            "rect",
            { ...shape, ...keys, fill: colourOf(value) },
            svg("title", {}, this.describe(row, bar)),
          ),
          fits ? svg("text", { class: "label", x, y: shape.y + 9 }, text) : [],
        ];
      }),
    );
    setChildren(this.bars, shapes);
    this.on.drawn();
  }

  // A chart that only follows the other does not answer, which would undo a scroll that is still going on.
  scrolled() {
    this.drawBars();
    if (this.plot.scrollLeft !== this.followed) this.on.scrolled(this);
    this.followed = null;
  }

  follow(other) {
    if (other === this) return;
    this.plot.scrollLeft = other.plot.scrollLeft;
    this.followed = this.plot.scrollLeft;
  }

  bringIntoSight(tick) {
    const [{ plot }, x] = [this, tick * this.scale];
    if (x < plot.scrollLeft || x > plot.scrollLeft + plot.clientWidth)
      plot.scrollLeft = x - plot.clientWidth / 2;
  }

  tickOf = (event) => (event.clientX - this.plot.firstChild.getBoundingClientRect().left) / this.scale;

  // The bar under the pointer, to which the cursor moves.
  point({ target }) {
    const { row, index } = target.dataset;
    return row && this.setCursor(Number(row), this.rows[row].bars[index]);
  }

  setCursor(row, bar) {
    this.cursor = { row, bar };
    fill(this.outline, this.shape(row, bar), []);
    this.on.say(this.describe(row, bar));
    return bar;
  }

  // Along the cursor's row, or to the nearest bar of the next row that has any. At first, to the first in sight.
  move(across, down) {
    const inSight = this.plot.scrollLeft / this.scale;
    let row = (this.cursor?.row ?? 0) + (this.cursor ? down : 0);
    while (this.rows[row]?.bars.length === 0) row += this.cursor ? down : 1;
    if (!this.rows[row]) return;
    const [{ bars }, tick] = [this.rows[row], Math.max(this.cursor?.bar[2] ?? 0, inSight)];
    const distance = ([, , start, end]) => Math.max(start - tick, tick - end + 0.5, 0);
    const bar =
      this.cursor && !down
        ? (bars[bars.indexOf(this.cursor.bar) + across] ?? this.cursor.bar)
        : bars.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    this.setCursor(row, bar);
    this.outline.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  press(event) {
    const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (arrow) this.move(...arrow);
    else if (event.key === " " && this.cursor) this.on.mark(this.cursor.bar[0], true);
    else if (event.key === "Enter" && this.cursor) this.on.open(this.cursor.bar, this.cursor.bar[2]);
    else return;
    event.preventDefault();
  }
}
