// Filters the questions by the search box and the select elements.

const LABELS = [
  ["question_type", "Question type"],
  ["answer_type", "Answer type"],
  ["subset", "Subset"],
  ["group", "Group"],
];

// Matching ignores case and accents.
const foldText = (words) =>
  words
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

function getSearchText(question) {
  const scene = data.scenes[question.details?.[0].scene];
  const references = question.references.map(([answer]) => answer);
  const parts = [
    question.id,
    question.question,
    ...question.answers,
    ...references,
    scene?.caption,
    question.image,
  ];
  return (question.searchText ??= foldText(parts.join("\n")));
}

// A filter's choices are [name, test] pairs.
function listResultChoices() {
  const prefix = isPair ? `${data.runs[0].name}: ` : "";
  const verdicts = Object.entries(VERDICTS).map(([verdict, { label }]) => [
    prefix + label,
    (q) => getVerdict(q.scores[0]) === verdict,
  ]);
  if (!isPair) return verdicts;
  const better = data.runs.map(({ name }, run) => [
    `Better in ${name}`,
    (q) => q.scores[run] > q.scores[1 - run],
  ]);
  return [["Answers differ", (q) => q.answers[0] !== q.answers[1]], ...better, ...verdicts];
}

const MAX_CHOICES = 200;

function listLabelChoices(key) {
  const names = countItems(data.questions.map((question) => question[key]).filter(Boolean)).map(
    ([name]) => name,
  );
  const choices = names
    .slice(0, MAX_CHOICES)
    .sort()
    .map((name) => [name, (q) => q[key] === name]);
  return choices.length ? [...choices, ["(none)", (q) => !q[key]]] : [];
}

// Renders the filters that have at least two choices, and returns a function that applies them all.
function setUpFilters(onchange) {
  const filters = [
    ["Result", listResultChoices()],
    ...LABELS.map(([key, name]) => [name, listLabelChoices(key)]),
  ]
    .map(([name, choices]) => [name, choices.filter(([, test]) => data.questions.some(test))])
    .filter(([, choices]) => choices.length > 1)
    .map(([name, choices]) => {
      const options = [`${name}: all`, ...choices.map(([label]) => label)].map((label) =>
        h("option", {}, label),
      );
      return { choices, select: h("select", { "aria-label": name, onchange }, options) };
    });
  setChildren(
    $("#filters"),
    filters.map(({ select }) => select),
  );
  $("#search").addEventListener("input", onchange);
  return () => {
    const tests = filters
      .map(({ choices, select }) => choices[select.selectedIndex - 1]?.[1])
      .filter(Boolean);
    const words = foldText($("#search").value).split(/\s+/).filter(Boolean);
    const containsWord = (question, word) => (question.searchText ?? getSearchText(question)).includes(word);
    return data.questions.filter(
      (q) => tests.every((test) => test(q)) && words.every((word) => containsWord(q, word)),
    );
  };
}
