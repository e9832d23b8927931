// Every page works without this file, except that it has no charts, and a wide table scrolls.

// plotly is large, so only pages with a chart fetch it, and only after they are shown.
function drawCharts(charts) {
  const library = document.createElement("script");
  library.src = new URL("../libraries/plotly.min.js", document.currentScript.src);
  library.onload = () => {
    for (const chart of charts) {
      const { data, layout } = JSON.parse(chart.dataset.figure);
      layout.font.family = getComputedStyle(chart).fontFamily;
      Plotly.newPlot(chart, data, layout, { displayModeBar: false, responsive: true });
    }
  };
  document.head.append(library);
}

let abortController;

async function suggestItems(field) {
  if (field.list?.id !== "items") return;
  abortController?.abort();
  abortController = new AbortController();
  const list = field.list;
  const source = new URL(list.dataset.source, location);
  source.searchParams.set("q", field.value);
  try {
    const pairs = await (await fetch(source, { signal: abortController.signal })).json();
    list.replaceChildren(...pairs.map(([id, name]) => new Option(name, id)));
  } catch {
    // A later keystroke aborted the request, or the server is unavailable. The field still accepts an id.
  }
}

const charts = document.querySelectorAll(".chart");
if (charts.length) drawCharts(charts);

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});

// A list of rows always ends in a blank one.
function appendBlankRow(rows) {
  const lastRow = rows.lastElementChild;
  if (![...lastRow.querySelectorAll("input, select")].some((field) => field.value)) return;
  const row = lastRow.cloneNode(true);
  for (const field of row.querySelectorAll("input, select")) field.value = "";
  rows.append(row);
}

for (const rows of document.querySelectorAll(".rows")) {
  rows.addEventListener("input", () => appendBlankRow(rows));
  rows.addEventListener("click", (event) => event.target.closest(".remove")?.parentElement.remove());
}

// The value of a condition on items gets suggestions too, and an event's subject those of its type.
document.addEventListener("focusin", ({ target }) => {
  if (target.name === "condition_value") {
    const field = target.parentElement.querySelector("[name=condition_field]").value;
    target.setAttribute("list", field.endsWith("owned_items") ? "items" : "");
  }
  if (target.name === "subject") {
    const type = target.form.elements.type.value.trim().toLowerCase();
    const lists = [...document.querySelectorAll("datalist[data-event-type]")];
    target.setAttribute("list", lists.find((list) => list.dataset.eventType === type)?.id ?? "");
  }
  suggestItems(target);
});
document.addEventListener("input", (event) => suggestItems(event.target));

// A download leaves the page as it is, so the outcome of an earlier attempt is removed.
document.addEventListener("submit", (event) => event.target.querySelector(".notice.outcome")?.remove());
document.querySelector("form[data-submit-on-change]")?.addEventListener("change", (event) => event.target.form.submit());
document.querySelector("form[data-autosubmit] button")?.click();

const LONG_CELL_LENGTH = 18;

// Cells are matched with headings from the right, since a row may share its first cell with the row above.
function labelCells(table) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
  const getColumn = (cell) => headings.length - cell.parentElement.cells.length + cell.cellIndex;
  const getLength = (cell) => Math.max(0, ...[...cell.childNodes].map((node) => node.textContent.trim().length));
  for (const [column, cells] of Map.groupBy(table.querySelectorAll("tbody td"), getColumn)) {
    const isLong = cells.some((cell) => getLength(cell) > LONG_CELL_LENGTH);
    for (const cell of cells) {
      if (column > 0) cell.dataset.label = headings[column];
      cell.classList.toggle("blank", !getLength(cell));
      cell.classList.toggle("long", isLong);
    }
  }
}

function stackWideTables() {
  for (const table of document.querySelectorAll(".scroll > table:has(thead)")) {
    table.classList.remove("stacked");
    if (table.parentElement.scrollWidth > table.parentElement.clientWidth) {
      labelCells(table);
      table.classList.add("stacked");
    }
  }
}

stackWideTables();
addEventListener("resize", stackWideTables);

// Stacking moves a form's answer, and a fragment in the address would keep `autofocus` from applying.
const answer = document.querySelector(".outcome[autofocus]");
answer?.focus({ preventScroll: true });
answer?.scrollIntoView({ block: answer.matches(".card") ? "start" : "nearest" });
