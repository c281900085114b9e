// The detail view of one question. With two runs, each panel is rendered once per run, side by side.

const formatPercent = (share) =>
  share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${formatFixed(100 * share, 0)}%`;
const renderAnswerText = (answer) => (answer.trim() ? h("bdi", {}, answer) : h("em", {}, "no answer"));

const STATUS_NOTES = {
  empty: "The reasoner's reply was empty.",
  truncated: "The reasoner's reply was cut off, so it was not used.",
  refused: "The reasoner refused to answer.",
};
const formatScorerName = (name) => name.replaceAll(/[-_]/g, " ");

// Why the answer may need a check, and whether the reasoner's reply decided it.
function listAnswerNotes({ needs_review, unfamiliar, status, overruled_by }) {
  const overruledBy = new Intl.ListFormat("en").format((overruled_by ?? []).map(formatScorerName));
  return [
    needs_review && h("b", {}, "Needs review."),
    unfamiliar && "This photo is unlike any in the pool.",
    STATUS_NOTES[status],
    overruled_by && `The reasoner's reply was overruled${overruledBy && ` by: ${overruledBy}`}.`,
  ].filter(Boolean);
}

function renderScorerAnswers(scorers) {
  const renderRow = ([name, answer, probability]) => [
    h("dt", {}, formatScorerName(name)),
    h(
      "dd",
      {},
      renderAnswerText(answer ?? ""),
      probability !== null && renderMuted(` ${formatPercent(probability)}`),
    ),
  ];
  return [renderNote("Each scorer's own best answer"), h("dl", { class: "scorers" }, scorers.map(renderRow))];
}

function renderCitations(citations) {
  const renderItem = ([index, source, line]) =>
    h("li", {}, h("bdi", {}, getText(index)), renderMuted(` ${[source, line].filter(Boolean).join(":")}`));
  return [
    renderNote("The facts behind this answer"),
    h("ul", { class: "citations" }, citations.map(renderItem)),
  ];
}

function renderAnswerCard(question, run) {
  const [answer, score, detail] = [
    question.answers[run],
    question.scores[run],
    question.details?.[run] ?? {},
  ];
  const facts = [
    VERDICTS[getVerdict(score)].label,
    getVerdict(score) === "partly" && `score ${formatFixed(score, 2)}`,
    detail.confidence !== undefined && `confidence ${formatPercent(detail.confidence)}`,
    detail.readable && detail.readable !== answer && `in full “${detail.readable}”`,
  ];
  return h(
    "div",
    { class: `answer ${getVerdict(score)}` },
    renderVerdict(score),
    h(
      "div",
      {},
      isPair && renderRunKey(run),
      h("strong", {}, renderAnswerText(answer)),
      renderMuted(facts.filter(Boolean).join(" · ")),
      listAnswerNotes(detail).map((line) => h("p", { class: "remark" }, line)),
      detail.scorers && renderScorerAnswers(detail.scorers),
      detail.facts && renderCitations(detail.facts),
    ),
  );
}

function renderDetailHeader(question) {
  const labels = LABELS.map(
    ([key, name]) => question[key] && h("span", { class: "tag", title: name }, question[key]),
  );
  const renderReference = ([answer, count], index) => [
    index > 0 && ", ",
    h("bdi", {}, answer),
    count > 1 && renderMuted(` ×${count}`),
  ];
  return h(
    "header",
    {},
    h("h3", {}, h("bdi", {}, question.question)),
    h(
      "p",
      { class: "about" },
      question.references.length > 0 &&
        h("span", { class: "expected" }, renderMuted("Expected: "), question.references.map(renderReference)),
      h("span", { class: "tags" }, labels, h("span", { class: "tag", title: "Id" }, question.id)),
    ),
  );
}

function renderContextPanel(detail) {
  const steps = detail.program?.split(" -> ").map((step) => h("li", {}, h("code", {}, step)));
  return [
    h("p", { class: "context" }, h("bdi", {}, detail.context)),
    steps && h("ol", { class: "program", "aria-label": "Program" }, steps),
  ];
}

