// One country: its specification curves, its best and worst ranks, single changes, and its trend.

const findCountryRow = (panel, selection) =>
  panel && summarizePanel(panel, selection).find(({ country }) => country === state.country);
const buildAbsentCountryContent = (panel) => ({
  note: panel?.suppressedCountries.includes(state.country)
    ? `This result of ${state.country} is suppressed, to protect a small subgroup or for lack of data.`
    : `${state.country} has no results for the cycles chosen.`,
});
const formatCountryTitle = (panel) => `${state.country} · ${formatPanelTitle(panel)}`;

/**
 * Return, per option and bin, the share of the bin's universes with that option. Each choice starts with an
 * empty heading row.
 */
function computeOptionGrid(order, binCount) {
  const getBin = (position) => Math.floor((position * binCount) / order.length);
  const binSizes = Array(binCount).fill(0);
  order.forEach((_, position) => binSizes[getBin(position)]++);
  return data.choices.flatMap((choice) => {
    const counts = choice.options.map(() => Array(binCount).fill(0));
    const options = decodeArray(choice.optionByUniverse);
    order.forEach(
      (universe, position) => options[universe] >= 0 && counts[options[universe]][getBin(position)]++,
    );
    const optionRows = choice.options.flatMap(({ label }, option) =>
      sumValues(counts[option])
        ? [{ label, shares: counts[option].map((count, bin) => count / binSizes[bin] || null) }]
        : [],
    );
    return optionRows.length > 1
      ? [{ label: choice.name, isHeading: true, shares: Array(binCount).fill(null) }, ...optionRows]
      : [];
  });
}

