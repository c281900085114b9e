// Builds elements. Strings only ever become text nodes, so nothing in the data can become markup.

const $ = (selector) => document.querySelector(selector);
const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `on…` keys are listeners, `--…` keys are CSS variables, and the rest are attributes.
function populateElement(element, properties, children) {
  for (const [key, value] of Object.entries(properties)) {
    if (value === null || value === undefined) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

const h = (tag, properties = {}, ...children) =>
  populateElement(document.createElement(tag), properties, children);
const svg = (tag, properties = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
const setChildren = (element, ...children) => element.replaceChildren(...flattenChildren(children));

const renderMuted = (...children) => h("span", { class: "muted" }, children);
const renderNote = (...children) => h("p", { class: "note" }, children);
const renderSwatch = (kind, label) => h("span", { class: `key ${kind}` }, h("i"), label);
const renderRunKey = (run) => renderSwatch(`run-${run}`, h("bdi", {}, data.runs[run].name));
const renderRunLegend = () =>
  isPair &&
  h(
    "p",
    { class: "legend" },
    data.runs.map((_, run) => renderRunKey(run)),
  );

function renderVerdict(score) {
  const verdict = getVerdict(score);
  const { label, sign } = VERDICTS[verdict];
  return h("span", { class: `verdict ${verdict}`, role: "img", "aria-label": label, title: label }, sign);
}

// Renders the first `limit` items into `container`, and returns a button that expands the list.
function renderCollapsible(container, items, limit, draw) {
  const visibleCount = items.length <= limit + 2 ? items.length : limit;
  setChildren(container, items.slice(0, visibleCount).map(draw));
  if (visibleCount === items.length) return null;
  const toggleExpanded = () => {
    const isExpanding = button.ariaExpanded !== "true";
    setChildren(container, (isExpanding ? items : items.slice(0, visibleCount)).map(draw));
    button.ariaExpanded = isExpanding;
    button.textContent = isExpanding ? "Show fewer" : label;
  };
  const label = `Show all ${formatInteger(items.length)}`;
  const button = h(
    "button",
    { type: "button", class: "link", "aria-expanded": false, onclick: toggleExpanded },
    label,
  );
  return button;
}
