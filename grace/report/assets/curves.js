// Loss curves: one small chart for each loss, with a line for each run.

const formatShortNumber = (value) => String(Number(value.toPrecision(3))).replace("-", "−");

function renderLossChart({ model, loss, lines }) {
  const points = lines.filter(Boolean).flat();
  const values = points.map(([, value]) => value);
  const [low, high, steps] = [
    Math.min(...values),
    Math.max(...values),
    Math.max(...points.map(([step]) => step)),
  ];
  const [x, y] = [createScale(1, steps), createScale(low, high)];
  const formatPoint = ([step, value]) => `${100 * x(step)},${100 - 100 * y(value)}`;
  const renderLine = (line, run) =>
    line && svg("polyline", { class: `run-${run}`, points: [line[0], ...line].map(formatPoint).join(" ") });
  const renderChange = (line, run) =>
    line &&
    renderSwatch(`run-${run}`, [
      isPair && h("span", { class: "unseen" }, `${data.runs[run].name}: `),
      `${formatShortNumber(line[0][1])} → ${formatShortNumber(line.at(-1)[1])}`,
    ]);
  return h(
    "div",
    { class: "card curve" },
    h("h3", {}, loss, " ", renderMuted(model)),
    h("p", { class: "legend" }, lines.map(renderChange)),
    h(
      "div",
      { class: "plot", "aria-hidden": true },
      h(
        "div",
        { class: "ticks upright" },
        h("span", {}, formatShortNumber(high)),
        h("span", {}, formatShortNumber(low)),
      ),
      svg("svg", { viewBox: "0 -3 100 106", preserveAspectRatio: "none" }, lines.map(renderLine)),
      h("span"),
      h("div", { class: "ticks" }, h("span", {}, "1"), h("span", {}, formatCount(steps, "step"))),
    ),
  );
}
