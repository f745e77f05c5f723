// Item weights of one country under each item response function, and their effect on its mean.

function getItemWeightRows() {
  const cycleWeights = data.itemWeights.find(({ cycle }) => cycle === state.cycle);
  const countryIndex = cycleWeights ? cycleWeights.countries.indexOf(state.country) : -1;
  if (countryIndex < 0) return null;
  const { items, models } = cycleWeights;
  const getCountryValues = (values) => getMatrixRow(values, countryIndex, items.length);
  const [md, effective, relative] = [
    getCountryValues(cycleWeights.md),
    ...["effective_weight", "relative_weight"].map((key) =>
      models.map((model) => getCountryValues(model[key])),
    ),
  ];
  const rows = items
    .map((item, index) => ({
      item,
      md: md[index],
      effective: effective.map((values) => values[index]),
      relative: relative.map((values) => values[index]),
    }))
    .filter(({ effective }) => effective.some(isKnown));
  const topic = [
    state.country,
    data.cycles.length > 1 && data.cycles.find(({ name }) => name === state.cycle).label,
  ]
    .filter(Boolean)
    .join(" · ");
  return {
    rows,
    topic,
    models: models.map(({ label, meanShift }) => ({ name: label, meanShift: meanShift[countryIndex] })),
    metadata: { country: state.country, cycle: state.cycle },
  };
}

const NO_WEIGHTS_CONTENT = { note: "These results have no item weights for this country and cycle." };

registerFigure("item-weights", () => {
  const cycleWeights = getItemWeightRows();
  if (!cycleWeights) return NO_WEIGHTS_CONTENT;
  const { models, topic, metadata } = cycleWeights;
  const rows = cycleWeights.rows.map(({ item, md, effective }) => ({
    item,
    md,
    ...Object.fromEntries(models.map(({ name }, index) => [name, effective[index]])),
  }));
  const columns = [
    { key: "item", label: "Item", format: "code" },
    { key: "md", label: "Mean deviation", format: 3 },
    ...models.map(({ name }) => ({ key: name, label: name, format: 2 })),
  ];
  const moves = models
    .slice(1)
    .filter(({ meanShift }) => isKnown(meanShift))
    .map(({ name, meanShift }) => `${formatSigned(meanShift)} under ${name}`);
  const note = moves.length > 0 && `The country's mean, against ${models[0].name}: ${moves.join(", ")}.`;
  return { topic, note, table: { columns, rows, previewRowCount: 10, metadata } };
});

registerFigure("weight-changes", () => {
  const cycleWeights = getItemWeightRows();
  if (!cycleWeights) return NO_WEIGHTS_CONTENT;
  const { models, topic, metadata } = cycleWeights;
  const shiftSizes = models.map(({ meanShift }, index) => (index ? Math.abs(meanShift ?? 0) : -1));
  const modelIndex = shiftSizes.indexOf(findMaximum(shiftSizes));
  const { name, meanShift } = models[modelIndex];
  const rows = cycleWeights.rows
    .map(({ item, md, relative }) => ({ item, md, weight_change: relative[modelIndex] - relative[0] }))
    .filter(({ md, weight_change }) => isKnown(md) && isKnown(weight_change));
  if (!rows.length) return NO_WEIGHTS_CONTENT;
  const points = rows.map(({ item, md, weight_change }) => ({ name: item, x: weight_change, y: md }));
  const [x, y] = ["x", "y"].map((key) => points.map((point) => point[key]));
  const tooltips = points.map(
    (point) =>
      `${escapeHtml(point.name)}: weight ${formatSigned(point.x, 2)}, mean deviation ${formatSigned(point.y, 3)}`,
  );
  const influentialPoints = points
    .toSorted((left, right) => Math.abs(right.x * right.y) - Math.abs(left.x * left.y))
    .slice(0, 6);
  const computeSpread = (values) => findMaximum(values) - findMinimum(values);
  const buildChart = (width) => ({
    traces: [
      createScatterTrace(x, y, tooltips, {
        color: points.map((point) => (point.x * point.y > 0 ? colors.up : colors.down)),
      }),
    ],
    layout: {
      height: 340,
      xaxis: createAxis(`Change in relative weight, from ${models[0].name} to ${name}`, { zeroline: true }),
      yaxis: createAxis("Mean deviation (above 0: does well)", { zeroline: true }),
      annotations: dropOverlappingPoints(
        influentialPoints,
        (computeSpread(x) * 80) / width,
        computeSpread(y) / 18,
      ).map((point) => createAnnotation(point)),
    },
  });
  const note =
    isKnown(meanShift) &&
    `Of the item functions, ${name} moves the mean of ${state.country} most: by ${formatSigned(meanShift)}.`;
  return { topic, note, buildChart, table: { getCsvRows: () => rows, metadata: { ...metadata, irf: name } } };
});
