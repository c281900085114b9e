"""Progress bars on standard error, with the time left."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def track_progress(
    items: Iterable[Any] | None = None, *, label: str, unit: str, total: int | None = None, initial: int = 0
) -> "tqdm[Any]":
    """Create a progress bar that appears after two seconds. Without a terminal it updates every 30 seconds.

    Args:
        items: The iterable to wrap, or `None` to call `update` manually.
        label: The text before the bar.
        unit: The name of one item.
        total: The item count, if `items` has no length.
        initial: The number of items already completed.

    Returns:
        The bar, which iterates over `items`.
    """
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items,
        desc=label,
        unit=unit,
        total=total,
        initial=initial,
        file=sys.stderr,
        delay=2,
        mininterval=interval,
        maxinterval=max(interval, 10),
        dynamic_ncols=True,
        smoothing=0.05,
    )
