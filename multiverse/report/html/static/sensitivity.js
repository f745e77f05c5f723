// Sensitivity: variance shares, effects of single changes, and model error against sampling error.

const getSubjectPanel = ({ level, trend }) => (state.subject === "trend" && trend ? trend : level);

/** Return one sentence for each distinct `note` among `entries`. */
const groupNotes = (prefix, entries, getName) =>
  [...new Set(entries.map(({ note }) => note).filter(Boolean))].map((note) => {
    const names = entries.filter((entry) => entry.note === note).map(getName);
    return `${prefix} ${names.join(", ")} (${note}).`;
  });

registerFigure("shares", (view) => {
  const [panel, { selection }] = [getSubjectPanel(view), view];
  if (selection.universes.length < 2) return { note: SINGLE_UNIVERSE_NOTE };
  if (data.isSampled && !selection.matchesRun)
    return { note: `In a part of the grid, each choice's share ${REQUIRES_RUN_SETTINGS}` };
  const choices = computeVarianceShares(panel, selection).map((result, index) => ({
    ...result,
    name: data.factors[index].name,
    key: `choice ${index}`,
    isTested: result.shares.some(isKnown),
  }));
  const getTotalShare = (choice) => (choice.isTested ? sumValues(choice.shares) : -1);
  choices.sort((left, right) => getTotalShare(right) - getTotalShare(left));
  const rows = summarizePanel(panel, selection).map((row) => ({
    ...row,
    ...Object.fromEntries(
      choices.map(({ key, shares }) => [key, row.fixed ? null : shares[row.countryIndex]]),
    ),
  }));
  const columns = choices.map(({ name, key, isTested, note }) => ({
    key,
    name,
    label: name,
    format: "share",
    class: isTested ? "shaded" : "shaded untested",
    placeholder: isTested ? "fixed" : note.startsWith("untested") ? "untested" : "unknown",
    style: (row) => getShadeStyle(row[key]),
  }));
  const showsMainEffects = selection.matchesRun && panel.shares.measure === "main_effect";
  const note = [
    showsMainEffects &&
      "This is a sample of the grid, so these are main effects: they leave out interactions, and noise raises them.",
    data.factors.some(({ choices }) => choices.length > 1) &&
      "Choices joined by + count as one, because excluded combinations tie them together.",
    data.schemes[selection.scheme].isFitBased &&
      "Each option keeps its total weight by fit, but options are combined independently.",
    ...groupNotes(
      "No share for",
      choices.filter(({ isTested }) => !isTested),
      ({ name }) => name,
    ),
  ];
  if (!choices.some(({ isTested }) => isTested)) return { note };
  const table = {
    columns: [
      countryColumn,
      ...createErrorColumns([{ ...MODEL_ERROR, label: "Model error" }], {}),
      ...columns,
    ],
    rows: sortRows(rows, { key: "me", descending: true }),
    previewRowCount: 40,
    metadata: { ...getPanelMetadata(panel), measure: showsMainEffects ? "main_effect" : "share" },
  };
  return { topic: formatPanelTitle(panel), note, table };
});

/** List the enabled single changes from the reference, with their effects by country. */
function listSingleChanges(panel) {
  return panel.effects.changes.flatMap((change, index) => {
    const isJoint = change.choice.includes(data.factorSeparator);
    const labels = isJoint ? change.option.split(data.factorSeparator) : [change.option];
    const isDisabled = change.choice.split(data.factorSeparator).some((choiceName, position) => {
      const choice = data.choices.findIndex(({ name }) => name === choiceName);
      const option = data.choices[choice].options.findIndex(({ label }) => label === labels[position]);
      return state.disabledOptions[choice].has(option);
    });
    if (isDisabled) return [];
    const getValues = (name) => [...getMatrixRow(panel.effects[name], index, panel.countries.length)];
    return [{ ...change, effect: getValues("effect"), lower: getValues("lower"), upper: getValues("upper") }];
  });
}

const changeColumns = [
  { key: "choice", label: "Choice", format: "code" },
  { key: "option", label: "Changed to", format: "code" },
];
const describeMissingEffects = (changes) =>
  changes.length
    ? groupNotes("No effect is shown for", changes, ({ choice, option }) => `${choice}: ${option}`)
    : ["There is no other option to change to."];

registerFigure("moves", (view) => {
  const panel = getSubjectPanel(view);
  const changes = listSingleChanges(panel);
  const rows = changes
    .filter(({ note }) => !note)
    .map(({ choice, option, effect }) => {
      const sizes = effect.map(Math.abs);
      const countryIndex = sizes.indexOf(findMaximum(sizes));
      return {
        choice,
        option,
        effect,
        median: computeMedian(sizes),
        largest: effect[countryIndex],
        country: sizes[countryIndex] ? panel.countries[countryIndex] : null,
      };
    });
  if (!rows.length) return { note: describeMissingEffects(changes) };
  const columns = [
    ...changeColumns,
    createPlotColumn(rows, ({ effect }) => effect.map((size) => ["dot", size]), true),
    { key: "median", label: "Median size", format: 1, class: "strong" },
    { key: "largest", label: "Largest", format: "signed" },
    { key: "country", label: "in", format: "text" },
  ];
  const table = {
    columns,
    rows: sortRows(rows, { key: "median", descending: true }),
    previewRowCount: 20,
    metadata: getPanelMetadata(panel),
  };
  return { topic: formatPanelTitle(panel), note: describeMissingEffects(changes), table };
});

