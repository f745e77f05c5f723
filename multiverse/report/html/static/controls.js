// Event handlers of the controls. Each updates `state` and re-renders the page.

const queryAll = (selector) => [...document.querySelectorAll(selector)];
const optionCheckboxes = queryAll("[data-choice]");

function buildCurrentView() {
  const schemeSelections = data.schemes.map(({ name }) => selectUniverses(name));
  const disabledLabels = data.choices.flatMap(({ name, options }, index) =>
    [...state.disabledOptions[index]].map((option) => `${name}: ${options[option].label}`),
  );
  return {
    schemeSelections,
    selection: schemeSelections[data.schemes.findIndex(({ name }) => name === state.scheme)],
    level: findPanel([state.cycle]),
    trend: data.trendPeriods.length ? findPanel(data.trendPeriods[state.trend]) : undefined,
    metadata: { weighting: state.scheme, options_off: disabledLabels.join("; ") },
  };
}

function updateStatus({ selection, metadata }) {
  const scheme = data.schemes[selection.scheme];
  const sentences = [
    `${formatDecimal(selection.universes.length, 0)} of ${formatCount(universeCount, "universe")}.`,
    `Weights: ${scheme.label}.`,
    metadata.options_off && `Off: ${metadata.options_off}.`,
    !selection.hasAllOptions &&
      scheme.name === "stacking" &&
      "Stacking weights are rescaled, not fitted again.",
  ];
  document.getElementById("status").textContent = sentences.filter(Boolean).join(" ");
  document.getElementById("reset").hidden = selection.matchesRun;
  document.body.classList.toggle("changed", !selection.matchesRun);
  document.body.classList.toggle("options-off", !selection.hasAllOptions);
}

function updatePage() {
  for (const control of queryAll("[data-state]")) control.value = state[control.dataset.state];
  for (const box of optionCheckboxes)
    box.checked = !state.disabledOptions[box.dataset.choice].has(Number(box.value));
  const view = buildCurrentView();
  if (data.panels.length) updateStatus(view);
  renderAllFigures(view);
}

function setState(name, value) {
  state[name] = value;
  updatePage();
}

for (const control of queryAll("[data-state]"))
  control.addEventListener("change", () => setState(control.dataset.state, control.value));

for (const box of optionCheckboxes)
  box.addEventListener("change", () => {
    state.disabledOptions[box.dataset.choice][box.checked ? "delete" : "add"](Number(box.value));
    updatePage();
  });

document.getElementById("reset")?.addEventListener("click", () => {
  for (const options of state.disabledOptions) options.clear();
  setState("scheme", data.weighting);
  document.querySelector("#switches summary").focus();
});

document.getElementById("switches")?.addEventListener("keydown", ({ key, currentTarget }) => {
  if (key !== "Escape") return;
  currentTarget.open = false;
  currentTarget.querySelector("summary").focus();
});

let renderedWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== renderedWidth) renderAllFigures();
  renderedWidth = innerWidth;
});
for (const event of ["beforeprint", "afterprint"])
  addEventListener(event, () => {
    isPrinting = event === "beforeprint";
    renderAllFigures();
  });

if (data.panels.length) {
  // Preselect the country with the widest rank range, preferring countries that have a trend.
  const { countries, summary } = findPanel([state.cycle]);
  const withTrend = new Set(data.trendPeriods.length ? findPanel(data.trendPeriods[0]).countries : []);
  const widths = countries.map(
    (country, countryIndex) =>
      summary.rank_worst[countryIndex] -
      summary.rank_best[countryIndex] +
      withTrend.has(country) * countries.length,
  );
  state.country = countries[widths.indexOf(findMaximum(widths))];
}
updatePage();
