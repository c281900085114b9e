"""Expected calibration error: how far the answers' confidence is from their score."""

import numpy as np
from numpy.typing import ArrayLike

from grace.evaluation.intervals import Bootstrap, Statistic

BIN_COUNT = 10


def compute_calibration_error(confidences: ArrayLike, scores: ArrayLike) -> float:
    """Compute the expected calibration error over ten equal-width confidence bins.

    Args:
        confidences: Each answer's confidence in 0..1. Answers with `None` or NaN are left out.
        scores: Each answer's score in 0..1, likewise.

    Returns:
        The mean of |mean confidence − mean score| over the bins, weighted by their sizes, in points.
        NaN if no answer has both values.
    """
    residuals = _compute_bin_residuals(confidences, scores)
    residuals = residuals[:, ~np.isnan(residuals[0])]
    return 100 * float(np.abs(residuals.mean(axis=1)).sum()) if residuals.size else np.nan


def bootstrap_calibration_error(confidences: ArrayLike, scores: ArrayLike, bootstrap: Bootstrap) -> Statistic:
    """Compute the expected calibration error with its interval.

    Args:
        confidences: As for `compute_calibration_error`.
        scores: As for `compute_calibration_error`.
        bootstrap: The resamples of the same questions.

    Returns:
        The statistic. Resampling inflates a sum of absolute values, so the draws are centred on the value.
    """
    bins = [bootstrap.mean(residuals) for residuals in _compute_bin_residuals(confidences, scores)]
    value = compute_calibration_error(confidences, scores)
    draws = np.abs([statistic.draws for statistic in bins]).sum(axis=0)
    if not np.isnan(draws).all():
        draws = (draws - np.nanmedian(draws) + value).clip(0, 100)
    return Statistic(value, draws, bins[0].n)


def _compute_bin_residuals(confidences: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """[bins, answers]: confidence − score in the answer's bin, 0 in the others, and NaN if undefined."""
    confidences = np.asarray(confidences, float)
    bin_indices = np.minimum(np.floor(confidences * BIN_COUNT), BIN_COUNT - 1)
    return (bin_indices == np.arange(BIN_COUNT)[:, None]) * (confidences - np.asarray(scores, float))
