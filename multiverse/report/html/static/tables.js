// Sortable tables and their CSV export.
//
// A column is { key, label, format }, with the formats of `TableSpec` in sheets.py. Optional properties:
// `renderCell(row)`, `renderHeading()`, `placeholder` (text for a missing value), `lowerBoundKey` (the key
// that flags lower bounds), `isPValue` and `isCsvOnly`.

const isTextColumn = (column) => ["text", "prose", "code"].includes(column.format);

function renderCellContent(column, row) {
  const value = row[column.key];
  if (column.renderCell) return column.renderCell(row);
  if (value == null || Number.isNaN(value))
    return createElement("span", { class: "missing" }, column.placeholder ?? "–");
  // Non-breaking spaces keep each "choice: option" pair on one line.
  if (column.key === "options") return value.replaceAll(": ", ":\u00a0");
  if (column.format === "prose") {
    const parts = value
      .split(/`([^`]+)`/)
      .map((part, index) => (index % 2 ? createElement("code", {}, part) : part));
    return createElement("span", {}, ...parts);
  }
  if (isTextColumn(column)) return `${value}`;
  const smallest = 10 ** -column.format;
  if (column.isPValue && value < smallest) return `<${formatDecimal(smallest, column.format)}`;
  const text =
    column.format === "share"
      ? formatPercent(value)
      : column.format === "signed"
        ? formatSigned(value)
        : formatDecimal(value, column.format);
  return row[column.lowerBoundKey] ? `≥\u202f${text}` : text;
}

function sortRows(rows, { key, descending }) {
  const isMissing = (value) => value == null || Number.isNaN(value);
  const compareValues = (left, right) =>
    typeof left === "string" ? left.localeCompare(right, "en", { numeric: true }) : left - right;
  return rows.toSorted(
    ({ [key]: left }, { [key]: right }) =>
      isMissing(left) - isMissing(right) ||
      (isMissing(left) ? 0 : compareValues(left, right) * (descending ? -1 : 1)),
  );
}

/** Render `table` in `container`. `tableState` keeps the sort order and expansion between renders. */
function renderTable(container, table, tableState) {
  const columns = table.columns.filter(({ isCsvOnly }) => !isCsvOnly);
  const rows = tableState.key ? sortRows(table.rows, tableState) : table.rows;
  const isTruncated =
    table.previewRowCount && !tableState.isExpanded && rows.length > table.previewRowCount + 3;
  const getClassNames = (column) =>
    [column.format === "code" ? "code" : isTextColumn(column) ? "text" : "number", column.class]
      .filter(Boolean)
      .join(" ");
  const renderHeading = (column, index) => {
    const order = tableState.key === column.key && (tableState.descending ? "descending" : "ascending");
    const sortByColumn = () => {
      tableState.descending = order
        ? !tableState.descending
        : !isTextColumn(column) && !column.key.includes("rank");
      tableState.key = column.key;
      renderTable(container, table, tableState);
      container.querySelectorAll("th")[index].querySelector("button").focus();
    };
    const content = column.renderHeading?.() ?? column.label;
    return createElement(
      "th",
      { scope: "col", class: getClassNames(column), "aria-sort": column.key && order },
      column.key ? createElement("button", { type: "button", click: sortByColumn }, content) : content,
    );
  };
  const renderRow = (row) =>
    createElement(
      "tr",
      {},
      ...columns.map((column) =>
        createElement(
          "td",
          { class: getClassNames(column), "data-key": column.key, style: column.style?.(row) },
          renderCellContent(column, row),
        ),
      ),
    );
  const expandTable = () => {
    tableState.isExpanded = true;
    renderTable(container, table, tableState);
    container.firstChild.focus({ preventScroll: true });
  };
  const scrollLeft = container.firstChild?.scrollLeft;
  container.replaceChildren(
    createElement(
      "div",
      { class: "scroll", tabindex: -1 },
      createElement(
        "table",
        {},
        createElement("thead", {}, createElement("tr", {}, ...columns.map(renderHeading))),
        createElement(
          "tbody",
          {},
          ...rows.slice(0, isTruncated ? table.previewRowCount : undefined).map(renderRow),
        ),
      ),
    ),
  );
  if (scrollLeft) container.firstChild.scrollLeft = scrollLeft;
  if (isTruncated) {
    const expandButton = createElement(
      "button",
      { type: "button", class: "link", click: expandTable },
      "Show all",
    );
    container.append(
      createElement(
        "p",
        { class: "truncation-note" },
        `${table.previewRowCount} of ${formatCount(rows.length, "row")}. `,
        expandButton,
      ),
    );
  }
}

/**
 * Quote a CSV field. Text that a spreadsheet would evaluate gets a leading apostrophe, as in the run's CSV
 * files.
 */
function formatCsvField(value) {
  if (typeof value !== "string") return isKnown(value) || typeof value === "boolean" ? `${value}` : "";
  const isFormula =
    new RegExp(data.formulaPattern).test(value) && !new RegExp(`^${data.negativeNumberPattern}$`).test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/** Download `table` as CSV. If defined, `table.getCsvRows()` replaces the displayed rows. */
function downloadCsv(name, table, tableState) {
  const rows = table.getCsvRows?.() ?? (tableState.key ? sortRows(table.rows, tableState) : table.rows);
  const columns = table.getCsvRows
    ? Object.keys(rows[0] ?? {}).map((key) => ({ key }))
    : table.columns.filter(({ key }) => key);
  const flagColumns = columns.flatMap(({ lowerBoundKey }) => (lowerBoundKey ? [{ key: lowerBoundKey }] : []));
  const fields = [...columns, ...flagColumns];
  const metadata = Object.entries(table.metadata ?? {});
  const records = [
    [...fields.map((column) => column.name ?? column.key), ...metadata.map(([key]) => key)],
    ...rows.map((row) => [...fields.map(({ key }) => row[key]), ...metadata.map(([, value]) => value)]),
  ];
  const text = records.map((record) => `${record.map(formatCsvField).join(",")}\r\n`).join("");
  // Excel reads UTF-8 only after a byte-order mark.
  const byteOrderMark = /\P{ASCII}/u.test(text) ? "\ufeff" : "";
  const url = URL.createObjectURL(new Blob([byteOrderMark, text], { type: "text/csv" }));
  createElement("a", { href: url, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

/** Return the inline style of a table cell whose color intensity is `share`. */
function getShadeStyle(share, color = colors["up-soft"]) {
  return share > 0
    ? `background: color-mix(in srgb, ${color} ${(100 * Math.min(share, 1)).toFixed(0)}%, white)`
    : null;
}
