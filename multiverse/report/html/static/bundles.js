// Bundles: their table, and their marks on a specification curve.

/** List the bundles whose universe finished, each with one country's estimate as `value`. */
const listFinishedBundles = (panel, countryIndex) =>
  data.bundles
    .map((bundle, index) => ({ ...bundle, value: panel.bundles.estimate[index][countryIndex] }))
    .filter(({ value }) => isKnown(value));

/** Mark each bundle with a square if its universe is in `order`, or else with a horizontal line. */
function createBundleTraces(bundles, order, formatValue) {
  return bundles.flatMap(({ bundle, title, universe, value }, index) => {
    const position = order.indexOf(universe) + 1;
    const x = position || 0.5 + (order.length * (index + 0.5)) / bundles.length;
    const marker = createScatterTrace(
      [x],
      [value],
      [escapeHtml(bundle)],
      {
        symbol: "square-open",
        size: 12,
        color: colors.down,
        line: { width: 1.5 },
        opacity: position ? 1 : 0,
      },
      {
        name: bundle,
        mode: "markers+text",
        textposition: index % 2 ? "bottom center" : "top center",
        textfont: { size: 11, color: colors.down },
        hovertext: [`<b>${formatValue(value)}</b><br>${escapeHtml(title)}`],
      },
    );
    return position
      ? [marker]
      : [
          createLineTrace([0.5, order.length + 0.5], [value, value], {
            color: colors.down,
            width: 1,
            dash: "dash",
          }),
          marker,
        ];
  });
}

function buildBundleTable(panel, selection) {
  if (!panel) return NO_TREND_CONTENT;
  const formatValue = panel.signs ? formatSigned : formatDecimal;
  const getColumnKey = (bundle, quantity) => (quantity === "estimate" ? bundle : `${bundle}_${quantity}`);
  const rows = summarizePanel(panel, selection).map(({ country, estimate, countryIndex }) => {
    const bundleEntries = data.bundles.flatMap(({ bundle }, index) =>
      Object.entries(panel.bundles).map(([quantity, values]) => [
        getColumnKey(bundle, quantity),
        values[index][countryIndex],
      ]),
    );
    return { country, estimate, ...Object.fromEntries(bundleEntries) };
  });
  const createBundleColumns = ({ bundle, status }) => [
    {
      key: bundle,
      label: bundle,
      renderCell: (row) =>
        isKnown(row[bundle])
          ? `${formatValue(row[bundle])} (${row[getColumnKey(bundle, "rank")]})`
          : status,
    },
    ...["se", "le", "rank"].map((quantity) => ({ key: getColumnKey(bundle, quantity), isCsvOnly: true })),
  ];
  const meanColumn = {
    key: "estimate",
    label: "Weighted mean",
    format: panel.signs ? "signed" : 1,
    class: "strong",
  };
  const table = {
    columns: [countryColumn, meanColumn, ...data.bundles.flatMap(createBundleColumns)],
    rows: sortRows(rows, { key: "estimate", descending: true }),
    previewRowCount: 12,
    metadata: getPanelMetadata(panel),
  };
  return { topic: formatPanelTitle(panel), table };
}

registerFigure("bundle-levels", ({ level, selection }) => buildBundleTable(level, selection));
registerFigure("bundle-trends", ({ trend, selection }) => buildBundleTable(trend, selection));
