// Two allocations of one function, instruction by instruction. A long listing is folded around its largest
// differences. A *difference* is a place between two instructions, or on an edge, where the two pay unequally.

const [SHORT_LISTING, CONTEXT, LONGEST_UNFOLDING] = [100, 2, 400]; // In rows.
const costOf = (charges) => sum(charges.map((each) => each.cost));

class Listing {
  // `pair` has the two allocations. `changed` is called whenever other rows are shown or picked.
  constructor(details, pair, changed) {
    Object.assign(this, { details, pair, changed, rows: [], picked: null, byPlace: new Map(), headings: [] });
    this.collectRows();
    this.differences = this.rows.filter((row) => row.difference);
    this.body = html("tbody", {});
    const kind = details.lines.length ? "listing has-source" : "listing";
    this.node = html(
      "table",
      { class: kind },
      html(
        "colgroup",
        {},
        [0, 1, 2].map(() => html("col", {})),
      ),
      this.body,
    );
    this.fold();
  }

  // A row has the values that each side names in it, and its time on the chart: two ticks to an instruction.
  collectRows() {
    const { blocks } = this.details;
    const charges = this.pair.map((each) => Map.groupBy(each.charges, ({ place }) => String(place)));
    const inBlock = this.pair.map((each) => Map.groupBy(each.charges, ({ place }) => place[0]));
    let [tick, heading] = [0, null];
    const add = (kind, line, words, cell) => {
      const row = {
        kind,
        line,
        tick,
        cell,
        index: this.rows.length,
        values: words.map((side) => side.map(([v]) => v)),
      };
      row.heading = heading = kind === "block" ? row : heading;
      this.rows.push(row);
      return row;
    };
    const addCharges = (...place) => {
      const sides = charges.map((each) => each.get(String(place)) ?? []);
      if (!sides.flat().length) return;
      const { line } = sides.flat().reduce((most, each) => (each.cost > most.cost ? each : most));
      const words = sides.map((side) => side.flatMap((each) => each.words));
      const row = add("edits", line, words, (side) => sides[side].map((each) => this.charge(each)));
      row.difference = costOf(sides[0]) - costOf(sides[1]);
      this.byPlace.set(String(place), row);
    };
    blocks.forEach((block, number) => {
      const total = (side) => costOf(inBlock[side].get(number) ?? []);
      const title = () => [
        this.target(block.name, block.parameters),
        `  freq ${price(BigInt(block.frequency))}`,
      ];
      const cell = (side) => this.entry(title(), total(side) ? price(total(side)) : "");
      this.headings.push(add("block", null, [block.parameters, block.parameters], cell));
      addCharges(number, null, null);
      block.instructions.forEach((instruction, index) => {
        addCharges(number, index, null);
        tick += 1;
        const words = instruction[1].flatMap(([, each]) => each);
        add("instruction", instruction[3], [words, words], (side) =>
          this.entry(this.instruction(instruction, this.pair[side].locations[number][index])),
        );
        tick += 1;
      });
      block.edges.forEach(([target, words], index) => {
        add("edge", null, [words, words], () => this.entry(["→ ", this.target(blocks[target].name, words)]));
        addCharges(number, null, index);
      });
    });
  }

  word([value, text], withVariable = false) {
    if (value === null) return text;
    const variable = this.details.values[value][1];
    const shown = withVariable && variable ? `${text} (${variable})` : text;
    return html("span", { "data-value": value, title: variable }, shown);
  }

  words = (words, withVariables) => joined(words.map((each) => this.word(each, withVariables)));
  target = (name, words) => (words.length ? [name, "(", this.words(words, true), ")"] : name);
  entry = (text, note = "", attributes = {}) =>
    html("div", attributes, html("span", {}, text), html("b", {}, note));

  charge({ text, words, what, cost }) {
    const named = words.length ? [text, ": ", this.words(words, true)] : text;
    return this.entry(named, price(cost), { class: "charge", "data-what": what });
  }

  instruction([opcode, operands, attributes], locations) {
    const spelt = operands.map(([isDef, words], index) => {
      const lanes = this.words(words, isDef);
      return [isDef, [words.length === 1 ? lanes : ["{", lanes, "}"], `@${locations[index]}`]];
    });
    const [defs, uses] = [1, 0].map((kind) =>
      spelt.filter(([isDef]) => isDef === kind).map(([, word]) => word),
    );
    return [defs.length ? [joined(defs), " = "] : [], `${opcode} `, joined([...uses, ...attributes])];
  }