function buildSpecificationCurve(panel, selection) {
  const row = findCountryRow(panel, selection);
  if (!row) return buildAbsentCountryContent(panel);
  if (row.fixed)
    return {
      note: `This value is fixed at ${formatDecimal(row.estimate)} by definition, in every universe.`,
    };
  const values = decodeEstimates(panel, row.countryIndex);
  const order = selection.universes.toSorted((first, second) => values[first] - values[second]);
  const [selectedCount, formatValue] = [order.length, panel.signs ? formatSigned : formatDecimal];
  const formatTooltip = (universe) =>
    `<b>${formatValue(values[universe])}</b><br>${listOptionLabels(universe).map(escapeHtml).join("<br>")}`;
  // Clip the interval, so that a wide one does not flatten the curve.
  const [floor, ceiling] = computePaddedRange([row.minimum, row.maximum], 0.5);
  const bundles = listFinishedBundles(panel, row.countryIndex);
  const range = computePaddedRange([
    row.minimum,
    row.maximum,
    row.official,
    ...bundles.map(({ value }) => value),
    ...(isKnown(row.lower) ? [Math.max(row.lower, floor), Math.min(row.upper, ceiling)] : []),
  ]);
  const clippingNote = row.lower < range[0] || row.upper > range[1] ? ", which runs off the chart" : "";
  const buildChart = (width) => {
    const length = width < 500 ? 15 : 32;
    const leftMargin = Math.max(
      56,
      0.85 *
        estimateLabelWidth(
          data.choices.flatMap(({ name, options }) => [name, ...options.map(({ label }) => label)]),
          length,
        ),
    );
    // Bin adjacent universes so that each column is at least 3 pixels wide.
    const binCount = Math.min(selectedCount, Math.floor((width - leftMargin) / 3));
    const optionRows = computeOptionGrid(order, binCount);
    const [curveHeight, gridHeight] = [250, 15 * optionRows.length];
    const edges = [0.5, selectedCount + 0.5];
    const positions = createIndices(selectedCount).map((position) => position + 1);
    const createHorizontalLine = (value, dash) =>
      createLineTrace(edges, [value, value], { color: colors.text, width: 1, dash });
    const band = createLineTrace(
      [...edges, ...edges.toReversed()],
      [row.lower, row.lower, row.upper, row.upper],
      { width: 0 },
      { fill: "toself", fillcolor: `${colors.range}99` },
    );
    // Thin the markers that carry tooltips to about 400.
    const markerPositions = positions.filter(
      (position) => position === selectedCount || (position - 1) % Math.ceil(selectedCount / 400) === 0,
    );
    const getPoints = (subset) => [
      subset,
      subset.map((position) => values[order[position - 1]]),
      subset.map((position) => formatTooltip(order[position - 1])),
    ];
    const referencePosition = order.indexOf(data.referenceIndex) + 1;
    const traces = [
      isKnown(row.lower) && band,
      createHorizontalLine(row.estimate, "dot"),
      createLineTrace(
        positions,
        order.map((universe) => values[universe]),
        { color: colors.up, width: selectedCount > 400 ? 2.5 : 0 },
      ),
      createScatterTrace(...getPoints(markerPositions), {
        size: selectedCount > 150 ? 3.5 : 6,
        line: { width: 0 },
        opacity: selectedCount > 400 ? 0 : 1,
      }),
      referencePosition &&
        createScatterTrace(...getPoints([referencePosition]), {
          symbol: "diamond",
          size: 10,
          color: "white",
          line: { color: colors.text, width: 1.5 },
        }),
      ...createOfficialTraces(row, edges, formatValue),
      ...createBundleTraces(bundles, order, formatValue),
      optionRows.length &&
        createHeatmapTrace(
          optionRows.map(({ shares }) => shares),
          undefined,
          {
            yaxis: "y2",
            x0: 0.5 + selectedCount / binCount / 2,
            dx: selectedCount / binCount,
            zmin: 0,
            zmax: 1,
            colorscale: [
              [0, "#e9ebf0"],
              [1, colors.model],
            ],
            xgap: binCount === selectedCount && (width - leftMargin) / binCount > 5 ? 1 : 0,
            ygap: 4,
            hoverinfo: "skip",
          },
        ),
    ].filter(Boolean);
    const optionAxis = createCategoryAxis(
      optionRows.map(({ label }) => label),
      { vertical: true, axisLength: gridHeight || 1, length },
    );
    optionAxis.ticktext = optionAxis.ticktext.map((text, position) =>
      optionRows[position].isHeading ? `<b>${text}</b>` : text,
    );
    const separators = optionRows.flatMap(({ isHeading }, position) =>
      isHeading
        ? [
            {
              type: "line",
              xref: "paper",
              x0: 0,
              x1: 1,
              yref: "y2",
              y0: position,
              y1: position,
              line: { color: colors.border, width: 1 },
            },
          ]
        : [],
    );
    return {
      traces,
      layout: {
        height: curveHeight + gridHeight + 56,
        margin: { l: leftMargin, r: 8, t: 8, b: 44 },
        shapes: separators,
        xaxis: createAxis("Universes, lowest to highest", {
          range: edges,
          showgrid: false,
          anchor: optionRows.length ? "y2" : "y",
          tickformat: ",d",
          dtick: selectedCount < 10 ? 1 : undefined,
        }),
        yaxis: createAxis(panel.signs ? "Change" : getStatistic(panel).label, {
          domain: [(gridHeight + 4) / (curveHeight + gridHeight + 4), 1],
          range,
          zeroline: Boolean(panel.signs),
        }),
        yaxis2: {
          ...optionAxis,
          tickfont: { size: 11, color: colors.text },
          domain: [0, Math.max(gridHeight, 1) / (curveHeight + gridHeight + 4)],
        },
      },
    };
  };
  const getCsvRows = () =>
    order.map((universe) => ({
      universe: data.universeIds[universe],
      ...Object.fromEntries(
        data.choices.map((choice) => [
          choice.name,
          choice.options[decodeArray(choice.optionByUniverse)[universe]]?.label,
        ]),
      ),
      weight: selection.weights[universe],
      estimate: values[universe],
      country: state.country,
    }));
  const note = [
    `From ${formatValue(row.minimum)} to ${formatValue(row.maximum)} over ${formatCount(selectedCount, "universe")}, with a weighted mean of ${formatValue(row.estimate)}.`,
    isKnown(row.lower) &&
      `Its 95% interval is ${row.lower_bound ? "at least " : ""}${formatValue(row.lower)} to ${formatValue(row.upper)}${clippingNote}.`,
    describeOfficialValue(row, formatValue),
    panel.official.note,
    bundles.length &&
      "Bundles are named: a square is one of these universes, and a dashed line lies outside them.",
    selection.matchesRun && !isKnown(row.lower) && "Its interval is unknown.",
    !selection.matchesRun &&
      (data.computedErrors.se || data.computedErrors.le) &&
      `The interval ${REQUIRES_RUN_SETTINGS}`,
  ];
  return {
    topic: formatCountryTitle(panel),
    note,
    buildChart,
    table: { getCsvRows, metadata: getPanelMetadata(panel) },
  };
}

