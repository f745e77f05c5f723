// Plotly traces, axes and default layout. Categories use numeric axes, so that a name such as "040" is not
// parsed as a number.

const FONT_FAMILY = getComputedStyle(document.body).fontFamily;
const MARKER_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x"];
const SIGN_COLORSCALE = [
  [0, colors.down],
  [0.25, colors["down-soft"]],
  [0.5, colors.neutral],
  [0.75, colors["up-soft"]],
  [1, colors.up],
];
const PAIRWISE_COLORSCALE = [
  [0, colors.below],
  [0.25, colors["mostly-below"]],
  [0.5, colors.neutral],
  [0.75, colors["mostly-above"]],
  [1, colors.above],
];
// The scale starts at a visible color, so that a tiny share is distinguishable from zero.
const SHARE_COLORSCALE = [
  [0, colors["share-min"]],
  [0.1, colors["up-soft"]],
  [0.4, colors.above],
  [1, colors["share-max"]],
];

function createAxis(title, overrides = {}) {
  return {
    title: { text: escapeHtml(title), standoff: 8, font: { size: 12 } },
    gridcolor: "#edeff2",
    ticks: "",
    zeroline: false,
    zerolinecolor: colors.muted,
    fixedrange: true,
    automargin: true,
    ...overrides,
  };
}

/** Create an axis with one position per name, starting at the top or the left. */
function createCategoryAxis(
  names,
  { vertical = false, axisLength, length: maxLength = 24, ...overrides } = {},
) {
  const fontSize = Math.min(12, Math.max(7, (axisLength / names.length) * 0.85));
  // Skipped labels remain available in the tooltip and the CSV.
  const tickInterval = Math.ceil((7 * names.length) / axisLength);
  const tickIndices = createIndices(names.length).filter((index) => index % tickInterval === 0);
  return createAxis("", {
    tickvals: tickIndices,
    ticktext: tickIndices.map((index) => escapeHtml(truncateLabel(names[index], maxLength))),
    tickfont: { size: fontSize, color: colors.text },
    range: vertical ? [names.length - 0.5, -0.5] : [-0.5, names.length - 0.5],
    showgrid: false,
    ticklabelstandoff: 4,
    // Measuring many labels is slow, and in a small font they fit within `estimateLabelWidth`.
    automargin: fontSize > 10,
    ...overrides,
  });
}

/** Estimate the width in pixels of the longest of `names`. */
const estimateLabelWidth = (names, maxLength = 24) =>
  14 + 7.4 * Math.min(maxLength, findMaximum(names.map((name) => name.length)));

/** Return the row height in pixels of a chart with `rowCount` rows. */
const computeRowHeight = (rowCount) => Math.max(isPrinting ? 8 : 10, Math.min(26, 520 / rowCount));

const createHeatmapTrace = (z, text, overrides) => ({
  type: "heatmap",
  z,
  text,
  hoverinfo: "text",
  hoverongaps: false,
  showscale: false,
  xgap: 1,
  ygap: 1,
  ...overrides,
});

const createScatterTrace = (x, y, text, marker, overrides) => ({
  type: "scatter",
  mode: "markers",
  x,
  y,
  text,
  hoverinfo: "text",
  cliponaxis: false,
  marker: { size: 8, color: colors.up, line: { color: "white", width: 0.8 }, ...marker },
  ...overrides,
});

const createLineTrace = (x, y, line, overrides) => ({
  type: "scatter",
  mode: "lines",
  x,
  y,
  hoverinfo: "skip",
  line,
  ...overrides,
});

/** Filter `points`, given in order of priority, so that no label would overlap an earlier one. */
function dropOverlappingPoints(points, minDistanceX, minDistanceY) {
  const retained = [];
  for (const point of points) {
    const isSeparated = (other) =>
      Math.abs(point.x - other.x) >= minDistanceX || Math.abs(point.y - other.y) >= minDistanceY;
    if (retained.every(isSeparated)) retained.push(point);
  }
  return retained;
}

const createAnnotation = ({ x, y, name }, overrides) => ({
  x,
  y,
  text: escapeHtml(truncateLabel(name, 16)),
  showarrow: false,
  xanchor: "left",
  xshift: 5,
  font: { size: 11, color: colors.text },
  ...overrides,
});

function computePaddedRange(values, padding = 0.06) {
  const [low, high] = [findMinimum(values), findMaximum(values)];
  const margin = (high - low > 1e-6 ? high - low : 10) * padding;
  return [low - margin, high + margin];
}

function renderChart(container, { traces, layout }, width) {
  const defaultLayout = {
    width,
    font: { family: FONT_FAMILY, size: 12, color: colors.muted },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    hovermode: "closest",
    dragmode: false,
    hoverlabel: {
      bgcolor: "white",
      bordercolor: colors["light-gray"],
      align: "left",
      font: { family: FONT_FAMILY, color: colors.text },
    },
  };
  return Plotly.react(container, traces, { ...defaultLayout, ...layout }, { displayModeBar: false });
}
