// The listed questions as a CSV file.

// Positions where a spreadsheet could parse a formula: the start of a cell, or after another delimiter.
const FORMULA = /(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g;

function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(FORMULA, (separator) => `${separator}'`).replaceAll('"', '""')}"`;
}

function exportCsv(questions) {
  const isUsed = (key) => data.questions.some((question) => question[key]);
  const labels = ["image", ...LABELS.map(([key]) => key)].filter(isUsed);
  const runColumns = data.runs.flatMap(({ name }) =>
    ["answer", "score"].map((key) => (isPair ? `${key} (${name})` : key)),
  );
  const buildRow = (question) => [
    question.id,
    question.question,
    question.references.map(([answer]) => answer).join(" | "),
    ...question.answers.flatMap((answer, run) => [answer, question.scores[run]]),
    ...labels.map((key) => question[key]),
  ];
  const rows = [["id", "question", "expected", ...runColumns, ...labels], ...questions.map(buildRow)];
  const lines = rows.map((cells) => `${cells.map(formatCsvCell).join(",")}\r\n`);
  const url = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })); // Excel needs the BOM.
  h("a", { href: url, download: `${data.runs[0].name}-questions.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
