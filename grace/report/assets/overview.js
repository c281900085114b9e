// The sections about a run as a whole: headline figures, charts and setup.

function renderTileFigure(figure, run, unit) {
  const value = figure?.value ?? null;
  const annotation = [
    figure && formatInterval(figure, unit),
    figure?.remark,
    figure?.n && `n = ${formatInteger(figure.n)}`,
  ];
  return h(
    "div",
    { class: "figure" },
    isPair && renderRunKey(run),
    h("strong", {}, value === null ? "–" : [formatFixed(value, getDigitCount(unit)), h("small", {}, unit)]),
    renderMuted(annotation.filter(Boolean).map((part) => [h("span", {}, part), " "])),
  );
}

function renderTile({ label, unit, meaning, figures, difference }) {
  return h(
    "div",
    { class: "card tile" },
    h("h2", {}, label),
    h(
      "div",
      { class: "figures" },
      figures.map((figure, run) => renderTileFigure(figure, run, unit)),
    ),
    typeof difference?.value === "number" &&
      h(
        "p",
        {},
        h("b", {}, formatFixed(difference.value, 1, true), " points "),
        renderMuted(formatInterval(difference, "points"), " paired"),
      ),
    renderNote(meaning),
  );
}

function renderSetupTable({ title, rows }, index) {
  const hasDifference = ([, ...values]) => new Set(values.map(String)).size > 1;
  const changed = rows.filter(hasDifference);
  const renderRow = (cells) =>
    h(
      "tr",
      { class: hasDifference(cells) ? "differs" : null },
      h("th", { scope: "row" }, cells[0]),
      cells.slice(1).map((value) => h("td", {}, String(value ?? "–"))),
    );
  const head = h(
    "tr",
    {},
    h("th", {}, "Name"),
    data.runs.map((_, run) => h("th", {}, renderRunKey(run))),
  );
  return h(
    "details",
    { open: index === 0 ? "" : null },
    h(
      "summary",
      {},
      title,
      changed.length > 0 && renderMuted(` · ${formatCount(changed.length, "difference")}, shown first`),
    ),
    h(
      "table",
      {},
      isPair && h("thead", {}, head),
      h("tbody", {}, [...changed, ...rows.filter((r) => !hasDifference(r))].map(renderRow)),
    ),
  );
}

// A section with no cards is hidden, as is its navigation link.
function fillSection(id, cards) {
  setChildren($(`#${id} .cards`), cards);
  $(`#${id}`).hidden = $(`nav [href="#${id}"]`).hidden = !cards.length;
}

function showOverview() {
  const renderSummary = ({ summary }, run) =>
    h(
      "p",
      {},
      isPair && renderRunKey(run),
      summary.map((part) => h("span", { class: "tag" }, part)),
    );
  setChildren($("#runs"), data.runs.map(renderSummary));
  setChildren($("#tiles"), data.tiles.map(renderTile));
  setChildren(
    $("#notes"),
    data.notes.map((line) => h("li", {}, line)),
  );
  fillSection("scores", data.scores.map(renderIntervalChart));
  setChildren($("#fairness .intro"), data.fairness.intro);
  fillSection("fairness", data.fairness.charts.map(renderIntervalChart));
  fillSection("training", data.curves.map(renderLossChart));
  $("#training .intro").after(renderRunLegend() || "");
  setChildren($("#setup .card"), data.setup.map(renderSetupTable));
}
