// The list of questions. It is drawn a page at a time, so its length does not slow the report.

const PAGE_SIZE = 60;
const LINK_PREFIX = "#question=";
const listState = { matches: [], chosen: undefined };

const getListButtons = () => [...document.querySelectorAll("#list button")];

function renderListItem(question) {
  const renderAnswer = (answer, run) =>
    h("span", { class: "said" }, renderVerdict(question.scores[run]), renderAnswerText(answer));
  const onclick = () => {
    selectQuestion(question, true);
    if (matchMedia("(max-width: 860px)").matches) $("#detail").scrollIntoView();
  };
  return h(
    "li",
    {},
    h(
      "button",
      { type: "button", tabindex: -1, onclick },
      renderThumbnail(data.scenes[question.details?.[0].scene]?.photo),
      h(
        "span",
        { class: "words" },
        h("bdi", { class: "asked" }, question.question),
        question.answers.map(renderAnswer),
      ),
    ),
  );
}

function renderNextPage() {
  const drawn = $("#list").childElementCount;
  $("#list").append(...listState.matches.slice(drawn, drawn + PAGE_SIZE).map(renderListItem));
  $("#more").hidden = drawn + PAGE_SIZE >= listState.matches.length;
}

// With `isLinked`, the URL fragment is set to this question.
function selectQuestion(question, isLinked = false) {
  const position = listState.matches.indexOf(question);
  getListButtons().forEach((button, index, all) => {
    button.ariaCurrent = index === position ? "true" : null;
    button.tabIndex = index === (position < all.length ? position : 0) ? 0 : -1;
  });
  if (question !== listState.chosen || !question) showDetail(question);
  listState.chosen = question;
  if (isLinked) history.replaceState(null, "", LINK_PREFIX + encodeURIComponent(question.id));
}

function showMatches(matches, preferred = listState.chosen) {
  listState.matches = matches;
  const total = formatCount(data.questions.length, "question");
  $("#count").textContent =
    matches.length < data.questions.length ? `${formatInteger(matches.length)} of ${total}` : total;
  $("#export").disabled = !matches.length;
  setChildren($("#list"));
  renderNextPage();
  $(".scroller").scrollTop = 0;
  selectQuestion(matches.includes(preferred) ? preferred : matches[0]);
}

function handleListKeydown(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const position = getListButtons().indexOf(event.target) + step;
  if (!listState.matches[position]) return;
  event.preventDefault();
  if (position >= $("#list").childElementCount) renderNextPage();
  selectQuestion(listState.matches[position], true);
  getListButtons()[position].focus();
}

function showQuestions() {
  const filterQuestions = setUpFilters(() => showMatches(filterQuestions()));
  const findLinkedQuestion = () =>
    data.questions.find((question) => LINK_PREFIX + encodeURIComponent(question.id) === location.hash);
  $("#list").addEventListener("keydown", handleListKeydown);
  $("#more").addEventListener("click", renderNextPage);
  $("#export").addEventListener("click", () => exportCsv(listState.matches));
  new IntersectionObserver(([end]) => end.isIntersecting && renderNextPage(), {
    root: $(".scroller"),
  }).observe($("#more"));
  addEventListener("hashchange", () => findLinkedQuestion() && selectQuestion(findLinkedQuestion()));
  showMatches(filterQuestions(), findLinkedQuestion());
}
