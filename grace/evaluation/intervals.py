"""95% percentile bootstrap intervals, clustered by image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grace.core.config import Config
from grace.core.records import Record

# Beyond this many images, they are assigned at random to this many blocks, which are resampled.
# The blocks are as independent as the images are, and a figure's cost stops growing with the data.
MAX_BLOCKS = 5120

_TAIL_PERCENT = 2.5  # Percent of the resamples beyond each end of an interval.


@dataclass(frozen=True, slots=True)
class Statistic:
    """A figure from `n` questions, and its value in each resample. NaN marks what is undefined.

    Figures from one `Bootstrap` share their resamples, so the interval of their difference is paired.
    """

    value: float
    draws: np.ndarray
    n: int

    def subtract(self, other: "Statistic", n: int) -> "Statistic":
        """Return the paired difference from `other`, which covers `n` questions."""
        return Statistic(self.value - other.value, self.draws - other.draws, n)

    def divide_as_percent(self, other: "Statistic") -> "Statistic":
        """Return 100 × self / `other`, without an interval if `other` is 0 so often that it is unbounded."""
        draws = _compute_percentage(self.draws, other.draws)
        if np.mean(other.draws == 0) > _TAIL_PERCENT / 100:
            draws[:] = np.nan
        return Statistic(float(_compute_percentage(self.value, other.value)), draws, self.n)

    def summary(self) -> dict[str, Any]:
        """Return `value`, `interval` and `n`, rounded as the official scorers do. Undefined is `None`."""
        if np.isnan(self.value):
            return {"value": None, "interval": None, "n": self.n}
        draws = self.draws[~np.isnan(self.draws)]
        interval = (
            [_round_percentage(end) for end in np.percentile(draws, [_TAIL_PERCENT, 100 - _TAIL_PERCENT])]
            if len(draws)
            else None
        )
        return {"value": _round_percentage(self.value), "interval": interval, "n": self.n}


class Bootstrap:
    """Resamples images, each with all of its questions. `images` names each question's image."""

    def __init__(self, images: Sequence[str], *, resamples: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        distinct = sorted(set(images))  # So that the order of the questions does not matter.
        size = min(len(distinct), MAX_BLOCKS)
        block_by_image = dict(zip(distinct, random.permutation(len(distinct)) % MAX_BLOCKS, strict=True))
        self._blocks = np.array([block_by_image[image] for image in images], np.intp)  # [questions]
        self._weights = np.zeros((resamples, size), np.float32)
        for row in self._weights:
            row[:] = np.bincount(random.integers(size, size=size), minlength=size)

    def mean(self, values: ArrayLike, where: ArrayLike = True) -> Statistic:
        """The mean of `values` in percent, over the questions that are in `where` and not NaN."""
        ones = np.ones(len(self._blocks))
        return self.ratio(values, ones, where)

    def ratio(self, numerators: ArrayLike, denominators: ArrayLike, where: ArrayLike = True) -> Statistic:
        """Compute 100 × sum(`numerators`) / sum(`denominators`).

        Args:
            numerators: One value for each question. Questions with NaN are left out.
            denominators: One value for each question.
            where: A mask of the questions to include.

        Returns:
            The statistic. It has no interval if the questions are all about one image.
        """
        numerators, denominators = np.asarray(numerators, float), np.asarray(denominators, float)
        selected = np.asarray(where, bool) & ~np.isnan(numerators)
        size = self._weights.shape[1]
        numerator, denominator = (
            np.bincount(self._blocks[selected], v[selected], size) for v in (numerators, denominators)
        )
        draws = _compute_percentage(
            self._weights @ numerator.astype(np.float32), self._weights @ denominator.astype(np.float32)
        )
        if np.count_nonzero(denominator) < 2:
            draws[:] = np.nan
        return Statistic(
            float(_compute_percentage(numerator.sum(), denominator.sum())), draws, int(selected.sum())
        )


def create_bootstrap(records: Sequence[Record], config: Config) -> Bootstrap:
    """Create resamples of the photos of `records`. A question without a known photo is its own cluster."""
    images = [r.image_id or (f"photo {r.image}" if r.image else f"question {r.id}") for r in records]
    return Bootstrap(images, resamples=config.evaluation.resamples, seed=config.seed)


def _compute_percentage(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    denominator = np.asarray(denominator, float)
    return 100 * np.asarray(numerator, float) / np.where(denominator == 0, np.nan, denominator)


def _round_percentage(value: float) -> float:
    return round(float(value), 2) + 0.0  # Adding zero turns -0.0 into 0.0.
