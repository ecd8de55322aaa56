// The view of one function. Its bar of controls is made once, so they keep the focus when a side changes.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (each) => each.charCodeAt(0));
  const details = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).json();
  for (const { charges } of Object.values(details.allocations))
    for (const each of charges) each.cost = BigInt(each.cost);
  return details;
}

class FunctionView {
  constructor(entry, details) {
    Object.assign(this, { entry, details, marked: null, charts: [] });
    const names = Object.keys(details.allocations);
    const byCost = names.toSorted((a, b) => ascending(entry.cells[b].cost ?? 0n, entry.cells[a].cost ?? 0n));
    const left = names.includes(chosen("left")) ? chosen("left") : byCost[0];
    const rival = details.allocations[left].best ?? byCost.findLast((each) => each !== left) ?? left;
    this.sides = [left, names.includes(chosen("right")) ? chosen("right") : rival];
    this.costs = this.sides.map(() => html("span", {}));
    const side = (label, index) => {
      const onchange = ({ target }) => {
        this.sides[index] = target.value;
        choose({ cause: null });
        this.draw();
      };
      const menu = html(
        "select",
        { onchange, "aria-label": index ? "Right side" : "Left side" },
        names.map((each) => option(each)),
      );
      menu.value = label;
      return html("div", {}, menu, this.costs[index]);
    };
    this.all = html("input", {
      type: "checkbox",
      id: "unfold",
      onchange: () => this.listing.showAll(this.all.checked),
    });
    this.count = html("span", { id: "count", role: "status" });
    this.markText = html("span", { id: "marked" });
    this.clear = html(
      "button",
      { id: "clear", title: "Escape", onclick: () => this.mark(null) },
      "Clear mark",
    );
    this.body = html("div", {
      onclick: ({ target }) =>
        target.matches("span[data-value]") && this.mark(Number(target.dataset.value), true),
    });
    this.node = html(
      "div",
      {},
      html(
        "div",
        { id: "sides" },
        html(
          "p",
          { class: "controls" },
          html(
            "button",
            { id: "previous", title: "p", onclick: (event) => this.step(-1, event) },
            "↑ Previous",
          ),
          html("button", { id: "next", title: "n", onclick: (event) => this.step(1, event) }, "↓ Next"),
          this.count,
          html("label", {}, this.all, "All lines"),
          this.markText,
          this.clear,
        ),
        html("div", { class: "pair" }, this.sides.map(side)),
      ),
      this.body,
    );
    this.resizing = new ResizeObserver(
      () => this.width === this.node.clientWidth || requestAnimationFrame(() => this.drawCharts()),
    );
    this.resizing.observe(this.node);
  }

  draw() {
    const { details, entry, sides } = this;
    choose({ left: sides[0], right: sides[1] });
    document.title = `${entry.name}: ${sides.join(" and ")} · ${TITLE}`;
    sides.forEach((label, index) => (this.costs[index].textContent = entry.cells[label].text));
    const pair = sides.map((label) => details.allocations[label]);
    const units = [...new Map(pair.flatMap((each) => each.units.map((unit) => [unit[0], unit]))).values()];
    units.sort(([first], [second]) => first - second);
    const said = html("p", { id: "said", role: "status" });
    this.listing = new Listing(details, pair, () => this.refresh());
    this.charts = sides.map(
      (label, side) =>
        new Chart(details, label, units, {
          mark: (value, toggle) => this.mark(value, toggle),
          open: (bar, tick) => (this.mark(bar[0]), this.listing.goToBar(side, bar, tick)),
          say: (text) => (said.textContent = text),
          drawn: () => this.refresh(),
          scrolled: (chart) => this.charts.forEach((each) => each.follow(chart)),
        }),
    );
    setChildren(
      this.body,
      html(
        "div",
        { class: "panels" },
        causesPanel(sides[0], entry.cells[sides[0]]),
        lossesPanel(details, pair[0], this.listing, (loss) => this.goToLoss(loss)),
        differencePanels(details, sides, pair, this.listing),
      ),
      html("h2", {}, "Registers and slots"),
      html(
        "div",
        { class: "pair" },
        this.charts.map((each) => each.node),
      ),
      said,
      html(
        "p",
        { class: "note", id: "keys" },
        "Click a bar or a value to mark it, and double-click a bar to go to its code. In a chart, the arrow keys move, ",
        "Space marks and Enter goes to the code. Escape clears the mark, and n and p step through the differences.",
      ),
      this.listing.node,
    );
    this.listing.showAll(this.all.checked);
    this.drawCharts();
  }

  drawCharts() {
    this.width = this.node.clientWidth;
    for (const chart of this.charts) chart.draw();
  }

  goToLoss(loss) {
    this.mark(loss.words[0]?.[0] ?? null);
    this.listing.goTo(this.listing.byPlace.get(String(loss.place)), loss.line);
  }

  goToCause(cause) {
    const loss = this.details.allocations[this.sides[0]].losses?.find((each) => each.cause === cause);
    if (loss) this.goToLoss(loss);
  }

  // A button keeps the focus, so that it can be pressed again.
  step(step, event) {
    this.listing.step(step);
    event?.target.focus({ preventScroll: true });
  }

  mark(value, toggle = false) {
    this.marked = toggle && value === this.marked ? null : value;
    this.refresh();
  }

  refresh() {
    for (const each of this.node.querySelectorAll(".marked")) each.classList.remove("marked");
    for (const each of this.node.querySelectorAll(`[data-value="${this.marked}"]`))
      each.classList.add("marked");
    const [name, variable] = this.details.values[this.marked] ?? [];
    this.markText.textContent = name ? `Marked: ${name}${variable ? ` (${variable})` : ""}` : "";
    this.clear.style.visibility = name ? "visible" : "hidden";
    const { differences, picked } = this.listing;
    if (picked && picked !== this.followed) this.charts[0].bringIntoSight(picked.tick);
    this.followed = picked;
    const [place, all] = [differences.indexOf(picked) + 1, counted(differences.length, "difference")];
    const text = place ? `${grouped(place)} of ${all}` : all;
    if (this.count.textContent !== text) this.count.textContent = text;
  }

  press({ key, target, altKey, ctrlKey, metaKey }) {
    if (altKey || ctrlKey || metaKey || target.matches("select")) return;
    if (key === "Escape") this.mark(null);
    else if (key === "n" || key === "p") this.step(key === "n" ? 1 : -1);
  }
}

function functionHeading(entry) {
  const facts = [entry.source, counted(entry.size, "instruction"), entry.file && `from ${entry.file}`];
  const reasons = Object.entries(entry.cells).filter(([, cell]) => cell.reason);
  return [
    html("h1", { tabindex: -1 }, entry.name),
    html("p", { class: "note" }, facts.filter(Boolean).join(" · ")),
    entry.demangled
      ? html(
          "details",
          { class: "note" },
          html("summary", {}, "Full name and symbol"),
          html("p", {}, entry.demangled),
          html("p", {}, entry.symbol),
        )
      : [],
    reasons.map(([label, cell]) => html("p", { class: "note" }, `${label}: ${cell.reason}`)),
    entry.details ? [] : html("p", {}, "There is no allocation to show."),
  ];
}

function missingFunction(symbol, file) {
  const link = (entry) =>
    html("li", {}, html("a", { href: addressOf(entry) }, `${entry.name}, from ${entry.file}`));
  return [
    html("h1", { tabindex: -1 }, "No such function"),
    html("p", {}, `This report has no function ${symbol}${file ? ` from ${file}` : ""}.`),
    html("ul", {}, functions.filter((entry) => entry.symbol === symbol).map(link)),
  ];
}
