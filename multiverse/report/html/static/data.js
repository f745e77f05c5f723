// Access to the JSON payload that payload.py writes, and numeric helpers.

const data = JSON.parse(document.getElementById("payload").textContent);
data.panels = [...document.querySelectorAll("script.panel")].map((panel) => JSON.parse(panel.textContent));
const colors = data.colors;

/** Decode a base64 array of the payload to a typed array, and cache the result. */
function decodeArray(encoded) {
  if (!encoded.array) {
    const text = atob(encoded.base64);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    encoded.array = new globalThis[`${encoded.arrayType}Array`](bytes.buffer);
  }
  return encoded.array;
}

/** Return a view of one row of an encoded row-major matrix. */
const getMatrixRow = (encoded, rowIndex, width) =>
  decodeArray(encoded).subarray(rowIndex * width, (rowIndex + 1) * width);

const isSamePeriod = (left, right) =>
  left.length === right.length && left.every((name, index) => name === right[index]);

function findPanel(period, statistic = state.statistic) {
  return data.panels.find(
    (panel) =>
      panel.statistic === statistic &&
      panel.subgroup === state.subgroup &&
      isSamePeriod(panel.period, period),
  );
}

const isKnown = Number.isFinite;
const createIndices = (length) => Array.from({ length }, (_, index) => index);
const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const findMinimum = (values) =>
  values.reduce((minimum, value) => (isKnown(value) ? Math.min(minimum, value) : minimum), Infinity);
const findMaximum = (values) =>
  values.reduce((maximum, value) => (isKnown(value) ? Math.max(maximum, value) : maximum), -Infinity);

function computeMedian(values) {
  const sorted = Float64Array.from(values.filter(isKnown)).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
