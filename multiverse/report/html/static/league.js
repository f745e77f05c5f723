// The league table, of levels or of changes, with each country's errors drawn in its row.

const ERROR_TYPES = [
  { key: "se", label: "Sampling", kind: "sampling", lowerBoundKey: "lower_bound" },
  { key: "le", label: "Linking", kind: "linking" },
];
const MODEL_ERROR = { key: "me", label: "Model", kind: "model" };
// If the corrected model error is shown, it has the bar, and the uncorrected one has only a column.
const CORRECTED_MODEL_ERRORS = [
  { key: "me", label: "Model" },
  { key: "me_corrected", label: "Beyond chance", kind: "model" },
];

function computeTicks([low, high], count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= count);
  const firstMultiple = Math.ceil(low / step);
  const digits = Math.min(4, Math.max(0, -Math.floor(Math.log10(step))));
  const values = createIndices(Math.floor(high / step) - firstMultiple + 1).map(
    (index) => (firstMultiple + index) * step,
  );
  return values.map((value) => ({ value, text: formatDecimal(value, digits) }));
}

/**
 * Create a column that plots marks on a shared axis. `getMarks(row)` returns [class name, from, to] for
 * each.
 */
function createPlotColumn(rows, getMarks, includesZero) {
  const range = computePaddedRange(
    [...rows.flatMap((row) => getMarks(row).flatMap(([, ...bounds]) => bounds)), includesZero ? 0 : NaN],
    0.04,
  );
  const toPercent = (value) => (100 * (value - range[0])) / (range[1] - range[0]);
  const ticks = computeTicks(range, innerWidth < 700 ? 5 : 6);
  const renderMark = ([kind, from, to = from]) =>
    isKnown(from) &&
    isKnown(to) &&
    createElement("i", {
      class: kind,
      style: `left:${toPercent(from)}%;width:${toPercent(to) - toPercent(from)}%`,
    });
  const grid = ticks.map(({ value }) => renderMark([value ? "grid" : "grid zero", value]));
  const renderTick = ({ value, text }) => createElement("span", { style: `left:${toPercent(value)}%` }, text);
  return {
    class: "scale",
    renderHeading: () => createElement("div", { class: "ticks" }, ...ticks.map(renderTick)),
    renderCell: (row) =>
      createElement(
        "div",
        { class: "marks", "aria-hidden": true },
        ...grid.map((gridLine) => gridLine.cloneNode()),
        ...getMarks(row).map(renderMark),
      ),
  };
}

const countryColumn = {
  key: "country",
  label: "Country",
  format: "text",
  class: "name",
  renderCell: ({ country }) =>
    createElement(
      "a",
      { href: "#country", tabindex: -1, click: () => setState("country", country) },
      country,
    ),
};

function createErrorColumns(errors, selection) {
  const columns = errors.map(({ key, label, kind, lowerBoundKey }) => ({
    key,
    label,
    lowerBoundKey,
    renderHeading: () =>
      createElement(
        "span",
        { class: "legend-heading" },
        kind && createElement("i", { class: `legend-key ${kind}` }),
        label,
      ),
  }));
  if (selection.hasAllOptions && errors.length > 1)
    columns.push({ key: "te", label: "Total", lowerBoundKey: "lower_bound" });
  return columns.map((column) => {
    const numericColumn = { ...column, format: 1, placeholder: "unknown" };
    const renderCell = (row) =>
      row.fixed
        ? createElement("span", { class: "missing" }, "fixed")
        : renderCellContent(numericColumn, row);
    return { ...numericColumn, renderCell };
  });
}

/**
 * Build a league table with `leadingColumns` before the country, `summaryColumn` after the estimate, and
 * `trailingColumns` after the errors.
 */
function buildLeagueTable(panel, selection, { leadingColumns = [], summaryColumn, trailingColumns }) {
  const rows = summarizePanel(panel, selection);
  const hasMultipleUniverses = selection.universes.length > 1;
  const errors = ERROR_TYPES.filter(({ key }) => selection.hasAllOptions && data.computedErrors[key]);
  if (hasMultipleUniverses) errors.push(...(errors.length ? CORRECTED_MODEL_ERRORS : [MODEL_ERROR]));
  const format = panel.signs ? "signed" : 1;
  const getMarks = (row) => [
    ["range", row.minimum, row.maximum],
    ...errors
      .filter(({ key, kind }) => kind && isKnown(row[key]))
      .map(({ key, kind }) => [kind, row.estimate - row[key], row.estimate + row[key]]),
    ["mean", row.estimate],
    ["reference", row.reference],
    ["official", row.official],
  ];
  const createCsvColumns = (...keys) => keys.map((key) => ({ key, isCsvOnly: true }));
  const columns = [
    ...leadingColumns,
    countryColumn,
    { key: "estimate", label: "Estimate", format, class: "strong" },
    summaryColumn,
    createPlotColumn(rows, getMarks, Boolean(panel.signs)),
    { key: "reference", label: "Reference", format },
    ...(hasOfficialValues(rows) ? [{ key: "official", label: "Official", format }] : []),
    ...createErrorColumns(errors, selection),
    ...trailingColumns,
    ...createCsvColumns("minimum", "maximum", ...(selection.matchesRun ? ["lower", "upper"] : [])),
  ];
  if (rows.some((row) => isKnown(row.monte_carlo_error)))
    columns.push({ key: "monte_carlo_error", label: "Monte Carlo", format: 1 });
  const note = [
    !selection.hasAllOptions && (data.computedErrors.se || data.computedErrors.le) && HIDDEN_ERRORS_NOTE,
    ...ERROR_TYPES.filter(({ key }) => data.computedErrors[key] === false).map(
      ({ label }) => `${label} error was not computed.`,
    ),
    !hasMultipleUniverses && SINGLE_UNIVERSE_NOTE,
    selection.hasAllOptions &&
      rows.some((row) => row.lower_bound) &&
      "≥ marks a lower bound, which ignores clustering in schools.",
    panel.official.note,
    panel.suppressionNote,
    rows.some((row) => row.fixed) && "This value is fixed by definition: the reporting scale is set on it.",
  ];
  return {
    topic: formatPanelTitle(panel),
    note,
    table: { columns, rows, metadata: getPanelMetadata(panel) },
  };
}
