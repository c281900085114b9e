"""Splits the pool by photo, so that weights are fitted on scores that never saw their own label."""

import math
from typing import NamedTuple

import numpy as np

from grace.core.files import hash_values
from grace.retrieval.pool import ExamplePool

_MAX_FOLDS = 5


class Fold(NamedTuple):
    """`training_rows` has no row on the photo of any of `held_out_rows`, nor on a copy of it."""

    training_rows: np.ndarray
    held_out_rows: np.ndarray


def sort_rows_by_photo(pool: ExamplePool) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pool's rows in the order of their photos' hashes, and the rank of each one's photo."""
    split = pool.split
    hashes = [photo or hash_values(r.image_id) for r, photo in zip(split.records, split.photos, strict=True)]
    ranks = np.unique(np.array(hashes, object), return_inverse=True)[1]
    rows = np.argsort(ranks, kind="stable")
    return rows, ranks[rows]


def create_folds(pool: ExamplePool, max_rows: int) -> list[Fold]:
    """Holds out up to `max_rows` rows, in as few folds as leave each about four fifths of the pool.

    Returns:
        The folds, or none if the pool has fewer than five photos.
    """
    rows, photos = sort_rows_by_photo(pool)
    if not max_rows or photos[-1] + 1 < _MAX_FOLDS:
        return []
    rows, photos = rows[:max_rows], photos[:max_rows]
    fold_count = math.ceil(_MAX_FOLDS * len(rows) / len(pool))
    folds = []
    for held_out in filter(len, (rows[photos % fold_count == fold] for fold in range(fold_count))):
        own_rows = pool.leakage_filter.find_own_rows(pool.split.take(held_out))
        folds.append(Fold(np.setdiff1d(np.arange(len(pool)), np.concatenate(own_rows)), held_out))
    return [fold for fold in folds if len(fold.training_rows)]