registerFigure("curve", ({ level, selection }) => buildSpecificationCurve(level, selection));
registerFigure("trend-curve", ({ trend, selection }) => buildSpecificationCurve(trend, selection));

registerFigure("extremes", ({ level, selection }) => {
  const row = findCountryRow(level, selection);
  if (!row) return buildAbsentCountryContent(level);
  if (level.countries.length < 2) return SINGLE_COUNTRY_CONTENT;
  if (row.rank_best === row.rank_worst)
    return { note: `${state.country} has rank ${row.rank_best} in every universe.` };
  const [values, ranks] = [
    decodeEstimates(level, row.countryIndex),
    getMatrixRow(level.ranks, row.countryIndex, universeCount),
  ];
  const [best, worst] = [
    ["Best", row.rank_best, -1],
    ["Worst", row.rank_worst, 1],
  ].map(([end, rank, sign]) =>
    selection.universes
      .filter((universe) => ranks[universe] === rank)
      .sort((left, right) => sign * (values[left] - values[right]))
      .map((universe) => ({
        end,
        rank,
        estimate: values[universe],
        options: listOptionLabels(universe).join(", "),
        universe: data.universeIds[universe],
      })),
  );
  const columns = [
    { key: "end", label: "End", format: "text" },
    { key: "rank", label: "Rank", format: 0, class: "strong" },
    { key: "estimate", label: "Estimate", format: 1 },
    { key: "options", label: "Options", format: "code", class: "long" },
    { key: "universe", label: "Universe", format: "code" },
  ];
  const note = [
    `Rank ${row.rank_best} in ${formatCount(best.length, "universe")}, and rank ${row.rank_worst} in ${formatDecimal(worst.length, 0)}.`,
    Math.max(best.length, worst.length) > 3 && "The CSV has all of them.",
  ];
  const table = {
    columns,
    rows: [...best.slice(0, 3), ...worst.slice(0, 3)],
    getCsvRows: () => [...best, ...worst],
    metadata: { country: state.country, ...getPanelMetadata(level) },
  };
  return { topic: formatCountryTitle(level), note, table };
});

registerFigure("effects", ({ level, selection }) => {
  const row = findCountryRow(level, selection);
  if (!row) return buildAbsentCountryContent(level);
  if (row.fixed) return { note: "This value is fixed by definition, so no option can move it." };
  const changes = listSingleChanges(level);
  const rows = changes
    .filter(({ note }) => !note)
    .map(({ choice, option, effect, lower, upper }) => ({
      choice,
      option,
      effect: effect[row.countryIndex],
      lower: lower[row.countryIndex],
      upper: upper[row.countryIndex],
    }));
  if (!rows.length) return { note: describeMissingEffects(changes) };
  const interval =
    data.computedErrors.se || data.computedErrors.le
      ? [
          ["lower", "95% from"],
          ["upper", "to"],
        ]
      : [];
  const columns = [
    ...changeColumns,
    { key: "effect", label: "Effect", format: "signed", class: "strong" },
    createPlotColumn(
      rows,
      ({ effect, lower, upper }) => [
        ["interval", lower, upper],
        ["dot solid", effect],
      ],
      true,
    ),
    ...interval.map(([key, label]) => ({ key, label, format: "signed", placeholder: "unknown" })),
  ];
  const note = [
    ...describeMissingEffects(changes),
    row.lower_bound && "The intervals rest on a lower bound, and are too narrow.",
  ];
  return {
    topic: formatCountryTitle(level),
    note,
    table: {
      columns,
      rows,
      previewRowCount: 20,
      metadata: { country: state.country, ...getPanelMetadata(level) },
    },
  };
});

registerFigure("country-cycles", ({ selection }) => buildCycleChart(selection, false));
