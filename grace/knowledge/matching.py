"""Retrieves facts by a question and its photo together, and scores their entities as answers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grace.knowledge.base import KnowledgeBase
from grace.knowledge.entities import (
    Entity,
    asks_about_subject,
    extract_content_stems,
    link_entities,
    remove_photo_references,
)
from grace.knowledge.provenance import Fact
from grace.text.embeddings import TextEncoder, l2_normalize

_FACT_COUNT = 40  # Facts retrieved for each question.
_PHOTO_QUERY_WEIGHT = 0.6
_CONCEPT_SHARPNESS = 10.0  # Turns an entity's cosine distance to a concept into a log-probability.
_SUPPORT_RANGE = 10.0  # A log-probability below minus this is no support.


class PhotoConcepts(NamedTuple):
    """What one photo may show: n concepts, with [n, dim] unit text embeddings and [n] log-probabilities."""

    vectors: np.ndarray
    log_probs: np.ndarray


class MatchFeatures(NamedTuple):
    """The evidence that an entity of a fact answers a question.

    Attributes:
        similarity: The fact's cosine to the question.
        is_head: Whether the fact is about the entity.
        other_named: The share of the words of the fact's other end that the question has.
        unmatched: The logarithm of 1 plus the number of the question's words that the fact lacks.
        named: The share of the entity's own words that the question has.
        entity_similarity: The entity's cosine to the question.
        photo: How well the photo supports the entity, in 0..1. If the question is about a thing in the
            photo, it is the support for the fact's other end, and every entity counts as a head.
        head_photo: For a tail, how well the photo supports the head: the question may be about that.
    """

    similarity: float
    is_head: float
    other_named: float
    unmatched: float
    named: float
    entity_similarity: float
    photo: float
    head_photo: float


# A conditional logit with the option "no fact answers", fitted on FVQA's train and val questions, and on
# 200 of OK-VQA's, to which the same facts are irrelevant.
_WEIGHTS = MatchFeatures(12.0, 1.8, 0.5, -2.0, -2.0, -4.6, 5.4, 0.5)
_BIAS = -9.4


class FactMatch(NamedTuple):
    """An entity of a retrieved fact. `log_odds` compares it with the answer being in no retrieved fact."""

    entity: str
    fact: Fact
    features: MatchFeatures
    log_odds: float


def match_facts(
    knowledge: KnowledgeBase, encoder: TextEncoder, questions: Sequence[str], photos: Sequence[PhotoConcepts]
) -> list[list[FactMatch]]:
    """Searches the index once for each question, and links entities in the retrieved facts only.

    Args:
        knowledge: The facts.
        encoder: The encoder that embedded them.
        questions: The questions.
        photos: The concepts of each question's photo.

    Returns:
        Each question's matches, best first.
    """
    vectors = encoder.encode(list(map(remove_photo_references, questions)), "Embedding questions")
    photo_vectors = l2_normalize(np.stack([np.exp(photo.log_probs) @ photo.vectors for photo in photos]))
    fact_ids, _ = knowledge.search(l2_normalize(vectors + _PHOTO_QUERY_WEIGHT * photo_vectors), _FACT_COUNT)
    facts = {id_: knowledge.get_fact(id_) for id_ in np.unique(fact_ids[fact_ids >= 0]).tolist()}
    entities = {id_: _link_fact(fact) for id_, fact in facts.items()}
    names = sorted({entity.name for linked in entities.values() for entity in linked})
    name_vectors = dict(zip(names, encoder.encode(names, "Embedding entities"), strict=True))
    results = []
    for question, vector, photo, ids in zip(questions, vectors, photos, fact_ids, strict=True):
        stems, matches = extract_content_stems(question), []
        is_about_subject = asks_about_subject(question)
        for id_, similarity in zip(ids.tolist(), knowledge.get_vectors(ids) @ vector, strict=True):
            supports = {e: _compute_support(name_vectors[e.name], photo) for e in entities.get(id_, ())}
            head_support = max((support for e, support in supports.items() if e.is_head), default=0.0)
            for entity, support in supports.items():
                features = MatchFeatures(
                    similarity=float(similarity),
                    is_head=entity.is_head,
                    other_named=len(entity.other_stems & stems) / max(len(entity.other_stems), 1),
                    unmatched=math.log1p(len(stems - entity.other_stems - entity.stems)),
                    named=len(entity.stems & stems) / len(entity.stems),
                    entity_similarity=float(name_vectors[entity.name] @ vector),
                    photo=support,
                    head_photo=0.0 if entity.is_head else head_support,
                )
                if is_about_subject:  # The photo shows the fact's other end, and either end may answer.
                    others = (value for other, value in supports.items() if other.is_head != entity.is_head)
                    features = features._replace(is_head=1.0, photo=max(others, default=0.0), head_photo=0.0)
                log_odds = _BIAS + math.sumprod(features, _WEIGHTS)
                matches.append(FactMatch(entity.name, facts[id_], features, log_odds))
        results.append(sorted(matches, key=lambda match: -match.log_odds))
    return results


def _link_fact(fact: Fact) -> tuple[Entity, ...]:
    return link_entities(fact.body, fact.triple and (fact.triple.head, fact.triple.tail))


def _compute_support(vector: np.ndarray, photo: PhotoConcepts) -> float:
    """Returns the log-probability of the concept that best stands for the entity, rescaled to 0..1."""
    log_probs = photo.log_probs + _CONCEPT_SHARPNESS * (photo.vectors @ vector - 1)
    return 1 + float(log_probs.max(initial=-_SUPPORT_RANGE)) / _SUPPORT_RANGE
