// A question's photo with its boxes. Without a photo, the boxes are drawn on an empty frame.

const LABELLED_BOXES = 5;
const MAX_LABELLED_RANK = 12;
const TAGS_SHOWN = 24;

const renderThumbnail = (number) =>
  typeof number === "number" && h("img", { class: "thumb", src: data.photos[number], alt: "" });

// Returns the indices of the objects that have a node in the reasoning subgraph.
function getAttendedObjects(detail) {
  return new Set((detail.subgraph ?? []).map((node) => data.graphs[detail.graph].nodes[node][4]));
}

// With more than LABELLED_BOXES boxes, only the first box of each label shows it without a hover.
function renderBoxes(scene, attended) {
  const boxed = scene.objects
    .map((object, index) => [index, ...object])
    .filter((object) => object.length > 2);
  const findFirstIndex = (label) => boxed.find((object) => object[1] === label)[0];
  return boxed.map(([index, label, x0, y0, x1, y1], rank) => {
    const isNamed =
      boxed.length <= LABELLED_BOXES ||
      attended.has(index) ||
      (findFirstIndex(label) === index && rank < MAX_LABELLED_RANK);
    const corners = { "--x0": x0, "--y0": y0, "--x1": x1, "--y1": y1 };
    const name = h("span", { class: isNamed ? null : "quiet" }, getText(label));
    return h(
      "span",
      { class: `box ${attended.has(index) ? "attended" : ""}`, "data-object": index, ...corners },
      name,
    );
  });
}

function renderPhotoFigure(detail) {
  const scene = data.scenes[detail.scene];
  const boxes = renderBoxes(scene, getAttendedObjects(detail));
  const hasPhoto = scene.photo !== null;
  const image =
    hasPhoto && h("img", { src: data.photos[scene.photo], alt: scene.caption ?? "The question's photo" });
  const layer = h("div", { class: "boxes" }, boxes);
  const frame =
    (hasPhoto || boxes.length > 0) && h("div", { class: `frame ${hasPhoto ? "" : "blank"}` }, image, layer);
  if (image)
    image.onload = () => frame.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
  const toggle = h("input", {
    type: "checkbox",
    checked: "",
    onchange: () => (layer.hidden = !toggle.checked),
  });
  const tags = h("p", { class: "tags" });
  const renderTag = ([label, count]) =>
    h("span", { class: "tag" }, count > 1 && `${count} × `, getText(label));
  return h(
    "figure",
    { class: "photo" },
    frame,
    h(
      "figcaption",
      {},
      scene.caption && h("p", { class: frame ? null : "described" }, h("bdi", {}, scene.caption)),
      (!hasPhoto || detail.graph === undefined) && [
        tags,
        renderCollapsible(tags, countItems(scene.objects.map(([label]) => label)), TAGS_SHOWN, renderTag),
      ],
      h(
        "p",
        { class: "legend" },
        hasPhoto && boxes.length > 0 && h("label", {}, toggle, " Boxes"),
        hasPhoto
          ? h("bdi", {}, scene.file)
          : scene.file
            ? "The photo is not in this report."
            : "This record has no photo.",
      ),
    ),
  );
}

// Highlights the box of one object in the panel of one run; -1 for none.
function highlightBox(run, object) {
  for (const box of document.querySelectorAll(`#detail .scene-${run} .box`)) {
    box.classList.toggle("lit", Number(box.dataset.object) === object);
  }
}
