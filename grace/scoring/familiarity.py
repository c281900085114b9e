"""Detects a photo that is unlike any in the pool, about which the pool's vote says nothing reliable."""

from collections.abc import Sequence

import numpy as np

from grace.retrieval.retriever import QueryBatch

_QUANTILE = 0.02  # The share of photos like the pool's that are flagged.
_MIN_PHOTOS = 8


def compute_familiarity(batch: QueryBatch) -> np.ndarray:
    """Returns [Q] each photo's highest image cosine to a neighbour, or NaN where either has no embedding.

    The embeddings are not centred: centring removes the direction in which a foreign photo differs most.
    """
    familiarity, split, pool = np.full(len(batch), np.nan), batch.evidence.split, batch.pool.split
    for query in np.flatnonzero(split.has_image) if pool.images.size else ():
        cosines = pool.images[batch.neighbours[query].rows].astype(np.float32) @ split.images[query]
        familiarity[query] = cosines.max() if cosines.any() else np.nan
    return familiarity


def fit_familiarity_threshold(batches: Sequence[QueryBatch]) -> float:
    """Returns a low quantile of held-out pool photos' familiarity, or −1 if there are too few of them."""
    values = np.concatenate([compute_familiarity(batch) for batch in batches])
    values = np.unique(values[~np.isnan(values)])
    return round(float(np.quantile(values, _QUANTILE)), 4) if len(values) >= _MIN_PHOTOS else -1.0
