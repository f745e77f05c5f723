// Model weights: where each scheme puts its weight, and the ranking that follows.

registerFigure("option-weights", ({ schemeSelections }) => {
  const rows = data.choices.flatMap((choice) => {
    const options = decodeArray(choice.optionByCell);
    const totals = schemeSelections.map(({ cellWeights }) => {
      const weights = choice.options.map(() => 0);
      cellWeights.forEach((weight, cell) => (weights[options[cell]] += weight));
      return weights;
    });
    const isVaried =
      choice.options.length > 1 && decodeArray(choice.optionByUniverse).some((option) => option >= 0);
    return (isVaried ? choice.options : []).map(({ label }, option) => ({
      choice: choice.name,
      option: label,
      ...Object.fromEntries(data.schemes.map(({ name }, scheme) => [name, totals[scheme][option]])),
    }));
  });
  if (!rows.length) return { note: "No choice was varied." };
  const columns = data.schemes.map(({ name, label }) => ({
    key: name,
    label,
    format: "share",
    class: "shaded",
    style: (row) => getShadeStyle(row[name]),
  }));
  return {
    table: {
      columns: [changeColumns[0], { ...changeColumns[1], label: "Option" }, ...columns],
      rows,
      previewRowCount: 24,
    },
  };
});

registerFigure("scheme-ranks", ({ level, selection, schemeSelections }) => {
  const rows = summarizePanel(level, selection).map(({ country, countryIndex, rank }) => ({
    country,
    countryIndex,
    rank,
  }));
  const columns = data.schemes.flatMap(({ name, label }, scheme) => {
    const schemeRows = new Map(
      (schemeSelections[scheme].hasWeight ? summarizePanel(level, schemeSelections[scheme]) : []).map(
        (row) => [row.countryIndex, row],
      ),
    );
    for (const row of rows)
      for (const key of ["rank", "estimate", "me"])
        row[`${key}_${name}`] = schemeRows.get(row.countryIndex)?.[key];
    const getRankGain = (row) => row.rank - row[`rank_${name}`];
    const formatRankGain = (row) =>
      getRankGain(row) ? `${getRankGain(row) > 0 ? "▲" : "▼"}${Math.abs(getRankGain(row))}` : "";
    const renderHeading = () =>
      createElement("span", {}, createElement("b", {}, label), createElement("br"), "Estimate");
    return [
      { key: `estimate_${name}`, renderHeading, format: 1, class: "column-group-start" },
      { key: `me_${name}`, isCsvOnly: true },
      {
        key: `rank_${name}`,
        label: "Rank",
        renderCell: (row) =>
          createElement(
            "span",
            {},
            `${row[`rank_${name}`] ?? "–"}`,
            createElement("small", { class: getRankGain(row) > 0 ? "rose" : "fell" }, formatRankGain(row)),
          ),
        class: "rank-change",
      },
    ];
  });
  const movedRows = rows.filter((row) =>
    data.schemes.some(({ name }) => Math.abs(row[`rank_${name}`] - row.rank) > 0),
  );
  const note =
    rows.length > 1 && `The scheme changes the rank of ${movedRows.length} of ${rows.length} countries.`;
  return {
    topic: formatPanelTitle(level),
    note,
    table: {
      columns: [countryColumn, ...columns],
      rows,
      previewRowCount: 40,
      metadata: getPanelMetadata(level),
    },
  };
});
