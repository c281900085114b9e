"""The retrievers. Each defines the vectors that a question is searched by; `Retriever` does the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from grace.core.config.retrieval import RetrievalConfig
from grace.core.files import hash_values
from grace.core.registry import Registry
from grace.retrieval.views import DescriptionView, PromptCapView, ProphetView, RecordView
from grace.text.embeddings import l2_normalize

if TYPE_CHECKING:  # It imports PyTorch, which an up-to-date stage does not need.
    from grace.retrieval.evidence import Evidence

type WeightedVectors = list[tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Method:
    """A retriever.

    Attributes:
        parts: Returns (weight, [R, width] vectors) pairs. A pool row's score is the weighted sum of the
            parts' dot products. The first part should describe the question, and the others the photo.
        reasoning_weight: Returns the weight of s_R. With `None`, no reasoning network is trained.
        debiased: Whether it follows `retrieval.grace`: neutral text, the vote, and balanced examples.
        name: The name in results, for a retriever that is passed as an object.
        view: Transforms records before `parts` sees them. The default gives every photo a caption.
    """

    parts: Callable[["Evidence", RetrievalConfig], WeightedVectors]
    reasoning_weight: Callable[[RetrievalConfig], float] | None = None
    debiased: bool = False
    name: str = "custom"
    view: type[RecordView] = DescriptionView


def _compute_grace_parts(evidence: "Evidence", config: RetrievalConfig) -> WeightedVectors:
    settings = config.grace

    def neutralise_vectors(vectors: np.ndarray) -> np.ndarray:
        return evidence.space.remove_group_directions(vectors) if settings.neutral else np.asarray(vectors)

    return [
        (1.0, neutralise_vectors(evidence.questions)),
        (settings.caption_weight, neutralise_vectors(evidence.descriptions)),
        (settings.graph_weight * config.feature_weight, evidence.mean_nodes),
        (settings.image_weight, evidence.images),
    ]


def _compute_pica_parts(evidence: "Evidence", _: RetrievalConfig) -> WeightedVectors:
    return [(0.5, evidence.questions), (0.5, evidence.descriptions)]


def _compute_prophet_parts(evidence: "Evidence", _: RetrievalConfig) -> WeightedVectors:
    assert evidence.split.vectors is not None, "ProphetView sets them"
    return [(1.0, evidence.split.vectors)]


def _compute_random_parts(evidence: "Evidence", _: RetrievalConfig) -> WeightedVectors:
    """Draws a direction from the seed and each record's id, so that every pool row is equally likely."""
    seeds = (int(hash_values(evidence.seed, evidence.is_pool, r.id), 16) for r in evidence.split.records)
    vectors = np.stack([np.random.default_rng(seed).standard_normal(32, np.float32) for seed in seeds])
    return [(1.0, l2_normalize(vectors))]


GRACE = Method(
    _compute_grace_parts,
    lambda config: config.grace.graph_weight * config.reasoning_weight,
    debiased=True,
    view=RecordView,
)
PAPER = Method(
    lambda evidence, config: [(config.feature_weight, evidence.mean_nodes)],
    lambda config: config.reasoning_weight,
)
PICA = Method(_compute_pica_parts)
PROMPTCAP = Method(_compute_pica_parts, view=PromptCapView)
PROPHET = Method(_compute_prophet_parts, view=ProphetView)
RANDOM = Method(_compute_random_parts)

RETRIEVERS = Registry[Method](
    "retriever",
    {
        name: f"{__name__}:{name.upper()}"
        for name in ("grace", "paper", "pica", "promptcap", "prophet", "random")
    },
)


def register_retriever(name: str, method: Method) -> None:
    """Makes `method` available as `retriever=name`.

    Args:
        name: The name that settings use and results report.
        method: The retrieval method to register.

    Raises:
        ConfigError: `name` is blank or built in.
    """
    RETRIEVERS.register(name, method)
