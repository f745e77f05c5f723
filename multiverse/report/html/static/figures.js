// Rendering of <figure> elements. Each is registered with a function from the current view to its content:
// { topic, note, table } or { topic, note, buildChart, table }. With `buildChart(width)`, the table is used
// only for the CSV download.
//
// Figures near the viewport update immediately and the others shortly after. Charts are drawn only when they
// approach the viewport or are printed.

const PRINT_WIDTH = 680;
const figureEntries = new Map();
const staleEntries = new Set();
let [latestView, chartWidth, isPrinting, refreshTimer] = [null, 0, false, 0];

const visibilityObserver = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      figureEntries.get(target).isVisible = isIntersecting;
      if (isIntersecting) refreshFigure(figureEntries.get(target));
    }
  },
  { rootMargin: "100px" },
);

/**
 * Bind `buildContent` to the <figure> with `id`, if the page has one. A static figure ignores the controls.
 */
function registerFigure(id, buildContent, { isStatic = false } = {}) {
  const figure = document.getElementById(id);
  if (!figure) return;
  const getElement = (name) => figure.querySelector(`.${name}`);
  const entry = { figure, buildContent, isStatic, getElement, tableState: {} };
  figureEntries.set(figure, entry);
  visibilityObserver.observe(figure);
  getElement("download").addEventListener("click", () => {
    refreshFigure(entry);
    if (entry.content.table) downloadCsv(id, entry.content.table, entry.tableState);
  });
}

/** Return why `view` has nothing to show, or false. A panel is absent if all its countries are suppressed. */
function explainEmptyView({ selection, level }) {
  if (!selection.hasWeight) return "No universe with any weight is left to show.";
  return !level && "In this cycle, results for these students are suppressed for every country.";
}

function updateFigure(entry) {
  const { getElement, figure, isStatic, tableState } = entry;
  const emptyNote = !isStatic && explainEmptyView(latestView);
  const content = emptyNote ? { note: emptyNote } : entry.buildContent(latestView);
  if (content.table && !isStatic)
    content.table.metadata = { ...content.table.metadata, ...latestView.metadata };
  getElement("topic").textContent = content.topic ?? "";
  getElement("note").textContent = [content.note].flat().filter(Boolean).join(" ");
  getElement("download").hidden = !content.table;
  getElement("chart").hidden = !content.buildChart;
  figure.classList.toggle("no-content", !content.buildChart && !content.table);
  if (content.table && !content.buildChart) renderTable(getElement("table"), content.table, tableState);
  else getElement("table").replaceChildren();
  entry.content = content;
  entry.pendingChart = content.buildChart?.(chartWidth);
  // Reserve the chart's height before it is drawn, to avoid a layout shift.
  if (entry.pendingChart) getElement("chart").style.height = `${entry.pendingChart.layout.height}px`;
}

function refreshFigure(entry) {
  if (staleEntries.delete(entry)) updateFigure(entry);
  if (entry.pendingChart && (entry.isVisible || isPrinting)) {
    renderChart(entry.getElement("chart"), entry.pendingChart, chartWidth);
    entry.pendingChart = null;
  }
  entry.figure.setAttribute("aria-busy", Boolean(entry.pendingChart));
}

/** Refresh stale figures in 40 ms batches, yielding to the event loop between batches. */
function refreshStaleFigures() {
  const deadline = performance.now() + 40;
  for (const entry of staleEntries) if (performance.now() < deadline) refreshFigure(entry);
  document.body.setAttribute("aria-busy", staleEntries.size > 0);
  if (staleEntries.size) refreshTimer = setTimeout(refreshStaleFigures);
}

function renderAllFigures(view = latestView) {
  latestView = view;
  chartWidth = isPrinting ? PRINT_WIDTH : Math.max(280, document.querySelector("main section").clientWidth);
  document.body.setAttribute("aria-busy", true);
  for (const entry of figureEntries.values()) {
    if (entry.isStatic && entry.content) continue;
    staleEntries.add(entry);
    entry.figure.setAttribute("aria-busy", true);
    if (entry.isVisible || isPrinting) refreshFigure(entry);
  }
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refreshStaleFigures, 50);
}

for (const [id, { columns, keys, rows, rowCount }] of Object.entries(data.tables)) {
  const records = rows.map((values) => Object.fromEntries(keys.map((key, index) => [key, values[index]])));
  const note =
    rowCount > rows.length &&
    `The first ${formatDecimal(rows.length, 0)} of ${formatCount(rowCount, "row")}. The results directory has the rest.`;
  // Serious notices come first, and the preview includes them all.
  const seriousCount = records.filter(({ severity }) => severity === "serious").length;
  const table = { columns, rows: records, previewRowCount: id === "options" ? 40 : 12 + seriousCount };
  registerFigure(id, () => (rowCount ? { table, note } : { note: "None." }), { isStatic: true });
}

/** Return the columns that identify a panel in a downloaded CSV file. */
function getPanelMetadata({ period, statistic, subgroup }) {
  const cycles = period.length === 1 ? { cycle: period[0] } : { from_cycle: period[0], to_cycle: period[1] };
  return { ...cycles, statistic, subgroup };
}

const HIDDEN_ERRORS_NOTE =
  "Sampling and linking errors are hidden while options are off: they cannot be recomputed here.";
const SINGLE_UNIVERSE_NOTE = "With one universe, model error is untested.";
const REQUIRES_RUN_SETTINGS = "is known only with all options on, under the weights of the run.";
