// Items: DIF by item and country, and the drift of link items. Neither depends on options or weights.

registerFigure("dif", () => {
  const difMatrix = data.dif.find(({ cycle }) => cycle === state.cycle);
  if (!difMatrix) return { note: "These results have no DIF for this cycle." };
  const { countries, items, measure } = difMatrix;
  const digits = measure === "effect" ? 0 : 3;
  const z = countries.map((_, countryIndex) =>
    [...getMatrixRow(difMatrix[measure], countryIndex, items.length)].map((value) =>
      isKnown(value) ? value : null,
    ),
  );
  const getStandardError = (countryIndex, itemIndex) =>
    difMatrix.se && decodeArray(difMatrix.se)[countryIndex * items.length + itemIndex];
  // Clip the color scale at the 98th percentile, so that outliers do not compress it.
  const magnitudes = Float64Array.from(z.flat().filter(isKnown).map(Math.abs)).sort();
  const limit = Number((magnitudes[Math.floor(0.98 * (magnitudes.length - 1))] || 1).toPrecision(1));
  difMatrix.tooltips ??= z.map((values, countryIndex) =>
    values.map((value, itemIndex) => {
      const sampling = isKnown(getStandardError(countryIndex, itemIndex))
        ? ` (sampling error ${formatDecimal(getStandardError(countryIndex, itemIndex), 0)})`
        : "";
      return `${escapeHtml(items[itemIndex])} in ${escapeHtml(countries[countryIndex])}: ${formatSigned(value, digits)}${sampling}`;
    }),
  );
  // Brown is a harder item: a higher difficulty, or a lower mean deviation.
  const trace = createHeatmapTrace(z, difMatrix.tooltips, {
    zmin: -limit,
    zmax: limit,
    colorscale: SIGN_COLORSCALE,
    reversescale: measure === "effect",
  });
  const createColumnAxis = (axisLength) =>
    createCategoryAxis(items, { axisLength, tickangle: -90, length: 16 });
  const buildChart = createRowChartBuilder(countries, trace, createColumnAxis, {
    columnCount: items.length,
    top: estimateLabelWidth(items, 16),
  });
  const getCsvRows = () =>
    countries.flatMap((country, countryIndex) =>
      items.flatMap((item, itemIndex) =>
        isKnown(z[countryIndex][itemIndex])
          ? [
              {
                country,
                item,
                [measure]: z[countryIndex][itemIndex],
                se: getStandardError(countryIndex, itemIndex),
              },
            ]
          : [],
      ),
    );
  const note = `The darkest colours stand for ${formatDecimal(limit, digits)}${measure === "effect" ? " points" : ""} or more.`;
  return {
    topic: data.cycles.find(({ name }) => name === state.cycle).label,
    note,
    buildChart,
    table: { getCsvRows, metadata: { cycle: state.cycle } },
  };
});

registerFigure("drift", ({ trend }) => {
  const drift = trend && data.drift.find(({ period }) => isSamePeriod(period, trend.period));
  if (!drift) return { note: "These results have no drift of link items for these cycles." };
  const rows = sortRows(
    drift.items.map((item, index) => ({ item, effect: drift.effect[index], se: drift.se[index] })),
    { key: "effect" },
  );
  const getColumn = (key) => rows.map((row) => row[key]);
  const tooltips = rows.map(
    ({ item, effect, se }) =>
      `${escapeHtml(item)}: ${formatSigned(effect)} (sampling error ${formatDecimal(se)})`,
  );
  const errorBars = { array: getColumn("se"), color: colors.sampling, thickness: 2, width: 0 };
  const buildChart = (width) => ({
    traces: [
      createScatterTrace(
        createIndices(rows.length),
        getColumn("effect"),
        tooltips,
        { color: colors.text, size: width / rows.length < 10 ? 4 : 7 },
        { error_y: errorBars },
      ),
    ],
    layout: {
      height: 270 + estimateLabelWidth(drift.items, 16),
      margin: { l: 56, r: 8, t: 8, b: estimateLabelWidth(drift.items, 16) },
      xaxis: createCategoryAxis(getColumn("item"), { axisLength: width - 60, tickangle: -90, length: 16 }),
      yaxis: createAxis("Change in difficulty (points)", { zeroline: true }),
    },
  });
  const [from_cycle, to_cycle] = trend.period;
  return {
    topic: trend.label,
    buildChart,
    table: { getCsvRows: () => rows, metadata: { from_cycle, to_cycle } },
  };
});
