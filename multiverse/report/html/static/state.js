// The current values of the controls.

const state = {
  statistic: (data.statistics.find(({ name }) => name === "mean") ?? data.statistics[0]).name,
  cycle: data.cycles.at(-1).name,
  subgroup: "all",
  scheme: data.weighting,
  trend: "0",
  subject: "level",
  ranks: "choices",
  pairs: "sign",
  country: undefined,
  // For each choice, the indices of its disabled options.
  disabledOptions: data.choices.map(() => new Set()),
};