function renderCandidateChart(detail, run) {
  const items = detail.candidates.map(([label, value]) => ({ label, value, shown: formatPercent(value) }));
  return renderCountChart(items.slice(0, BARS_SHOWN), 1, run);
}

function renderSwapPanel({ swap }) {
  const changes = [
    `${formatCount(swap.replaced, "example")} replaced`,
    swap.answer !== null && `answer “${swap.answer}”`,
  ];
  return [
    h("p", {}, h("bdi", {}, swap.question)),
    renderNote(h("bdi", {}, swap.context)),
    h("p", {}, h("b", {}, changes.filter(Boolean).join(" · "))),
  ];
}

function renderPromptPanel({ prompts }) {
  return prompts.map(({ lines, raw }, index) =>
    h(
      "details",
      { class: "prompt" },
      h(
        "summary",
        {},
        prompts.length > 1 ? `Prompt ${index + 1}` : "The exact prompt",
        renderMuted(` · the reply was “${raw.trim()}”`),
      ),
      h(
        "pre",
        { tabindex: 0 },
        h("span", { class: "sent" }, lines.map(getText).join("\n")),
        h("mark", {}, raw),
      ),
    ),
  );
}

// Each has a title, the key of the data that it needs, and its render function.
const PANELS = [
  { title: "Photo", needs: "scene", draw: renderPhotoFigure },
  { title: "Context graph", needs: "graph", draw: renderGraphFigure },
  {
    title: "Context and program",
    needs: "context",
    draw: renderContextPanel,
    isWide: (detail) => !detail.candidates,
  },
  { title: "Candidate answers", needs: "candidates", draw: renderCandidateChart },
  {
    title: "Concepts in the examples",
    needs: "examples",
    draw: (_, run, question) => renderConceptChart(question, run),
  },
  {
    title: "Answers in the examples",
    needs: "examples",
    draw: (_, run, question) => renderAnswerChart(question, run),
  },
  { title: "Examples, best first", needs: "examples", draw: renderExampleTable, isWide: () => true },
  { title: "With the group words swapped", needs: "swap", draw: renderSwapPanel, isWide: () => true },
  { title: "Prompt", needs: "prompts", draw: renderPromptPanel, isWide: () => true },
];

// Two runs with the same scene share one photo panel, which highlights neither run's attended objects.
function renderSharedPhoto({ scene }) {
  return h(
    "div",
    { class: "panel wide shared scene-0 scene-1" },
    h("h4", {}, "Photo"),
    renderPhotoFigure({ scene }),
  );
}

function renderPanels(question) {
  const { details } = question;
  const hasData = (detail, { needs }) => detail[needs] !== undefined && detail[needs].length !== 0;
  const renderPanel = (kind, detail, run) =>
    h(
      "div",
      { class: `panel scene-${run} ${!isPair && kind.isWide?.(detail) ? "wide" : ""}` },
      h("h4", {}, kind.title, isPair && renderRunKey(run)),
      hasData(detail, kind) ? kind.draw(detail, run, question) : renderNote("This run has none."),
    );
  return PANELS.filter((kind) => details.some((detail) => hasData(detail, kind))).map((kind) =>
    isPair && kind.needs === "scene" && details[0].scene === details[1].scene
      ? renderSharedPhoto(details[0])
      : details.map((detail, run) => renderPanel(kind, detail, run)),
  );
}

function showDetail(question) {
  if (!question)
    return setChildren($("#detail"), renderNote("No question matches. Try other words, or clear a filter."));
  setChildren(
    $("#detail"),
    h(
      "div",
      { class: `lead ${isPair ? "pair" : ""}` },
      renderDetailHeader(question),
      data.runs.map((_, run) => renderAnswerCard(question, run)),
    ),
    question.details
      ? h("div", { class: "panels" }, renderPanels(question))
      : renderNote("This question is past the report's limit on detail. grace report --details N raises it."),
  );
}
