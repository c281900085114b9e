// A question's examples: their table, and bar charts of their concepts and answers.

const EXAMPLES_SHOWN = 5;
const BARS_SHOWN = 8;
const SIMILARITIES = [
  ["s_f", ["s", "F"], "Similarity of the two graphs' features"],
  ["s_r", ["s", "R"], "Similarity of the two reasoning subgraphs"],
  ["scores", ["Score"], "What the retriever ranked by"],
];

const getExamples = (detail) => detail.examples.map((number) => data.examples[number]);
const countConcepts = (detail) =>
  countItems(getExamples(detail).flatMap((example) => example.concepts.map(getText)));
const countAnswers = (detail) => countItems(getExamples(detail).map((example) => example.answer));

// Both runs' charts are on one scale, so that their bars can be compared.
function renderFrequencyChart(countValues, question, run, marked = new Set()) {
  const computeExtent = (detail) => Math.max(countValues(detail)[0]?.[1] ?? 0, detail.examples.length / 4);
  const top = Math.max(...question.details.filter((detail) => detail.examples).map(computeExtent));
  const items = countValues(question.details[run]).map(([label, value]) => ({
    label,
    value,
    isMarked: marked.has(label),
  }));
  const shown = items.filter((item, index) => index < BARS_SHOWN || item.isMarked);
  const total = formatCount(question.details[run].examples.length, "example");
  return [
    renderCountChart(shown, top, run),
    renderNote(`${formatInteger(items.length)} different in ${total}, the commonest first.`),
  ];
}

const renderConceptChart = (question, run) => renderFrequencyChart(countConcepts, question, run);

function renderAnswerChart(question, run) {
  const detail = question.details[run];
  return renderFrequencyChart(
    countAnswers,
    question,
    run,
    new Set(detail.hits.map((index) => getExamples(detail)[index].answer)),
  );
}

function renderExampleCell(example, isHit) {
  const answer = h("b", {}, h("bdi", {}, example.answer), isHit && renderVerdict(1));
  const paragraph = h("p", {}, h("bdi", {}, example.question), " ", answer);
  return h("td", {}, h("div", { class: "example" }, renderThumbnail(example.photo), paragraph));
}

function renderExampleTable(detail) {
  const columns = SIMILARITIES.filter(([key]) => detail[key]);
  const renderHeading = ([, [name, sub], title]) =>
    h("th", { class: "number", title }, name, sub && h("sub", {}, sub));
  const renderRow = (example, index) =>
    h(
      "tr",
      {},
      renderExampleCell(example, detail.hits.includes(index)),
      columns.map(([key]) => h("td", { class: "number" }, formatFixed(detail[key][index] / 1000, 3))),
    );
  const body = h("tbody");
  const expandButton = renderCollapsible(body, getExamples(detail), EXAMPLES_SHOWN, renderRow);
  return [
    h(
      "table",
      { class: "examples" },
      h("thead", {}, h("tr", {}, h("th", {}, "Question and answer"), columns.map(renderHeading))),
      body,
    ),
    expandButton,
    detail.dropped &&
      renderNote(
        `Left out of the prompt to fit the model's window: ${formatCount(detail.dropped, "example")}.`,
      ),
  ];
}
