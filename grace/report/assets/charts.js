// Bar charts. They are rows of text with a bar behind the number, so they reflow and suit screen readers.

const ROWS_SHOWN = 12;

// Returns a function that maps the range from `low` to `high` onto [0, 1], with clamping.
const createScale = (low, high) => (value) => Math.min(1, Math.max(0, (value - low) / (high - low || 1)));

function renderTrack(scale, value, interval, kind) {
  const renderSpan = (name, a, b) =>
    h("i", { class: name, "--from": scale(Math.min(a, b)), "--to": scale(Math.max(a, b)) });
  return h(
    "span",
    { class: `track ${kind}`, "aria-hidden": true },
    renderSpan("bar", 0, value),
    scale(0) > 0 && renderSpan("zero", 0, 0),
    interval && renderSpan("whisker", ...interval),
  );
}

function createChartScale(chart) {
  if (chart.unit === "%") return createScale(0, 100);
  const figures = chart.rows.flatMap((row) => row.figures).filter(Boolean);
  const extent = Math.max(2, ...figures.flatMap((f) => [f.value ?? 0, ...(f.interval ?? [])].map(Math.abs)));
  return createScale(-extent, extent);
}

function renderFigureLine(figure, run, chart, scale) {
  const runLabel = isPair && chart.isByRun && h("span", { class: "unseen" }, `${data.runs[run].name}: `);
  if (!figure) return null;
  if (figure.value === null) return h("div", { class: "line" }, renderMuted(runLabel, "not defined"));
  const unit = figure.unit ?? chart.unit;
  const kind = isPair && chart.isByRun ? `run-${run}` : figure.group ? getGroupClass(figure.group) : "run-0";
  const annotation = figure.remark ?? (figure.n ? `n = ${formatInteger(figure.n)}` : "");
  const isOnAxis = unit === chart.unit;
  return h(
    "div",
    { class: "line" },
    isOnAxis
      ? renderTrack(scale, figure.value, figure.interval, kind)
      : renderMuted(isPair ? renderSwatch(kind, annotation) : annotation),
    h(
      "span",
      { class: "value" },
      runLabel,
      h("b", {}, formatFixed(figure.value, getDigitCount(unit), chart.unit !== "%"), unit === "%" && "%"),
      " ",
      renderMuted(formatInterval(figure, unit), !isOnAxis && ` ${unit}`),
      isOnAxis && annotation && h("small", {}, " ", annotation),
    ),
  );
}

function renderIntervalChart(source) {
  const chart = { ...source, isByRun: source.rows[0].figures.length > 1 };
  const scale = createChartScale(chart);
  const renderRow = (row, index) => [
    row.heading && row.heading !== chart.rows[index - 1]?.heading && h("h4", {}, row.heading),
    h(
      "div",
      { class: "row" },
      h("bdi", { class: "label" }, row.label),
      h(
        "div",
        {},
        row.figures.map((figure, run) => renderFigureLine(figure, run, chart, scale)),
      ),
    ),
  ];
  const rows = h("div", { class: "rows" });
  const expandButton = renderCollapsible(rows, chart.rows, ROWS_SHOWN, renderRow);
  const title = h("h3", {}, chart.title, chart.unit === "points" && renderMuted(", in points"));
  return h(
    "div",
    { class: "card chart" },
    title,
    renderNote(chart.note),
    chart.isByRun && renderRunLegend(),
    rows,
    expandButton,
  );
}

// Small bars with no interval. An item has `label`, `value`, `shown` for the value, and `isMarked`.
function renderCountChart(items, top, run) {
  const scale = createScale(0, top);
  const row = ({ label, value, shown, isMarked }) =>
    h(
      "li",
      { class: isMarked ? "marked" : null },
      h("bdi", { title: label }, label),
      renderTrack(scale, value, null, isMarked ? "right" : `run-${run}`),
      h("span", { class: "value" }, shown ?? formatInteger(value), isMarked && renderVerdict(1)),
    );
  return h("ul", { class: "counts" }, items.map(row));
}