registerFigure("errors", (view) => {
  const { selection } = view;
  if (!data.computedErrors.se) return { note: "Sampling error was not computed." };
  if (!selection.hasAllOptions) return { note: HIDDEN_ERRORS_NOTE };
  if (selection.universes.length < 2) return { note: SINGLE_UNIVERSE_NOTE };
  const panels = data.statistics
    .map(({ name }) => findPanel(getSubjectPanel(view).period, name))
    .filter(Boolean);
  const rowsByPanel = panels.map((panel) => summarizePanel(panel, selection));
  const buildChart = (width) => {
    const columnCount = Math.min(panels.length, Math.max(2, Math.min(4, Math.floor(width / 165))));
    const [left, gap, topMargin, bottomMargin] = [44, 36, 44, 44];
    const sideLength = Math.min(280, (width - left - 8 - gap * (columnCount - 1)) / columnCount);
    const height = Math.ceil(panels.length / columnCount) * (sideLength + topMargin + bottomMargin);
    const layout = { height, margin: { l: 0, r: 0, t: 0, b: 0 }, annotations: [] };
    const traces = panels.flatMap((panel, index) => {
      const plottedRows = rowsByPanel[index].filter((row) => isKnown(row.se) && isKnown(row.me_corrected) && !row.fixed);
      const range = [0, 1.08 * findMaximum([0.1, ...plottedRows.flatMap((row) => [row.se, row.me_corrected])])];
      const [x, y] = [
        left + (index % columnCount) * (sideLength + gap),
        topMargin + Math.floor(index / columnCount) * (sideLength + topMargin + bottomMargin),
      ];
      const axisSuffix = index ? index + 1 : "";
      const axisDefaults = { range, automargin: false, nticks: 5, showline: true, linecolor: colors.border };
      layout[`xaxis${axisSuffix}`] = createAxis("Sampling error", {
        ...axisDefaults,
        domain: [x / width, (x + sideLength) / width],
        anchor: `y${axisSuffix}`,
      });
      layout[`yaxis${axisSuffix}`] = createAxis(index % columnCount ? "" : "Model error beyond chance", {
        ...axisDefaults,
        domain: [1 - (y + sideLength) / height, 1 - y / height],
        anchor: `x${axisSuffix}`,
      });
      const aboveDiagonalCount = plottedRows.filter((row) => row.me_corrected > row.se).length;
      const finding = plottedRows.length
        ? `above the line: ${aboveDiagonalCount} of ${plottedRows.length}`
        : rowsByPanel[index][0].fixed
          ? "fixed by definition"
          : "error unknown";
      const text = `<b>${escapeHtml(getStatistic(panel).label)}</b><br>${finding}`;
      const titleOptions = {
        xref: "paper",
        yref: "paper",
        yanchor: "bottom",
        xshift: 0,
        align: "left",
        text,
      };
      layout.annotations.push(
        createAnnotation({ x: x / width, y: 1 - (y - 4) / height, name: "" }, titleOptions),
      );
      const tooltips = plottedRows.map(
        (row) =>
          `<b>${escapeHtml(row.country)}</b><br>Model beyond chance ${formatDecimal(row.me_corrected)}<br>Sampling ${row.lower_bound ? "≥ " : ""}${formatDecimal(row.se)}`,
      );
      const axes = { xaxis: `x${axisSuffix}`, yaxis: `y${axisSuffix}` };
      return [
        createLineTrace(range, range, { color: colors["light-gray"], width: 1 }, axes),
        createScatterTrace(
          plottedRows.map(({ se }) => se),
          plottedRows.map((row) => row.me_corrected),
          tooltips,
          { color: colors.model, opacity: 0.75, size: 7 },
          axes,
        ),
      ];
    });
    return { traces, layout };
  };
  const getCsvRows = () =>
    panels.flatMap((panel, index) =>
      rowsByPanel[index].map(({ country, se, le, me, me_corrected, lower_bound }) => ({
        country,
        ...getPanelMetadata(panel),
        se,
        le,
        me,
        me_corrected,
        lower_bound,
      })),
    );
  const note =
    rowsByPanel.flat().some((row) => row.lower_bound) &&
    "The sampling errors include lower bounds, so points may lie further right.";
  return { topic: getSubjectPanel(view).label, note, buildChart, table: { getCsvRows } };
});
