// Rankings: the league table, the distribution of ranks and the comparisons of pairs.

const SINGLE_COUNTRY_CONTENT = { note: "Only one country has results, so there is nothing to compare." };

/**
 * Return a map from each country whose best or worst rank in `selection` rests on imprecise estimates to its
 * ranks without them. Python flags the estimates against all universes, so no control changes the flags.
 */
function collectPreciseRanks(panel, selection) {
  const preciseRanksByCountry = new Map();
  for (const { country, countryIndex, rank_best, rank_worst } of summarizePanel(panel, selection)) {
    const ranks = getMatrixRow(panel.ranks, countryIndex, universeCount);
    const impreciseBits = getMatrixRow(panel.impreciseBits, countryIndex, Math.ceil(universeCount / 8));
    const isPrecise = (universe) => !(impreciseBits[universe >> 3] & (1 << (universe & 7)));
    const preciseRanks = selection.universes.filter(isPrecise).map((universe) => ranks[universe]);
    if (!preciseRanks.includes(rank_best) || !preciseRanks.includes(rank_worst))
      preciseRanksByCountry.set(country, preciseRanks);
  }
  return preciseRanksByCountry;
}

function describeImpreciseRanks(preciseRanksByCountry) {
  const ranges = [...preciseRanksByCountry].map(([country, ranks]) =>
    ranks.length
      ? `${country} ${formatRange(findMinimum(ranks), findMaximum(ranks))}`
      : `${country} has no rank`,
  );
  return ranges.length ? `${data.impreciseRanks.legend} Without them: ${ranges.join("; ")}.` : "";
}

registerFigure("league", ({ level, selection }) => {
  const preciseRanksByCountry = collectPreciseRanks(level, selection);
  const content = buildLeagueTable(level, selection, {
    leadingColumns: [{ key: "rank", label: "Rank", format: 0, class: "rank" }],
    summaryColumn: {
      key: "rank_best",
      label: "Ranks",
      renderCell: (row) =>
        formatRange(row.rank_best, row.rank_worst) +
        (preciseRanksByCountry.has(row.country) ? data.impreciseRanks.marker : ""),
    },
    trailingColumns: [{ key: "rank_worst", isCsvOnly: true }],
  });
  return { ...content, note: [describeImpreciseRanks(preciseRanksByCountry), ...content.note] };
});

/**
 * Return a function from width to a heat map with one row per name and `createColumnAxis(axisLength)` at the
 * top.
 */
function createRowChartBuilder(
  names,
  trace,
  createColumnAxis,
  { columnCount = names.length, top = 44 } = {},
) {
  return (width) => {
    const left = estimateLabelWidth(names, width < 500 ? 12 : 24);
    const axisLength = Math.min(width - left - 8, 56 * columnCount);
    const height = names.length * computeRowHeight(names.length);
    const gap = axisLength / columnCount < 6 ? 0 : 1;
    return {
      traces: [{ ...trace, xgap: gap, ygap: gap }],
      layout: {
        height: height + top + 4,
        margin: { l: left, r: width - left - axisLength, t: top, b: 4 },
        xaxis: { ...createColumnAxis(axisLength), side: "top" },
        yaxis: createCategoryAxis(names, {
          vertical: true,
          axisLength: height,
          length: width < 500 ? 12 : 24,
        }),
      },
    };
  };
}

registerFigure("rank-shares", ({ level, selection }) => {
  const rows = summarizePanel(level, selection);
  const countryCount = rows.length;
  if (countryCount < 2) return SINGLE_COUNTRY_CONTENT;
  const includesErrors = state.ranks === "errors";
  if (includesErrors && !selection.matchesRun)
    return { note: `The spread of ranks with errors ${REQUIRES_RUN_SETTINGS}` };
  if (includesErrors && !level.ranksWithErrors) return { note: "The errors that this needs are unknown." };
  const shares = rows.map(({ countryIndex }) =>
    includesErrors
      ? [...getMatrixRow(level.ranksWithErrors, countryIndex, countryCount)]
      : computeRankShares(level, countryIndex, selection),
  );
  const text = shares.map((countryShares, index) =>
    countryShares.map((share, rankIndex) =>
      share ? `${escapeHtml(rows[index].country)}, rank ${rankIndex + 1}: ${formatPercent(share)}` : "",
    ),
  );
  const z = shares.map((countryShares) => countryShares.map((share) => share || null));
  const trace = createHeatmapTrace(z, text, { x0: 1, dx: 1, zmin: 0, zmax: 1, colorscale: SHARE_COLORSCALE });
  const createColumnAxis = (axisLength) => {
    const tickInterval = [1, 5, 10, 20, 50].find((step) => (step * axisLength) / countryCount > 20);
    const tickvals = [
      1,
      ...createIndices(countryCount + 1).filter((rank) => rank > 1 && rank % tickInterval === 0),
    ];
    return createAxis("Rank", { range: [0.5, countryCount + 0.5], tickvals, showgrid: false });
  };
  const getCsvRows = () =>
    rows.flatMap(({ country }, index) =>
      shares[index].map((share, rankIndex) => ({
        country,
        rank: rankIndex + 1,
        [includesErrors ? "share_with_errors" : "share"]: share,
      })),
    );
  const buildChart = createRowChartBuilder(
    rows.map(({ country }) => country),
    trace,
    createColumnAxis,
  );
  return {
    topic: formatPanelTitle(level),
    buildChart,
    table: { getCsvRows, metadata: getPanelMetadata(level) },
  };
});