  whereNode(line) {
    const { place = "", text = null } = this.details.lines[line] ?? {};
    const title = [place, text].filter(Boolean).join("\n");
    return html("td", { class: "where", title }, html("bdi", {}, withoutFolders(place)));
  }

  rowNode(row) {
    const attributes = { class: row.difference ? `${row.kind} differs` : row.kind, tabindex: -1 };
    return html(
      "tr",
      attributes,
      this.whereNode(row.line),
      [0, 1].map((side) => html("td", {}, row.cell(side))),
    );
  }

  sourceNode(line) {
    const { place, caller, text } = this.details.lines[line];
    const note = caller ? html("span", { class: "note" }, `  inlined at ${caller}`) : [];
    return html(
      "tr",
      { class: "source" },
      this.whereNode(line),
      html("td", { colspan: 2 }, text ?? place, note),
    );
  }

  foldNode(rows) {
    const onclick = () => {
      for (const row of rows.slice(0, LONGEST_UNFOLDING)) row.shown = true;
      this.draw();
      rows[0].node.focus({ preventScroll: true });
    };
    const count = rows.filter((row) => row.difference).length;
    const text = `${counted(rows.length, "more line")}${count ? `, with ${counted(count, "difference")}` : ""}`;
    return html(
      "tr",
      { class: "fold" },
      html("td", { colspan: 3 }, html("button", { class: "plain", onclick }, text)),
    );
  }

  draw() {
    const nodes = [];
    let [hidden, lastLine] = [[], null];
    for (const row of this.rows) {
      if (!row.shown) {
        hidden.push(row);
        continue;
      }
      if (hidden.length) nodes.push(this.foldNode(hidden));
      if (hidden.length || row.kind === "block") [hidden, lastLine] = [[], null];
      const line = row === this.picked ? (this.pickedLine ?? row.line) : row.difference ? row.line : null;
      if (line !== null && (line !== lastLine || row === this.picked))
        nodes.push(this.sourceNode((lastLine = line)));
      nodes.push((row.node ??= this.rowNode(row)));
    }
    setChildren(this.body, nodes, hidden.length ? this.foldNode(hidden) : []);
    this.changed();
  }

  // Returns how many rows were hidden until now.
  reveal(row) {
    const around = this.rows.slice(Math.max(row.index - CONTEXT, 0), row.index + CONTEXT + 1);
    const fresh = new Set([row.heading, ...around].filter((each) => !each.shown));
    for (const each of fresh) each.shown = true;
    return fresh.size;
  }

  fold() {
    for (const row of this.rows) row.shown = this.rows.length <= SHORT_LISTING;
    let room = SHORT_LISTING;
    for (const row of this.differences.toSorted((a, b) => ascending(size(b.difference), size(a.difference))))
      if (room > 0) room -= this.reveal(row) + 2;
  }

  showAll(all) {
    if (all) for (const row of this.rows) row.shown = true;
    else this.fold();
    this.draw();
  }

  goTo(row, line = null) {
    this.picked?.node.classList.remove("picked");
    [this.picked, this.pickedLine] = [row, line];
    this.reveal(row);
    this.draw();
    row.node.classList.add("picked");
    row.node.focus({ preventScroll: true });
    row.node.scrollIntoView({ block: "center" });
  }

  // To the next difference, or with a step of -1 the previous. The ends are joined.
  step(step) {
    const from = this.picked?.index ?? (step > 0 ? -1 : Infinity);
    const ordered = step > 0 ? this.differences : this.differences.toReversed();
    if (ordered.length) this.goTo(ordered.find((row) => (row.index - from) * step > 0) ?? ordered[0]);
  }

  // To the row that names a bar's value, within the bar if there is one, and nearest to `tick`.
  goToBar(side, [value, , start, end], tick) {
    const naming = this.rows.filter((row) => row.values[side].includes(value));
    const within = naming.filter((row) => start <= row.tick && row.tick <= end);
    const distance = (row) => Math.abs(row.tick - tick);
    const [nearest] = (within.length ? within : naming).sort((a, b) => distance(a) - distance(b));
    if (nearest) this.goTo(nearest);
  }
}
