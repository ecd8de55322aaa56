// The tables above the listing: why the left side loses and where, and how the two differ by kind and by block.

const LARGEST = 6;
const panel = (id, title, content) => html("section", { id }, html("h2", {}, title), content);
const jump = (onclick, text, title = text) => html("button", { class: "plain name", title, onclick }, text);

function causesPanel(label, cell) {
  if (!cell.parts.size) return [];
  const parts = [...cell.parts, ["gap", sum([...cell.parts.values()])]];
  const rows = parts.map(([cause, amount]) => [cause, price(amount)]);
  const title = cell.loss ? `Why ${label} loses` : `The gap of ${label}`;
  return panel("causes", title, table(["cause", "loss"], rows, 1, "sum"));
}

// `goToLoss` takes one of the allocation's `losses`.
function lossesPanel(details, { losses, best }, listing, goToLoss) {
  if (!losses?.length) return [];
  const rows = losses.slice(0, LARGEST).map((loss) => {
    const line = details.lines[loss.line];
    const what = loss.words.length ? listing.words(loss.words, true) : loss.registers.join(", ");
    const name = withoutFolders(line?.place) ?? details.blocks[loss.place[0]].name;
    const where = jump(() => goToLoss(loss), name, line?.place);
    const text = line?.text ? [" ", html("code", { class: "name", title: line.text }, line.text)] : [];
    return [price(BigInt(loss.loss)), loss.cause, html("span", { class: "name" }, what), [where, text]];
  });
  const headers = ["loss", "cause", "for", "where"];
  return panel("losses", `Largest losses against ${best}`, table(headers, rows, headers.length));
}

// What each side pays under each key, the largest difference first. The rows add up to the two costs.
function differenceTable(heading, sides, pair, keyOf, nameOf, most) {
  const groups = pair.map(({ charges }) => Map.groupBy(charges, keyOf));
  const all = [...new Set(groups.flatMap((each) => [...each.keys()]))].map((key) => ({
    key,
    paid: groups.map((each) => costOf(each.get(key) ?? [])),
  }));
  const difference = ({ paid }) => paid[0] - paid[1];
  all.sort((a, b) => ascending(size(difference(b)), size(difference(a))));
  const row = (name, some) => {
    const paid = [0, 1].map((side) => sum(some.map((each) => each.paid[side])));
    return [name, ...paid.map(price), price(difference({ paid }))];
  };
  const rest = all.length > most + 1 ? all.slice(most) : [];
  const rows = all.slice(0, all.length - rest.length).map((each) => row(nameOf(each.key), [each]));
  if (rest.length) rows.push(row(`${grouped(rest.length)} more`, rest));
  return table([heading, ...sides, "difference"], [...rows, row("total", all)], 1, "sum");
}

function differencePanels(details, sides, pair, listing) {
  if (pair.every(({ charges }) => !charges.length)) return [];
  const goToBlock = (number) => {
    const own = listing.differences.filter((row) => row.heading === listing.headings[number]);
    listing.goTo(own[0] ?? listing.headings[number]);
  };
  const block = (number) => jump(() => goToBlock(number), details.blocks[number].name);
  return [
    panel(
      "kinds",
      "By kind",
      differenceTable("kind", sides, pair, ({ what }) => what, String, Infinity),
    ),
    panel(
      "blocks",
      "By block",
      differenceTable("block", sides, pair, ({ place }) => place[0], block, LARGEST - 1),
    ),
  ];
}
