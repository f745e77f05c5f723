// The official results: their marks on charts, their table, and the way to them from the reference.

const hasOfficialValues = (rows) => rows.some((row) => isKnown(row.official));
const NO_OFFICIAL_CONTENT = { note: "There are no official results for this selection." };

/** Return the official value minus the nearer end of the selected universes' range; 0 within it. */
function computeRangeExcess({ official, minimum, maximum }) {
  return isKnown(official) ? official - Math.min(Math.max(official, minimum), maximum) : null;
}

/** Create a labelled horizontal line at the official value of `row`, between the x values `edges`. */
function createOfficialTraces(row, edges, formatValue) {
  if (!isKnown(row.official)) return [];
  const text = `Official ${formatValue(row.official)}`;
  return [
    createLineTrace(edges, [row.official, row.official], { color: colors.official, width: 1.5 }),
    createScatterTrace(
      [edges[1]],
      [row.official],
      [text],
      { opacity: 0 },
      { mode: "markers+text", textposition: "top left", textfont: { size: 11, color: colors.official } },
    ),
  ];
}

function describeOfficialValue(row, formatValue) {
  if (!isKnown(row.official)) return false;
  const excess = computeRangeExcess(row);
  const position =
    Math.abs(excess) < 0.05
      ? "within this range"
      : `${formatDecimal(Math.abs(excess))} ${excess > 0 ? "above" : "below"} this range`;
  return `The official value is ${formatValue(row.official)}, ${position}.`;
}

function buildOfficialTable(panel, selection) {
  if (!panel) return NO_TREND_CONTENT;
  const { changes, effects, remainders } = panel.official;
  const rows = summarizePanel(panel, selection)
    .filter((row) => isKnown(row.official))
    .map((row) => ({
      ...row,
      excess: computeRangeExcess(row),
      remainder: remainders[row.countryIndex],
      ...Object.fromEntries(changes.map((change, index) => [change, effects[index][row.countryIndex]])),
    }));
  if (!rows.length) return NO_OFFICIAL_CONTENT;
  const format = panel.signs ? "signed" : 1;
  const hasRemainders = remainders.some(isKnown);
  const renderExcess = ({ excess }) =>
    Math.abs(excess) < 0.05 ? createElement("span", { class: "missing" }, "within") : formatSigned(excess);
  const columns = [
    countryColumn,
    { key: "reference", label: "Reference", format },
    ...changes.map((change) => ({ key: change, label: change, format: "signed" })),
    ...(hasRemainders ? [{ key: "remainder", label: "Remainder", format: "signed" }] : []),
    { key: "official", label: "Official", format, class: "strong" },
    { key: "official_se", label: "Its standard error", format: 1, placeholder: "unknown" },
    { key: "excess", label: "Outside the range by", renderCell: renderExcess },
  ];
  const table = { columns, rows, previewRowCount: 12, metadata: getPanelMetadata(panel) };
  return { topic: formatPanelTitle(panel), note: panel.official.note, table };
}

registerFigure("official-levels", ({ level, selection }) => buildOfficialTable(level, selection));
registerFigure("official-trends", ({ trend, selection }) => buildOfficialTable(trend, selection));
