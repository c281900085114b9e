"""Graph → text: the caption, then the graph's most relevant objects, edge and fact, within a budget."""

import re
from collections import Counter
from functools import lru_cache
from itertools import islice

import numpy as np

from grace.core.records import Record
from grace.graphs.graphset import GraphSet
from grace.graphs.scenes import PLACEHOLDERS, normalize_label
from grace.text.concepts import count_tokens, split_caption, truncate_text
from grace.text.phrases import extract_phrases, parse_word_set, singularize_phrase

_WORD = re.compile(r"\w+")
_RELATION_WORDS = parse_word_set("used found has have part")
_CAPTION_SHARE = 0.75  # Of the budget, for a caption of several sentences. Its best one may take it all.
_NEIGHBOUR_WEIGHT = 0.5  # How much a node gains from its edges to the nodes that the question is about.
_OBJECTS_WITH_CAPTION = 3  # Machine tags are noisy, so a caption gets only the best few beside it.


def compute_node_relevance(nodes: np.ndarray, connectivity: np.ndarray, question: np.ndarray) -> np.ndarray:
    """[n]: each node's cosine to the question, plus what flows to it along M from the closest nodes."""
    direct = nodes @ question
    focus = np.exp(10 * (direct - direct.max()))
    return direct + _NEIGHBOUR_WEIGHT * (focus / focus.sum()) @ connectivity


def describe_spatial_relation(a: np.ndarray, b: np.ndarray) -> str:
    """The position of box a relative to box b, by their centres."""
    right, down = (a[:2] + a[2:] - b[:2] - b[2:]) / 2
    if abs(right) >= abs(down):
        return "right of" if right > 0 else "left of"
    return "below" if down > 0 else "above"


def _terminate_sentence(text: str) -> str:
    return text if text.rstrip("\"')").endswith((".", "!", "?", "。")) else text + "."


def _select_caption_sentences(caption: str, labels: list[str], relevance: np.ndarray, budget: int) -> str:
    """The sentences that name the most relevant nodes, in their own order."""
    parts = [_terminate_sentence(part) for part in split_caption(caption)]

    def score_sentence(i: int) -> float:
        text = parts[i].lower()
        return max((r for label, r in zip(labels, relevance, strict=True) if label in text), default=-1.0)

    selected: dict[int, str] = {}
    used = 0
    for i in sorted(range(len(parts)), key=score_sentence, reverse=True):
        size = count_tokens(parts[i])
        if not selected and size > budget:
            return _terminate_sentence(truncate_text(parts[i], budget - 1))
        if not selected or used + size <= _CAPTION_SHARE * budget:
            selected[i] = parts[i]
            used += size
    return " ".join(selected[i] for i in sorted(selected))


def _normalize_words(text: str) -> str:
    return f" {' '.join(map(singularize_phrase, _WORD.findall(text)))} "


def _rank_objects(
    record: Record, graphs: GraphSet, graph: int, relevance: np.ndarray, caption: str
) -> list[str]:
    """The objects that the caption does not mention, most relevant first. Objects with boxes are counted."""
    layout, labels = graphs.layout, graphs.get_labels(graph)
    attributes = [layout.attributes[i] for i in layout.attribute[layout.get_node_slice(graph)]]
    counts = Counter(normalize_label(item.label) for item in record.objects or () if item.box)
    mentioned = _normalize_words(caption)
    descriptions: dict[str, str] = {}
    for i in np.argsort(-relevance, kind="stable"):
        label = labels[i]
        if counts[label] > 1:
            descriptions.setdefault(label, f"{counts[label]} {label}")
        elif label not in PLACEHOLDERS and _normalize_words(label) not in mentioned:
            descriptions.setdefault(label, f"{attributes[i]} {label}".strip())
    return list(descriptions.values())


