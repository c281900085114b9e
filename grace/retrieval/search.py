"""Finds the best pool rows by  key · query + Σ weight · sparse term,  which is Eq. 11 with s_F's keys.

A shortlist by the keys alone would lose rows with a high s_R, so every row is scored. FAISS keeps the best,
one tile of scores at a time, so no pool × test matrix is ever allocated.

Axes: P pool rows, Q queries, d key features, C columns of a sparse term.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import faiss
import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse

from grace.compute.device import choose_device
from grace.compute.disk_rows import DiskRows
from grace.compute.onednn import apply_linear
from grace.knowledge.index import build_flat_index, fits_gpu_index

_TILE_ROWS, _TILE_QUERIES = 4096, 256  # Small enough for the scores to stay in a CPU's cache.


class SparseTerm(NamedTuple):
    """The term  weight · pool @ queries  of the score: s_R, or a bonus for a row's answer."""

    weight: float
    pool: sparse.csr_array  # [P, C]
    queries: np.ndarray  # [C, Q]

    def compute_values(self, query: int, rows: np.ndarray) -> np.ndarray:
        """Returns the unweighted term between one query and the pool rows `rows`."""
        return self.pool[rows] @ self.queries[:, query]


class Hits(NamedTuple):
    """One query's pool rows, best first."""

    rows: np.ndarray
    scores: np.ndarray


def search_pool(
    keys: DiskRows,
    queries: np.ndarray,
    count: int,
    *,
    excluded: Sequence[np.ndarray],
    terms: Sequence[SparseTerm] = (),
    device: str = "auto",
) -> list[Hits]:
    """Scores every pool row against every query.

    Args:
        keys: [P, d] the pool's keys.
        queries: [Q, d] the queries' keys.
        count: How many rows to return for each query.
        excluded: For each query, the rows that it must not get.
        terms: Sparse terms to add to the dot products.
        device: The `device` setting.

    Returns:
        Each query's best `count` rows, or all that are not excluded if there are fewer.
    """
    counts = np.clip(count + np.array(list(map(len, excluded))), 1, len(keys))
    if not terms and fits_gpu_index(max_count := int(counts.max()), device):
        index = build_flat_index(keys[:], max_count, device)
        results = list(zip(*index.search(queries, max_count), strict=True))
    else:
        results = list(_search_in_tiles(keys, queries, counts, terms, choose_device(device)))
    hits = []
    for (scores, rows), excluded_rows in zip(results, excluded, strict=True):
        selected = np.flatnonzero((rows >= 0) & ~np.isin(rows, excluded_rows))[:count]
        hits.append(Hits(rows[selected], scores[selected]))
    return hits


def _search_in_tiles(
    keys: DiskRows, queries: np.ndarray, counts: np.ndarray, terms: Sequence[SparseTerm], device: torch.device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each query's scores and rows, best first: at least as many as its entry of `counts`."""

    def to_tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)

    terms = terms or [SparseTerm(0, sparse.csr_array((len(keys), 1)), np.zeros((1, len(queries))))]
    columns = sparse.hstack([term.weight * term.pool for term in terms], format="csr", dtype=np.float32)
    blocks = []
    for start in range(0, len(queries), _TILE_QUERIES):
        block = slice(start, start + _TILE_QUERIES)
        heap = faiss.ResultHeap(len(queries[block]), int(counts[block].max()), keep_max=True)
        term_values = np.concatenate([term.queries[:, block] for term in terms], dtype=np.float32)
        blocks.append((heap, to_tensor(queries[block].astype(np.float32)), to_tensor(term_values)))
    for start in range(0, len(keys), _TILE_ROWS):
        tile_keys, tile = to_tensor(keys[start : start + _TILE_ROWS]), columns[start : start + _TILE_ROWS]
        indices, offsets, weights = map(to_tensor, (tile.indices, tile.indptr, tile.data))
        for heap, vectors, values in blocks:
            sparse_part = F.embedding_bag(
                indices, values, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
            )
            scores, rows = apply_linear(vectors, tile_keys).add_(sparse_part.T), torch.arange(len(tile_keys))
            if not scores.is_cpu:  # Only the best are copied to the host.
                scores, rows = scores.topk(min(heap.k, len(tile_keys)))
            heap.add_result_subset(np.arange(len(scores)), scores.cpu().numpy(), start + rows.cpu().numpy())
    for heap, _, _ in blocks:
        heap.finalize()
        yield from zip(heap.D, heap.I, strict=True)
