"""Reasoning similarity s_R (GRACE, Eq. 10).

SimRank between two separate graphs is zero, so the pool's reasoning subgraphs are merged by concept into
one graph. With S its SimRank matrix and a uniform over a subgraph's concepts, s_R = aₛᵀ S aₜ.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from grace.core.progress import track_progress
from grace.text.embeddings import TextEncoder


class Subgraph(NamedTuple):
    """The part of a context graph that a question's program attends to."""

    concepts: list[str]  # One for each node.
    connectivity: np.ndarray  # M between those nodes.


def compute_simrank(adjacency: sparse.sparray, decay: float, tolerance: float = 1e-4) -> np.ndarray:
    """Returns the fixed point of S = C·WᵀSW with a diagonal of 1. W is `adjacency`, column-normalised."""
    incoming = adjacency.sum(axis=0)
    walk = sparse.csr_array(adjacency.multiply(1 / np.where(incoming > 0, incoming, 1)).T, dtype=np.float32)
    columns, starts, shares = map(torch.from_numpy, (walk.indices, walk.indptr, walk.data))
    gather = partial(
        F.embedding_bag,
        columns,
        offsets=starts,
        mode="sum",
        per_sample_weights=shares,
        include_last_offset=True,
    )

    def propagate(matrix: torch.Tensor) -> torch.Tensor:
        """(Wᵀ matrix)ᵀ, by strips that stay in the processor's cache."""
        return torch.cat([gather(strip.contiguous()).T for strip in matrix.split(128, dim=1)])

    similarity = torch.eye(len(incoming))
    # The error after k rounds is at most C^(k+1).
    max_rounds = int(np.ceil(np.log(tolerance) / np.log(decay)))
    for _ in track_progress(range(max_rounds), label="SimRank", unit="round"):
        updated = propagate(propagate(similarity)).mul_(decay).fill_diagonal_(1)
        change = similarity.sub_(updated).abs_().max()
        similarity = updated
        if change < tolerance:
            break
    return similarity.numpy()


def find_common_concepts(subgraphs: Sequence[Subgraph], max_count: int) -> list[str]:
    """Returns the `max_count` concepts that occur in the most subgraphs."""
    counts = Counter(concept for subgraph in subgraphs for concept in dict.fromkeys(subgraph.concepts))
    return [concept for concept, _ in counts.most_common(max_count)]


def map_to_concepts(
    subgraphs: Sequence[Subgraph], concepts: list[str], encoder: TextEncoder
) -> list[np.ndarray]:
    """Returns each subgraph's nodes as indices into `concepts`. An unknown one maps to the nearest."""
    index = {concept: i for i, concept in enumerate(concepts)}
    if unknown := sorted({concept for subgraph in subgraphs for concept in subgraph.concepts} - index.keys()):
        known, vectors = encoder.encode(concepts), encoder.encode(unknown)
        for start in range(0, len(unknown), 1024):
            nearest = (vectors[start : start + 1024] @ known.T).argmax(axis=1)
            index.update(zip(unknown[start : start + 1024], nearest.tolist(), strict=True))
    return [np.array([index[concept] for concept in subgraph.concepts]) for subgraph in subgraphs]


def merge_subgraphs(
    subgraphs: Sequence[Subgraph], concept_indexes: Sequence[np.ndarray], size: int
) -> sparse.csr_array:
    """Returns one undirected graph, whose edge weights are the sums of m_ij over the subgraphs."""
    sources = np.concatenate([np.repeat(nodes, len(nodes)) for nodes in concept_indexes])
    targets = np.concatenate([np.tile(nodes, len(nodes)) for nodes in concept_indexes])
    weights = np.concatenate([subgraph.connectivity.ravel() for subgraph in subgraphs]).astype(np.float64)
    is_distinct = sources != targets
    directed = sparse.csr_array(
        (weights[is_distinct], (sources[is_distinct], targets[is_distinct])), shape=(size, size)
    )
    return directed + directed.T


def compute_concept_distributions(concept_indexes: Sequence[np.ndarray], size: int) -> sparse.csr_array:
    """Returns [R, size]: the uniform distribution a over each subgraph's concepts."""
    distinct = [np.unique(nodes) for nodes in concept_indexes]
    lengths = np.array([len(nodes) for nodes in distinct])
    shares = np.repeat(1 / lengths, lengths).astype(np.float32)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return sparse.csr_array((shares, np.concatenate(distinct), starts), shape=(len(concept_indexes), size))
