"""A context graph, cut down to what can be drawn."""

from typing import Any

import numpy as np

from grace.core.records import Record
from grace.graphs.graphset import GraphSet
from grace.graphs.scenes import PLACEHOLDERS
from grace.report.interning import InternTable

EDGES_PER_NODE = 2


def select_strongest_edges(matrix: np.ndarray) -> list[tuple[int, int, int]]:
    """Each node's strongest edges as (i, j, weight in percent), with i < j. The weight is max(m_ij, m_ji)."""
    weights = np.maximum(matrix, matrix.T).astype(np.float32)
    np.fill_diagonal(weights, 0)
    nearest = np.argsort(-weights, axis=1, kind="stable")[:, :EDGES_PER_NODE].tolist()
    percent = (100 * weights).round().astype(int).tolist()
    pairs = {(min(i, j), max(i, j)) for i, others in enumerate(nearest) for j in others}
    return [(i, j, percent[i][j]) for i, j in sorted(pairs) if percent[i][j]]


def serialize_graph(graphs: GraphSet, graph: int, record: Record, texts: InternTable) -> dict[str, Any]:
    """Convert a context graph to the JSON value that `assets/graph.js` draws.

    Args:
        graphs: The graphs of a split.
        graph: The index of the graph.
        record: The record whose objects the nodes refer to.
        texts: The table that interns the nodes' strings.

    Returns:
        `edges` and `nodes`. A node is [label, attributes, group, most attended fact, object index or -1].
        The first four are indices in `texts`, where "" means none.
    """
    layout, span = graphs.layout, graphs.layout.get_node_slice(graph)
    concepts = layout.concept[span]
    facts = graphs.concept_facts[concepts]
    best = np.where(facts >= 0, graphs.knowledge_attention[span], -1).argmax(axis=1)
    groups = [*graphs.group_names, ""]
    objects = {
        np.array(item.box, layout.boxes.dtype).tobytes(): index
        for index, item in enumerate(record.objects or ())
        if item.box
    }
    nodes = []
    for concept, attribute, fact, box in zip(
        concepts, layout.attribute[span], facts[np.arange(len(best)), best], layout.boxes[span], strict=True
    ):
        words = (
            layout.concepts[concept],
            layout.attributes[attribute],
            groups[graphs.concept_groups[concept]],
            graphs.facts[fact] if fact >= 0 else "",
        )
        nodes.append([*map(texts.add, words), objects.get(box.tobytes(), -1)])
    return {"nodes": nodes, "edges": select_strongest_edges(graphs.get_connectivity(graph))}


def list_graph_concepts(graphs: GraphSet, position: int) -> list[str]:
    """The distinct concepts in the graph of the record at `position`."""
    labels = dict.fromkeys(graphs.get_labels(int(graphs.layout.of_record[position])))
    return [label for label in labels if label not in PLACEHOLDERS]
