"""Divides one file into a pool and the questions to answer."""

import random
from collections.abc import Hashable, Sequence

HOLDOUT_FRACTION = 0.2


def select_holdout(photos: Sequence[Hashable], seed: int) -> list[bool]:
    """Hold out a random `HOLDOUT_FRACTION` of the distinct photos: at least one, but never all.

    Args:
        photos: The identity of each row's photo.
        seed: Seeds the selection.

    Returns:
        For each row, whether it is held out.
    """
    distinct = list(dict.fromkeys(photos))
    holdout_count = max(round(HOLDOUT_FRACTION * len(distinct)), 1) if len(distinct) > 1 else 0
    holdout_photos = set(random.Random(seed).sample(distinct, holdout_count))
    return [photo in holdout_photos for photo in photos]
