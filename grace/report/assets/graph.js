// The context graph: nodes coloured by group, with the reasoning subgraph outlined.

const MAX_LABEL_LENGTH = 22;
const GRAPH_HINT = "Point at a node for its group and the fact that it reads.";
const canvasContext = document.createElement("canvas").getContext("2d");

function buildGraphNodes(detail) {
  canvasContext.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  return data.graphs[detail.graph].nodes.map((node, index) => {
    const [label, attributes, group, fact] = node.slice(0, 4).map(getText);
    const short =
      [...label].length > MAX_LABEL_LENGTH ? `${[...label].slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : label;
    const isAttended = Boolean(detail.subgraph?.includes(index));
    const traits = [group && `group ${group}`, isAttended && "in the reasoning subgraph"].filter(Boolean);
    const about = `${attributes} ${label}${traits.length ? ` (${traits.join(", ")})` : ""}${fact ? `: ${fact}` : ""}`;
    return {
      short,
      group,
      isAttended,
      about: about.trim(),
      object: node[4],
      width: canvasContext.measureText(short).width + 20,
    };
  });
}

const renderNodeRect = (width, kind) =>
  svg("rect", {
    class: kind,
    x: -width / 2,
    y: -NODE_HEIGHT / 2,
    width,
    height: NODE_HEIGHT,
    rx: NODE_HEIGHT / 2,
  });

function drawGraph(nodes, edges, width, onPoint) {
  const { places: positions, height } = computeLayout(
    nodes.map((node) => node.width),
    edges,
    width,
  );
  const lines = edges.map(([i, j, weight]) =>
    svg("line", {
      class: nodes[i].isAttended && nodes[j].isAttended ? "attended" : null,
      x1: positions[i].x,
      y1: positions[i].y,
      x2: positions[j].x,
      y2: positions[j].y,
      "--weight": weight / 100,
    }),
  );
  const highlightNode = (index) => {
    lines.forEach((line, edge) => line.classList.toggle("lit", edges[edge].slice(0, 2).includes(index)));
    onPoint(nodes[index]);
  };
  const shapes = nodes.map((node, index) =>
    svg(
      "g",
      {
        class: `node ${getGroupClass(node.group)} ${node.isAttended ? "attended" : ""}`,
        transform: `translate(${positions[index].x} ${positions[index].y})`,
        role: "img",
        "aria-label": node.about,
        tabindex: index ? -1 : 0,
        onpointerenter: () => highlightNode(index),
        onfocus: () => highlightNode(index),
        onpointerleave: () => highlightNode(-1),
        onblur: () => highlightNode(-1),
      },
      node.isAttended && renderNodeRect(node.width, "halo"),
      renderNodeRect(node.width, "body"),
      svg("text", {}, node.short),
    ),
  );
  const onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    shapes.at((shapes.indexOf(event.target) + step) % shapes.length).focus();
  };
  const label = "Context graph; the arrow keys move between its nodes";
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": label, onkeydown },
    lines,
    shapes,
  );
}

function renderGraphFigure(detail, run) {
  const nodes = buildGraphNodes(detail);
  const readout = h("p", { class: "readout" }, GRAPH_HINT);
  const onPoint = (node) => {
    readout.textContent = node?.about ?? GRAPH_HINT;
    highlightBox(run, node?.object ?? -1);
  };
  const container = h("div", { class: "canvas" });
  const groups = data.groups.filter((name) => nodes.some((node) => node.group === name));
  const legend = h(
    "p",
    { class: "legend" },
    groups.map((name) => renderSwatch(getGroupClass(name), name)),
    renderSwatch("no-group", "no group"),
    detail.subgraph && renderSwatch("ring", "reasoning subgraph"),
  );
  // The container has a width only after it is attached to the document.
  queueMicrotask(() =>
    setChildren(
      container,
      drawGraph(nodes, data.graphs[detail.graph].edges, container.clientWidth || 400, onPoint),
    ),
  );
  return h("figure", { class: "graph" }, container, h("figcaption", {}, legend, readout));
}
