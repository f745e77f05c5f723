// Summaries under the selected options and weighting scheme. Values computed in Python are used where they
// apply; the rest are recomputed here, by the definitions in the manual.

const universeCount = data.universeIds.length;
const universeByCell = decodeArray(data.universeByCell);

function sumByUniverse(cellWeights) {
  const weights = new Float64Array(universeCount);
  cellWeights.forEach((weight, cell) => (weights[universeByCell[cell]] += weight));
  return weights;
}

/**
 * Return cell weights: base weight times exp(-criterion / 2), rescaled so that each comparable set keeps its
 * total base weight.
 */
function computeCriterionWeights(baseWeights, criterion) {
  const prior = sumByUniverse(baseWeights);
  const factors = new Float64Array(universeCount);
  const members = new Map(data.comparableSets.map((comparableSet) => [comparableSet, []]));
  prior.forEach(
    (weight, universe) => weight > 0 && members.get(data.comparableSets[universe]).push(universe),
  );
  for (const comparableSet of members.values()) {
    const best = findMinimum(comparableSet.map((universe) => criterion[universe]));
    for (const universe of comparableSet) factors[universe] = Math.exp((best - criterion[universe]) / 2);
    const scale =
      sumValues(comparableSet.map((universe) => prior[universe])) /
      sumValues(comparableSet.map((universe) => prior[universe] * factors[universe]));
    for (const universe of comparableSet) factors[universe] *= scale;
  }
  return baseWeights.map((weight, cell) => weight * factors[universeByCell[cell]]);
}

/** Select the universes that have a cell with no disabled option, and weight them under `schemeName`. */
function selectUniverses(schemeName) {
  const scheme = data.schemes.findIndex(({ name }) => name === schemeName);
  const { criterion, weightByCell } = data.schemes[scheme];
  const isCellEnabled = new Uint8Array(universeByCell.length).fill(1);
  data.choices.forEach((choice, index) =>
    decodeArray(choice.optionByCell).forEach(
      (option, cell) => state.disabledOptions[index].has(option) && (isCellEnabled[cell] = 0),
    ),
  );
  const hasAllOptions = state.disabledOptions.every((options) => !options.size);
  const maskWeights = (encoded) => decodeArray(encoded).map((weight, cell) => weight * isCellEnabled[cell]);
  const baseWeights = maskWeights(data.schemes.find(({ name }) => name === data.baseScheme).weightByCell);
  const unscaled =
    criterion && !hasAllOptions ? computeCriterionWeights(baseWeights, criterion) : maskWeights(weightByCell);
  const total = sumValues(unscaled);
  const cellWeights = unscaled.map((weight) => weight / total);
  const enabledCellCounts = sumByUniverse(isCellEnabled);
  return {
    scheme,
    hasAllOptions,
    matchesRun: hasAllOptions && schemeName === data.weighting,
    hasWeight: total > 0,
    universes: createIndices(universeCount).filter((universe) => enabledCellCounts[universe]),
    weights: sumByUniverse(cellWeights),
    cellWeights,
    baseWeights,
    cells: createIndices(isCellEnabled.length).filter((cell) => isCellEnabled[cell]),
    rowCache: new Map(),
  };
}

/** Return one country's estimate in every finished universe. */
function decodeEstimates(panel, countryIndex) {
  const quantized = getMatrixRow(panel.quantized, countryIndex, universeCount);
  const values = new Float64Array(universeCount);
  const [offset, stepSize] = [panel.offsets[countryIndex], panel.stepSizes[countryIndex]];
  for (let universe = 0; universe < universeCount; universe++)
    values[universe] = offset + stepSize * quantized[universe];
  return values;
}

function computeMoments(values, { universes, weights }) {
  const origin = values[universes[0]];
  let [mean, variance, minimum, maximum] = [0, 0, Infinity, -Infinity];
  for (const universe of universes) {
    mean += weights[universe] * (values[universe] - origin);
    minimum = Math.min(minimum, values[universe]);
    maximum = Math.max(maximum, values[universe]);
  }
  for (const universe of universes) variance += weights[universe] * (values[universe] - origin - mean) ** 2;
  return { estimate: origin + mean, me: Math.sqrt(variance), minimum, maximum };
}

