"""The nodes of a record's graph, before any learning: objects, caption concepts, tags, regions and image."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from grace.core.records import Box, Record
from grace.text.concepts import extract_caption_concepts
from grace.text.phrases import singularize_phrase

# Labels for nodes that have no text. They never reach a context.
REGION = "(region)"
IMAGE = "(image)"
EMPTY = "(empty)"
PLACEHOLDERS = (REGION, IMAGE, EMPTY)


@dataclass(frozen=True, slots=True)
class Node:
    """A graph node. `region` is its row in the record's region features."""

    label: str
    attributes: str = ""
    box: Box | None = None
    region: int | None = None


def normalize_label(text: str) -> str:
    """Lower-cases `text` and collapses its whitespace."""
    return " ".join(text.lower().split())


def build_scene_nodes(
    record: Record, region_count: int, max_nodes: int, tags: Sequence[str] = (), has_image: bool = False
) -> list[Node]:
    """Lists the nodes of one record's graph.

    Args:
        record: Gives the objects and the caption.
        region_count: Its number of region features. With one for each aligned object, each belongs to its
            object's node; otherwise each is a node of its own.
        max_nodes: The maximum number of nodes.
        tags: More labels. One that an object or the caption already gives adds no node.
        has_image: Whether to end with an `IMAGE` node, which is never dropped.

    Returns:
        At least one node.
    """
    objects = record.objects or ()
    is_aligned = record.features_aligned and region_count == len(objects)
    nodes = [
        Node(
            normalize_label(item.label),
            normalize_label(" ".join(item.attributes)),
            item.box,
            row if is_aligned else None,
        )
        for row, item in enumerate(objects)
    ]
    first_index = {singularize_phrase(node.label): i for i, node in reversed(list(enumerate(nodes)))}
    concepts = [(c.text, " ".join(c.modifiers)) for c in extract_caption_concepts(record.caption or "")]
    for label, attributes in [*concepts, *((normalize_label(tag), "") for tag in tags)]:
        index = first_index.setdefault(singularize_phrase(label), len(nodes))
        if index == len(nodes):
            nodes.append(Node(label, attributes))
        elif not nodes[index].attributes:
            nodes[index] = replace(nodes[index], attributes=attributes)
    if not is_aligned:
        nodes += [Node(REGION, region=row) for row in range(region_count)]
    nodes = _select_diverse_nodes(nodes, len(objects), max_nodes - has_image)
    return [*nodes, Node(IMAGE)] if has_image else nodes or [Node(EMPTY)]


def _select_diverse_nodes(nodes: list[Node], object_count: int, max_nodes: int) -> list[Node]:
    """Keeps one node of each label before any repeat, alternating between objects and the other nodes."""
    if len(nodes) <= max_nodes:
        return nodes
    label_counts: Counter[str] = Counter()
    ranks = []
    for i, node in enumerate(nodes):
        ranks.append((label_counts[node.label], i if i < object_count else i - object_count, i))
        label_counts[node.label] += 1
    return [nodes[i] for i in sorted(i for *_, i in sorted(ranks)[:max_nodes])]
