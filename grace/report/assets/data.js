// The report's data, which grace/report/content.py writes, and number formatting.

const data = JSON.parse(document.getElementById("data").textContent);
const isPair = data.runs.length > 1;
const getText = (number) => data.texts[number];

const PALETTE_SIZE = 6;
const getGroupClass = (name) =>
  name ? `group-${Math.max(0, data.groups.indexOf(name)) % PALETTE_SIZE}` : "no-group";

const VERDICTS = {
  right: { label: "Right", sign: "✓" },
  partly: { label: "Partly right", sign: "½" },
  wrong: { label: "Wrong", sign: "✕" },
  unscored: { label: "Not scored", sign: "–" },
};
const getVerdict = (score) =>
  score === null ? "unscored" : score === 1 ? "right" : score > 0 ? "partly" : "wrong";

const formatInteger = (number) => number.toLocaleString("en-US");
const formatCount = (number, noun) => `${formatInteger(number)} ${noun}${number === 1 ? "" : "s"}`;

function formatFixed(value, digits, signed = false) {
  const size = Math.abs(value).toFixed(digits);
  return (Number(size) === 0 ? "" : value < 0 ? "−" : signed ? "+" : "") + size;
}

const getDigitCount = (unit) => (unit ? 1 : 2);
const formatInterval = (figure, unit) =>
  figure.interval
    ? `[${figure.interval.map((end) => formatFixed(end, getDigitCount(unit))).join(", ")}]`
    : "";

// Returns [item, count] pairs in descending order of count.
function countItems(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}