/**
 * Return one row per country, with the columns of the summary tables. Errors that do not apply to
 * `selection` are undefined.
 */
function summarizePanel(panel, selection) {
  if (selection.rowCache.has(panel)) return selection.rowCache.get(panel);
  const { hasAllOptions, matchesRun, scheme, universes, weights } = selection;
  const rows = panel.countries.map((country, countryIndex) => {
    const pickStored = (...names) =>
      Object.fromEntries(names.map((name) => [name, panel.summary[name]?.[countryIndex]]));
    const row = {
      country,
      countryIndex,
      ...pickStored("reference", "rank_reference", "fixed", "lower_bound", "official", "official_se"),
    };
    if (matchesRun) return Object.assign(row, pickStored(...Object.keys(panel.summary)));
    if (hasAllOptions) {
      Object.assign(row, pickStored("minimum", "maximum"));
      for (const [name, values] of Object.entries(panel.byScheme)) row[name] = values[scheme][countryIndex];
    } else Object.assign(row, computeMoments(decodeEstimates(panel, countryIndex), selection));
    const ranksOrSigns = getMatrixRow(panel.ranks ?? panel.signs, countryIndex, universeCount);
    if (panel.ranks) {
      const ranks = universes.map((universe) => ranksOrSigns[universe]);
      return Object.assign(row, { rank_best: findMinimum(ranks), rank_worst: findMaximum(ranks) });
    }
    const sumWeightsWithSign = (sign) =>
      sumValues(universes.map((universe) => (ranksOrSigns[universe] === sign) * weights[universe]));
    return Object.assign(row, { share_rising: sumWeightsWithSign(1), share_falling: sumWeightsWithSign(-1) });
  });
  for (const row of rows) row.rank ??= 1 + rows.filter((rival) => rival.estimate > row.estimate).length;
  rows.sort((left, right) => left.rank - right.rank);
  selection.rowCache.set(panel, rows);
  return rows;
}

/** Return, for each rank, the total weight of the universes in which the country has it. */
function computeRankShares(panel, countryIndex, { universes, weights }) {
  const ranks = getMatrixRow(panel.ranks, countryIndex, universeCount);
  const shares = panel.countries.map(() => 0);
  for (const universe of universes) shares[ranks[universe] - 1] += weights[universe];
  return shares;
}

/**
 * Return a [country][other country] matrix of the weight and count of universes in which the first ranks
 * higher.
 */
function computeSharesAbove(panel, { universes, weights }) {
  const countryCount = panel.countries.length;
  const ranks = createIndices(countryCount).map((countryIndex) =>
    getMatrixRow(panel.ranks, countryIndex, universeCount),
  );
  const selected = Int32Array.from(universes);
  const rankRanges = ranks
    .map((countryRanks) => universes.map((universe) => countryRanks[universe]))
    .map((countryRanks) => [findMinimum(countryRanks), findMaximum(countryRanks)]);
  const comparePair = (countryIndex, otherIndex) => {
    if (rankRanges[countryIndex][1] < rankRanges[otherIndex][0]) return { share: 1, count: selected.length };
    if (rankRanges[countryIndex][0] >= rankRanges[otherIndex][1]) return { share: 0, count: 0 };
    const [countryRanks, otherRanks] = [ranks[countryIndex], ranks[otherIndex]];
    let [share, count] = [0, 0];
    for (let index = 0; index < selected.length; index++) {
      // The sign bit of the difference, since a branch here would be hard to predict.
      const isAbove = (countryRanks[selected[index]] - otherRanks[selected[index]]) >>> 31;
      share += isAbove * weights[selected[index]];
      count += isAbove;
    }
    return { share, count };
  };
  return createIndices(countryCount).map((countryIndex) =>
    createIndices(countryCount).map((otherIndex) => comparePair(countryIndex, otherIndex)),
  );
}

/**
 * Return cell weights that keep the factors independent. Under weights by fit, a base weight is multiplied,
 * for each of its options, by that option's total weight over its total base weight.
 */