registerFigure("pairs", ({ level, selection }) => {
  const rows = summarizePanel(level, selection);
  const countryCount = rows.length;
  if (countryCount < 2) return SINGLE_COUNTRY_CONTENT;
  const showsSignificance = state.pairs === "significant";
  if (showsSignificance && !selection.matchesRun) return { note: `Significance ${REQUIRES_RUN_SETTINGS}` };
  const above = computeSharesAbove(level, selection);
  const getStored = (name, countryIndex, otherIndex) =>
    selection.matchesRun ? decodeArray(level.pairs[name])[countryIndex * countryCount + otherIndex] : NaN;
  const buildPair = (first, other) => ({
    country: first.country,
    other: other.country,
    estimate: first.estimate - other.estimate,
    lower: getStored("lower", first.countryIndex, other.countryIndex),
    upper: getStored("upper", first.countryIndex, other.countryIndex),
    share_above: above[first.countryIndex][other.countryIndex].share,
    share_below: above[other.countryIndex][first.countryIndex].share,
    universes_above: above[first.countryIndex][other.countryIndex].count,
    universes_below: above[other.countryIndex][first.countryIndex].count,
    share_significantly_above: getStored("share_significantly_above", first.countryIndex, other.countryIndex),
    share_significantly_below: getStored("share_significantly_above", other.countryIndex, first.countryIndex),
    share_untestable: getStored("share_untestable", first.countryIndex, other.countryIndex),
  });
  const pairs = rows.map((first) => rows.map((other) => (first === other ? null : buildPair(first, other))));
  const selectedCount = selection.universes.length;
  // The extremes of the color scale are reserved for orderings that hold in every universe.
  const computeColorValue = (up, down, isAlwaysAbove, isAlwaysBelow) =>
    isAlwaysAbove ? 1 : isAlwaysBelow ? -1 : 0.5 * (up - down);
  const getColorValue = (pair) => {
    if (!showsSignificance)
      return computeColorValue(
        pair.share_above,
        pair.share_below,
        pair.universes_above === selectedCount,
        pair.universes_below === selectedCount,
      );
    const [up, down] = [pair.share_significantly_above, pair.share_significantly_below];
    return pair.share_untestable === 1 ? null : computeColorValue(up, down, up === 1, down === 1);
  };
  const formatTooltip = (pair) =>
    [
      `<b>${escapeHtml(pair.country)} less ${escapeHtml(pair.other)}: ${formatSigned(pair.estimate)}</b>`,
      isKnown(pair.lower) && `95% interval ${formatSigned(pair.lower)} to ${formatSigned(pair.upper)}`,
      `Above in ${pair.universes_above} of ${selectedCount} universes (${formatPercent(pair.share_above)} of the weight)`,
      showsSignificance &&
        `Significantly above: ${formatPercent(pair.share_significantly_above)}; below: ${formatPercent(pair.share_significantly_below)}`,
      showsSignificance &&
        pair.share_untestable > 0 &&
        `Error unknown: ${formatPercent(pair.share_untestable)}`,
    ]
      .filter(Boolean)
      .join("<br>");
  const mapPairs = (transform) => pairs.map((pairList) => pairList.map((pair) => pair && transform(pair)));
  const names = rows.map(({ country }) => country);
  const trace = createHeatmapTrace(mapPairs(getColorValue), mapPairs(formatTooltip), {
    zmin: -1,
    zmax: 1,
    colorscale: PAIRWISE_COLORSCALE,
  });
  const createColumnAxis = (axisLength) =>
    createCategoryAxis(names, { axisLength, tickangle: -90, length: 16 });
  const buildChart = createRowChartBuilder(names, trace, createColumnAxis, {
    top: estimateLabelWidth(names, 16),
  });
  const pairList = pairs.flat().filter(Boolean);
  const note =
    showsSignificance &&
    pairList.some((pair) => pair.share_untestable > 0) &&
    "A universe with an unknown error never counts as significant. A pair is blank where no universe has the error.";
  return {
    topic: formatPanelTitle(level),
    note,
    buildChart,
    table: { getCsvRows: () => pairList, metadata: getPanelMetadata(level) },
  };
});
