// Trends: each country's change, the trend methods against each other, and the lines over cycles.

const NO_TREND_CONTENT = { note: "For these students, this trend is suppressed for every country." };

/** Classify a trend by whether its sign is the same in all selected universes, regardless of weights. */
function classifyDirection(panel, row, { universes }) {
  const signs = getMatrixRow(panel.signs, row.countryIndex, universeCount);
  const hasSignEverywhere = (sign) => universes.every((universe) => signs[universe] === sign);
  return hasSignEverywhere(1)
    ? "rose"
    : hasSignEverywhere(-1)
      ? "fell"
      : hasSignEverywhere(0)
        ? "no change"
        : "depends";
}

const directionColumn = {
  key: "direction",
  label: "Direction",
  format: "text",
  class: "direction",
  renderCell: ({ direction }) =>
    createElement("span", { class: direction }, ({ rose: "▲ ", fell: "▼ " }[direction] ?? "") + direction),
};

function createAgreementColumns(selection) {
  const columns = [
    { key: "share_rising", label: "Rising", format: "share" },
    { key: "share_falling", isCsvOnly: true },
  ];
  if (!selection.matchesRun || !(data.computedErrors.se || data.computedErrors.le)) return columns;
  const keys = ["share_significantly_rising", "share_significantly_falling", "share_untestable"];
  const renderCell = (row) =>
    row.share_untestable === 1
      ? createElement("span", { class: "missing" }, "unknown")
      : `${formatPercent(row[keys[0]])} / ${formatPercent(row[keys[1]])}`;
  const renderHeading = () => createElement("span", {}, "Significant", createElement("br"), "up / down");
  return [
    ...columns,
    { key: keys[0], renderHeading, renderCell },
    ...keys.slice(1).map((key) => ({ key, isCsvOnly: true })),
  ];
}

registerFigure("changes", ({ trend, selection }) => {
  if (!trend) return NO_TREND_CONTENT;
  for (const row of summarizePanel(trend, selection))
    row.direction = classifyDirection(trend, row, selection);
  return buildLeagueTable(trend, selection, {
    summaryColumn: directionColumn,
    trailingColumns: createAgreementColumns(selection),
  });
});

/**
 * Contrast each trend option with `original` (or else the first), as weighted means over pairs of cells that
 * differ only in `trend`. Without pairing, an incomplete grid would confound the trend method with other
 * choices.
 */
function computeTrendContrasts(panel, { cells, cellWeights }) {
  const choiceIndex = data.choices.findIndex(({ name }) => name === "trend");
  const [{ options }, optionByCell] = [
    data.choices[choiceIndex],
    decodeArray(data.choices[choiceIndex].optionByCell),
  ];
  const enabledOptions = [...new Set(cells.map((cell) => optionByCell[cell]))].sort(
    (left, right) => left - right,
  );
  const base = enabledOptions.find((option) => options[option].name === "original") ?? enabledOptions[0];
  const groupLeaders = findGroupLeaders(cells, (index) => index !== choiceIndex);
  const baseCellByLeader = new Map(
    cells.flatMap((cell, index) => (optionByCell[cell] === base ? [[groupLeaders[index], cell]] : [])),
  );
  const values = panel.countries.map((_, countryIndex) => decodeEstimates(panel, countryIndex));
  const computeContrast = (option) => {
    const pairs = cells.flatMap((cell, index) =>
      optionByCell[cell] === option && baseCellByLeader.has(groupLeaders[index])
        ? [[baseCellByLeader.get(groupLeaders[index]), cell]]
        : [],
    );
    const weights = pairs.map(([baseCell, cell]) => cellWeights[baseCell] + cellWeights[cell]);
    const total = sumValues(weights);
    const computeMeans = (side) =>
      values.map(
        (estimates) =>
          pairs.reduce(
            (mean, pair, index) => mean + weights[index] * estimates[universeByCell[pair[side]]],
            0,
          ) / total,
      );
    const seriesIndex = (option - (option > base)) % MARKER_SYMBOLS.length;
    return total > 0
      ? [{ label: options[option].label, seriesIndex, x: computeMeans(0), y: computeMeans(1) }]
      : [];
  };
  return {
    base: options[base],
    contrasts: enabledOptions.filter((option) => option !== base).flatMap(computeContrast),
  };
}