function computeIndependentWeights({ scheme, cells, cellWeights, baseWeights }) {
  if (!data.schemes[scheme].isFitBased) return cellWeights;
  const weights = baseWeights.slice();
  for (const { choices } of data.factors) {
    const leaders = findGroupLeaders(cells, (choice) => choices.includes(choice));
    const [totals, baseTotals] = [new Float64Array(cells.length), new Float64Array(cells.length)];
    cells.forEach((cell, position) => {
      totals[leaders[position]] += cellWeights[cell];
      baseTotals[leaders[position]] += baseWeights[cell];
    });
    cells.forEach((cell, position) => {
      weights[cell] *= totals[leaders[position]] / (baseTotals[leaders[position]] || 1);
    });
  }
  const total = sumValues(weights);
  return weights.map((weight) => weight / total);
}

/** Return, per factor, a `note` or each country's total effect: E[Var(estimate | other factors)] / Var. */
function computeVarianceShares(panel, selection) {
  const { values, notes } = panel.shares;
  if (selection.matchesRun) return values.map((shares, index) => ({ shares, note: notes[index] }));
  const cellWeights = computeIndependentWeights(selection);
  const cells = selection.cells.filter((cell) => cellWeights[cell] > 0);
  const weights = Float64Array.from(cells.map((cell) => cellWeights[cell]));
  const universes = Int32Array.from(cells.map((cell) => universeByCell[cell]));
  const estimatesByCountry = panel.countries.map((_, countryIndex) => decodeEstimates(panel, countryIndex));
  const weightedUniverses = { universes: selection.universes, weights: sumByUniverse(cellWeights) };
  const modelErrors = estimatesByCountry.map((estimates) => computeMoments(estimates, weightedUniverses).me);
  return data.factors.map(({ choices }, index) => {
    const groupLeaders = findGroupLeaders(cells, (choice) => !choices.includes(choice));
    if (data.isSampled) return { shares: [], note: notes[index] };
    if (groupLeaders.every((leader, position) => universes[leader] === universes[position]))
      return { shares: [], note: "untested: no two universes with weight differ in this choice alone" };
    const computeShare = (estimates, countryIndex) =>
      modelErrors[countryIndex] > data.negligibleError
        ? computeWithinGroupVariance(estimates, universes, weights, groupLeaders) /
          modelErrors[countryIndex] ** 2
        : 0;
    return { shares: estimatesByCountry.map(computeShare), note: "" };
  });
}

/**
 * Group `cells` that agree in each choice whose index satisfies `isHeldFixed`, and return for each the
 * position of its group's first cell.
 */
function findGroupLeaders(cells, isHeldFixed) {
  let leaders = new Int32Array(cells.length);
  data.choices.forEach((choice, index) => {
    if (!isHeldFixed(index)) return;
    const [options, leaderByKey] = [decodeArray(choice.optionByCell), new Map()];
    leaders = leaders.map((leader, position) => {
      const key = leader * choice.options.length + options[cells[position]];
      if (!leaderByKey.has(key)) leaderByKey.set(key, position);
      return leaderByKey.get(key);
    });
  });
  return leaders;
}

function computeWithinGroupVariance(values, universes, weights, groupLeaders) {
  const [groupWeights, groupSums] = [
    new Float64Array(groupLeaders.length),
    new Float64Array(groupLeaders.length),
  ];
  let variance = 0;
  for (let index = 0; index < groupLeaders.length; index++) {
    const offset = values[universes[index]] - values[universes[groupLeaders[index]]];
    groupWeights[groupLeaders[index]] += weights[index];
    groupSums[groupLeaders[index]] += weights[index] * offset;
    variance += weights[index] * offset * offset;
  }
  for (let index = 0; index < groupLeaders.length; index++)
    if (groupWeights[index]) variance -= (groupSums[index] * groupSums[index]) / groupWeights[index];
  return Math.max(variance, 0);
}

/** List the "choice: option" labels of `universe`, omitting the choices that have no effect in it. */
function listOptionLabels(universe) {
  return data.choices.flatMap((choice) => {
    const option = choice.options[decodeArray(choice.optionByUniverse)[universe]];
    return option ? [`${choice.name}: ${option.label}`] : [];
  });
}
