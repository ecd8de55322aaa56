// The table of functions. Its controls and headings are made once, so they keep the focus.

const ROWS = 100;
const allocator = () => (labels.includes(chosen("allocator")) ? chosen("allocator") : judged);
const causesOf = (cell) =>
  cell?.loss ? [...cell.parts].filter(([cause, amount]) => amount > 0n && !cause.startsWith("not ")) : [];
const lossOf = (cell, why) => (why ? (cell?.parts.get(why) ?? null) : (cell?.loss ?? null));

const columns = [
  {
    id: "function",
    side: "left",
    key: (entry) => entry.name,
    cell: (entry, { label }) =>
      html(
        "a",
        { class: "name", title: entry.demangled ?? entry.name, href: addressOf(entry, label) },
        entry.name,
      ),
  },
  {
    id: "loss",
    key: (entry, { label, why }) => lossOf(entry.cells[label], why),
    cell: (entry, { label, why }) =>
      lossOf(entry.cells[label], why) === null ? "-" : price(lossOf(entry.cells[label], why)),
  },
  {
    id: "largest cause",
    side: "left",
    key: (entry, { label }) => causesOf(entry.cells[label])[0]?.[0] ?? null,
    cell: (entry, { label }) => causesOf(entry.cells[label])[0]?.[0] ?? "",
  },
  { id: "instructions", key: (entry) => entry.size, cell: (entry) => grouped(entry.size) },
  ...labels.map((label) => ({
    id: `gap of ${label}`,
    title: label,
    key: (entry) => entry.cells[label]?.gap ?? null,
    cell: ({ cells }) => html("span", { title: cells[label]?.reason ?? null }, cells[label]?.text ?? "-"),
  })),
].map((column) => ({ side: "right", title: column.id, ...column }));

const sortedBy = () => columns.find((each) => each.id === chosen("sort")) ?? columns[1];
const sortOrder = () => (chosen("order") === "ascending" ? "ascending" : "descending");

function chooseForTable(changes) {
  choose(changes);
  drawTable();
}

function setUpTable() {
  for (const column of columns) {
    const onclick = () => {
      const down = sortedBy() === column ? sortOrder() === "ascending" : column.side === "right";
      chooseForTable({ sort: column.id, order: down ? "descending" : "ascending" });
    };
    column.heading = html("th", { class: column.side }, html("button", { onclick }, column.title));
  }
  setChildren(
    byId("functions").tHead.rows[0],
    columns.map((each) => each.heading),
  );
  setChildren(
    byId("allocator"),
    labels.map((each) => option(each)),
  );
  const causes = functions
    .flatMap((entry) => Object.values(entry.cells).flatMap(causesOf))
    .map(([cause]) => cause);
  setChildren(
    byId("why"),
    option("", "all causes"),
    [...new Set(causes)].sort().map((each) => option(each)),
  );
  byId("filter").oninput = ({ target }) => chooseForTable({ filter: target.value || null });
  byId("allocator").onchange = ({ target }) => chooseForTable({ allocator: target.value });
  byId("why").onchange = ({ target }) => chooseForTable({ why: target.value || null });
  byId("more").onclick = () => {
    const { rows } = byId("functions").tBodies[0];
    const before = rows.length;
    chooseForTable({ rows: 2 * before });
    rows[before].querySelector("a").focus();
  };
}

function drawTable() {
  const [filter, view] = [chosen("filter") ?? "", { label: allocator(), why: chosen("why") }];
  const words = filter.toLowerCase().split(/\s+/);
  const entries = functions.filter((entry) => {
    const text = [entry.name, entry.demangled, entry.symbol, entry.file, entry.source]
      .join(" ")
      .toLowerCase();
    return (
      words.every((each) => text.includes(each)) &&
      (!view.why || lossOf(entry.cells[view.label], view.why) > 0n)
    );
  });
  const [column, order] = [sortedBy(), sortOrder()];
  entries.sort((first, second) => {
    const [a, b] = [column.key(first, view), column.key(second, view)];
    return a === null || b === null
      ? (a === null) - (b === null)
      : ascending(a, b) * (order === "ascending" || -1);
  });
  const shown = entries.slice(0, Math.max(Number(chosen("rows")) || 0, ROWS));
  const row = (entry) =>
    html(
      "tr",
      {},
      columns.map((each) => html("td", { class: each.side }, each.cell(entry, view))),
    );
  setChildren(byId("functions").tBodies[0], shown.map(row));
  for (const each of columns) each.heading.ariaSort = each === column ? order : null;
  if (byId("filter").value !== filter) byId("filter").value = filter;
  byId("allocator").value = view.label;
  byId("why").value = view.why ?? "";
  const all = counted(functions.length, "function");
  byId("matches").textContent = entries.length
    ? `${grouped(entries.length)} of ${all}`
    : `None of ${all} matches.`;
  byId("more").hidden = entries.length === shown.length;
  byId("more").textContent = `Show more (${grouped(shown.length)} of ${grouped(entries.length)})`;
  for (const link of document.querySelectorAll("a[data-to]"))
    link.href = addressWith({ ...NO_FUNCTION, ...JSON.parse(link.dataset.to) });
}
