// The data, and what the other files build the page with.

const byId = (id) => document.getElementById(id);
const { labels, judged, functions } = JSON.parse(byId("data").textContent);

// Costs are BigInts, in thousandths, since they can be too large for a float.
for (const cell of functions.flatMap((entry) => Object.values(entry.cells))) {
  for (const key of ["cost", "loss"]) cell[key] &&= BigInt(cell[key]);
  cell.parts = new Map(cell.parts.map(([cause, amount]) => [cause, BigInt(amount)]));
}
const grouped = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const size = (amount) => (amount < 0n ? -amount : amount);
const sum = (amounts) => amounts.reduce((total, each) => total + each, 0n);
const ascending = (first, second) => (first > second) - (first < second);

function price(cost) {
  const decimals = `.${String(size(cost) % 1000n).padStart(3, "0")}`.replace(/\.?0*$/, "");
  return `${cost < 0n ? "-" : ""}${grouped(size(cost) / 1000n)}${decimals}`;
}

// Strings among the children become text nodes, so no name is ever read as markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const setChildren = (node, ...children) => (node.replaceChildren(), fill(node, {}, children));
const option = (value, text = value) => html("option", { value }, text);
const withoutFolders = (path) => path?.split("/").at(-1) ?? null;
const joined = (parts) => parts.map((each, index) => (index ? [", ", each] : each));

// The first `words` columns go to the left, and the rest hold numbers.
function table(headers, rows, words, kind = null) {
  const cells = (tag, row) =>
    row.map((cell, index) => html(tag, { class: index < words ? "left" : "right" }, cell));
  const body = rows.map((row) => html("tr", {}, cells("td", row)));
  return html(
    "div",
    { class: "wide" },
    html(
      "table",
      { class: kind },
      html("thead", {}, html("tr", {}, cells("th", headers))),
      html("tbody", {}, body),
    ),
  );
}
