// Shows what the address names: the overview, or one function.

const TITLE = document.title;
let [current, departure, visits] = [null, null, 0];

// `departure` is where the reader left the overview.
function showOverview() {
  document.title = TITLE;
  drawTable();
  if (!departure) return;
  const { scroll, link, row } = departure;
  departure = null;
  (link?.isConnected ? link : byId("functions").rows[row]?.querySelector("a"))?.focus({
    preventScroll: true,
  });
  scrollTo(0, scroll);
}

async function showFunction(symbol, file) {
  const [entry, visit] = [findFunction(symbol, file), visits];
  const back = html("a", { id: "back", href: addressWith(NO_FUNCTION) }, "← All functions");
  setChildren(byId("function"), back, entry ? functionHeading(entry) : missingFunction(symbol, file));
  document.title = `${entry?.name ?? "No such function"} · ${TITLE}`;
  scrollTo(0, 0);
  byId("function").querySelector("h1").focus({ preventScroll: true });
  const details = entry?.details && (await unpack(entry.details));
  if (!details || visit !== visits) return;
  current = new FunctionView(entry, details);
  byId("function").append(current.node);
  current.draw();
  current.goToCause(chosen("cause"));
}

function route() {
  const [symbol, link] = [chosen("function"), document.activeElement.closest("#overview a")];
  if (symbol !== null && !byId("overview").hidden)
    departure = { scroll: scrollY, link, row: link?.closest("#functions tr")?.rowIndex };
  visits += 1;
  current?.resizing.disconnect();
  current = null;
  setChildren(byId("function"));
  byId("overview").hidden = symbol !== null;
  byId("function").hidden = symbol === null;
  if (symbol === null) showOverview();
  else showFunction(symbol, chosen("file"));
}

setUpTable();
for (const link of document.querySelectorAll(".causes a"))
  link.onclick = (event) => {
    event.preventDefault();
    chooseForTable({ ...JSON.parse(link.dataset.to), sort: null, order: null, filter: null });
    byId("all").scrollIntoView();
    byId("why").focus({ preventScroll: true });
  };
addEventListener("hashchange", route);
addEventListener("keydown", (event) => current?.press(event));
route();