registerFigure("methods", ({ trend, selection }) => {
  if (!trend) return NO_TREND_CONTENT;
  const { base, contrasts } = computeTrendContrasts(trend, selection);
  if (!contrasts.length)
    return {
      note: "No two of these universes differ in the trend method alone, so the methods cannot be compared.",
    };
  const range = computePaddedRange([0, ...contrasts.flatMap(({ x, y }) => [...x, ...y])], 0.12);
  const traces = contrasts.map(({ label, x, y, seriesIndex }) => {
    const tooltips = trend.countries.map(
      (country, countryIndex) =>
        `<b>${escapeHtml(country)}</b><br>${escapeHtml(base.label)} ${formatSigned(x[countryIndex])}<br>${escapeHtml(label)} ${formatSigned(y[countryIndex])}`,
    );
    return createScatterTrace(
      x,
      y,
      tooltips,
      { color: data.seriesColors[seriesIndex], symbol: MARKER_SYMBOLS[seriesIndex], size: 9 },
      { name: escapeHtml(label) },
    );
  });
  const sortByGap = (points) => sortRows(points, { key: "gap", descending: true });
  const points = sortByGap(
    trend.countries.map(
      (name, countryIndex) =>
        sortByGap(
          contrasts.map(({ x, y }) => ({
            name,
            x: x[countryIndex],
            y: y[countryIndex],
            gap: Math.abs(y[countryIndex] - x[countryIndex]),
          })),
        )[0],
    ),
  );
  const buildChart = (width) => {
    const sideLength = Math.min(width, 560);
    const unitsPerPixel = (range[1] - range[0]) / (sideLength - 70);
    const formatAxisTitle = (name) => `Change, ${name} (${getStatistic(trend).unit})`;
    return {
      traces: [
        createLineTrace(range, range, { color: colors["light-gray"], width: 1 }, { showlegend: false }),
        ...traces,
      ],
      layout: {
        height: sideLength + 10,
        margin: { l: 56, r: width - sideLength + 14, t: 34, b: 46 },
        showlegend: true,
        xaxis: createAxis(formatAxisTitle(base.label), { range, zeroline: true }),
        yaxis: createAxis(formatAxisTitle(contrasts.length > 1 ? "other methods" : contrasts[0].label), {
          range,
          zeroline: true,
        }),
        annotations: dropOverlappingPoints(
          points.slice(0, 12),
          estimateLabelWidth(trend.countries, 16) * unitsPerPixel,
          13 * unitsPerPixel,
        ).map((point) => createAnnotation(point)),
      },
    };
  };
  const getCsvRows = () =>
    contrasts.flatMap(({ label, x, y }) =>
      trend.countries.map((country, countryIndex) => ({
        country,
        trend: label,
        estimate: y[countryIndex],
        against: base.label,
        its_estimate: x[countryIndex],
      })),
    );
  return {
    topic: formatPanelTitle(trend),
    buildChart,
    table: { getCsvRows, metadata: getPanelMetadata(trend) },
  };
});

/**
 * Chart the selected country's estimates and range over the cycles, optionally with the other countries in
 * gray.
 */