def _describe_strongest_edge(graphs: GraphSet, graph: int, relevance: np.ndarray) -> list[str]:
    """The strongest edge between relevant objects. Its relation is derived from the boxes."""
    span, labels = graphs.layout.get_node_slice(graph), graphs.get_labels(graph)
    boxes, concepts = graphs.layout.boxes[span], graphs.layout.concept[span]
    has_box = ~np.isnan(boxes[:, 0])
    usable = has_box[:, None] & has_box & (concepts[:, None] != concepts)
    if not usable.any():
        return []
    scores = np.where(usable, graphs.get_connectivity(graph) + relevance[:, None] + relevance, -np.inf)
    i, j = np.unravel_index(scores.argmax(), scores.shape)
    return [f"{labels[i]} {describe_spatial_relation(boxes[i], boxes[j])} {labels[j]}"]


@lru_cache(maxsize=2**16)
def _extract_content_words(fact: str) -> frozenset[str]:
    content = (
        p
        for p in extract_phrases(fact)
        if p.tag in ("noun", "adjective", "verb") and p.text not in _RELATION_WORDS
    )
    return frozenset(singularize_phrase(word) for p in content for word in (*p.modifiers, *p.text.split()))


def _select_facts(
    graphs: GraphSet, graph: int, relevance: np.ndarray, match: np.ndarray, mentioned: str
) -> list[str]:
    """The three best of the nodes' knowledge items. `match` is each item's cosine to the question.

    A word's nearest items are often uninformative ("This is a vehicle"), so an item must bring a new word.
    """
    span = graphs.layout.get_node_slice(graph)
    facts = graphs.concept_facts[graphs.layout.concept[span]]
    scores = match + 0.5 * relevance[:, None] + 0.25 * graphs.knowledge_attention[span]
    has_fact = facts >= 0
    known = set(_normalize_words(" ".join([mentioned, *graphs.get_labels(graph)])).split())
    ranked = (graphs.facts[fact] for fact in facts[has_fact][np.argsort(-scores[has_fact], kind="stable")])
    return list(islice((fact for fact in ranked if not _extract_content_words(fact) <= known), 3))


def _format_sentence(text: str) -> str:
    text = " ".join(text.split())
    return _terminate_sentence(text[:1].upper() + text[1:])


def _pack_context(caption: str, objects: list[str], edges: list[str], facts: list[str], budget: int) -> str:
    """Adds the pieces in order of priority, skipping each that would exceed the budget."""
    remaining = budget - count_tokens(caption)
    listed: list[str] = []
    for name in objects[:_OBJECTS_WITH_CAPTION] if caption else objects:
        cost = count_tokens(name) + (1 if listed else 3)  # A comma, or "Objects:" and a full stop.
        if cost <= remaining:
            listed.append(name)
            remaining -= cost
    extras: list[str] = []
    for choices in (facts, edges):
        if fitting := [text for text in map(_format_sentence, choices) if count_tokens(text) <= remaining]:
            extras.insert(0, fitting[0])
            remaining -= count_tokens(fitting[0])
    listing = f"Objects: {', '.join(listed)}." if listed else ""
    return " ".join(filter(None, [caption, listing, *extras]))


def write_context(
    record: Record, graphs: GraphSet, graph: int, question: np.ndarray, fact_vectors: np.ndarray, budget: int
) -> str:
    """Writes one record's context text.

    Args:
        record: Gives the caption, objects and question.
        graphs: The set that holds the record's graph.
        graph: The graph's index in `graphs`.
        question: The question's unit vector in the graph's space.
        fact_vectors: The unit vector of each of `graphs.facts`, then a zero row.
        budget: The maximum number of tokens.

    Returns:
        One line of text, which may be empty.
    """
    span = graphs.layout.get_node_slice(graph)
    relevance = compute_node_relevance(
        graphs.nodes[span], graphs.get_connectivity(graph).astype(np.float32), question
    )
    match = fact_vectors[graphs.concept_facts[graphs.layout.concept[span]]] @ question
    caption = _select_caption_sentences(record.caption or "", graphs.get_labels(graph), relevance, budget)
    objects = _rank_objects(record, graphs, graph, relevance, caption)
    facts = _select_facts(graphs, graph, relevance, match, f"{caption} {record.question}")
    return _pack_context(caption, objects, _describe_strongest_edge(graphs, graph, relevance), facts, budget)
