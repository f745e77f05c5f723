// Number formatting and DOM construction. Names from the data are only ever inserted as text nodes.

const numberFormats = createIndices(5).map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      signDisplay: "negative",
    }),
);

const formatDecimal = (value, digits = 1) =>
  isKnown(value) ? numberFormats[digits].format(value).replace("-", "−") : "unknown";

const formatSigned = (value, digits = 1) =>
  (value >= 0.5 / 10 ** digits ? "+" : "") + formatDecimal(value, digits);

/** Format `share` as a percentage; only exact 0 and 1 are shown as 0% and 100%. */
function formatPercent(share) {
  if (!isKnown(share)) return "unknown";
  if (share > 1e-12 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 1 - 1e-9 ? ">99%" : `${Math.round(100 * share)}%`;
}

const formatRange = (low, high) => (low === high ? `${low}` : `${low}–${high}`);
const formatCount = (count, noun) => `${formatDecimal(count, 0)} ${noun}${count === 1 ? "" : "s"}`;
const getStatistic = (panel) => data.statistics.find(({ name }) => name === panel.statistic);

/** Format a title such as "Mean, 2023" or "Change in mean, 2013 to 2023". */
function formatPanelTitle(panel) {
  const { label } = getStatistic(panel);
  const quantity = panel.period.length === 2 ? `Change in ${label[0].toLowerCase()}${label.slice(1)}` : label;
  return [quantity, panel.label, panel.subgroup !== "all" && panel.subgroup].filter(Boolean).join(", ");
}

/** Create an element. Function-valued `attributes` become event listeners; null and false are skipped. */
function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

/** Escape `text`, because Plotly interprets some tags and entities in labels. */
const escapeHtml = (text) =>
  `${text}`.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Truncate `text` in the middle, because labels often differ only at the end. */
const truncateLabel = (text, maxLength) =>
  text.length > maxLength ? `${text.slice(0, maxLength - 7)}…${text.slice(-6)}` : text;
