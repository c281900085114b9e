"""Loss curves, thinned to what a small chart can show."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from grace.report.view import Overview

MAX_POINTS = 60


def downsample_losses(losses: Sequence[float]) -> list[tuple[int, float]]:
    """Return at most `MAX_POINTS` (step, mean loss since the previous point) pairs. Steps count from 1."""
    size = max(1, math.ceil(len(losses) / MAX_POINTS))
    ends = list(range(len(losses), 0, -size))[::-1]
    means = (float(f"{np.mean(losses[max(0, end - size) : end]):.4g}") for end in ends)
    return [(end, mean) for end, mean in zip(ends, means, strict=True) if math.isfinite(mean)]


def build_loss_curves(runs: Sequence[Overview]) -> list[dict[str, Any]]:
    """A chart for each loss of each trained model, with a line for each run that has it."""
    lines: dict[tuple[str, str], list[Any]] = {}
    for index, run in enumerate(runs):
        for model, losses in run.losses.items():
            for loss, values in losses.items():
                if points := downsample_losses(values):
                    lines.setdefault((model, loss), [None] * len(runs))[index] = points
    return [
        {"model": model.replace("-", " "), "loss": loss.replace("_", " "), "lines": each}
        for (model, loss), each in lines.items()
    ]