function buildCycleChart(selection, showsOtherCountries) {
  const cyclePanels = data.cycles.map(({ name }) => findPanel([name]));
  const rows = cyclePanels.flatMap((panel, x) =>
    panel ? summarizePanel(panel, selection).map((row) => ({ ...row, x })) : [],
  );
  const getCountryRows = (country) => rows.filter((row) => row.country === country);
  const selectedRows = getCountryRows(state.country);
  if (!showsOtherCountries && selectedRows.length < 2)
    return { note: `${state.country} has results in fewer than two cycles, and so no trend.` };
  const otherSeries = showsOtherCountries
    ? [...new Set(rows.map(({ country }) => country))]
        .filter((name) => name !== state.country)
        .map(getCountryRows)
    : [];
  const getColumn = (points, key) => points.map((point) => point?.[key] ?? null);
  const formatTooltips = (points) =>
    points.map((row) =>
      row
        ? `<b>${escapeHtml(row.country)}, ${escapeHtml(data.cycles[row.x].label)}: ${formatDecimal(row.estimate)}</b><br>` +
          (row.fixed
            ? "Fixed by definition"
            : `${formatDecimal(row.minimum)} to ${formatDecimal(row.maximum)} over universes`)
        : "",
    );
  const createSeriesTrace = (points, color, width, size) =>
    createScatterTrace(
      getColumn(points, "x"),
      getColumn(points, "estimate"),
      formatTooltips(points),
      { color, size },
      { mode: "lines+markers", line: { color, width } },
    );
  const bandOutline = [
    ...getColumn(selectedRows, "maximum"),
    ...getColumn(selectedRows, "minimum").reverse(),
  ];
  const officialRows = selectedRows.filter((row) => isKnown(row.official));
  const range = computePaddedRange([
    ...bandOutline,
    ...getColumn(otherSeries.flat(), "estimate"),
    ...getColumn(officialRows, "official"),
  ]);
  const traces = [
    createSeriesTrace(
      otherSeries.flatMap((points) => [...points, null]),
      colors["light-gray"],
      1,
      5,
    ),
    createLineTrace(
      [...getColumn(selectedRows, "x"), ...getColumn(selectedRows, "x").reverse()],
      bandOutline,
      { width: 0 },
      { fill: "toself", fillcolor: `${colors["up-soft"]}66` },
    ),
    createSeriesTrace(selectedRows, colors.up, 2.5, 9),
    createScatterTrace(
      getColumn(officialRows, "x"),
      getColumn(officialRows, "official"),
      officialRows.map(({ official }) => `Official ${formatDecimal(official)}`),
      { symbol: "circle-open", size: 12, color: colors.official, line: { width: 2 } },
    ),
  ];
  const height = showsOtherCountries ? 460 : 260;
  const endPoints = [selectedRows, ...otherSeries]
    .flatMap((points) => points.slice(-1))
    .map((row) => ({ x: row.x, y: row.estimate, name: row.country }));
  const fixedAnnotations = selectedRows
    .filter((row) => row.fixed)
    .map(({ x, estimate }) =>
      createAnnotation({ x, y: estimate, name: "" }, { text: "fixed by definition", yshift: 12 }),
    );
  const buildChart = (width) => ({
    traces,
    layout: {
      height,
      margin: {
        l: 56,
        r: Math.max(width - 300 * cyclePanels.length, estimateLabelWidth(getColumn(endPoints, "name"), 16)),
        t: 8,
        b: 28,
      },
      xaxis: createCategoryAxis(getColumn(data.cycles, "label"), {
        axisLength: width,
        range: [-0.1, cyclePanels.length - 0.9],
      }),
      yaxis: createAxis(data.statistics.find(({ name }) => name === state.statistic).label, { range }),
      annotations: [
        ...dropOverlappingPoints(endPoints, 0.5, (13 * (range[1] - range[0])) / (height - 36)).map((point) =>
          createAnnotation(point, { xshift: 8 }),
        ),
        ...fixedAnnotations,
      ],
    },
  });
  const getCsvRows = () =>
    (showsOtherCountries ? rows : selectedRows).map(({ country, x, estimate, minimum, maximum, official }) => ({
      country,
      cycle: data.cycles[x].name,
      estimate,
      minimum,
      maximum,
      ...(hasOfficialValues(rows) && { official }),
    }));
  return {
    topic: state.country,
    note: officialRows.length > 0 && `The rings are the official values of ${state.country}.`,
    buildChart,
    table: { getCsvRows, metadata: { statistic: state.statistic, subgroup: state.subgroup } },
  };
}

registerFigure("lines", ({ selection }) => buildCycleChart(selection, true));
