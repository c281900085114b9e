"""A conditional logit over candidate answers, with one set of weights for each kind of question."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

type Weights = dict[str, float]
type Features = Mapping[str, np.ndarray]  # Each is [questions, candidates].

_MASKED = -1e9


class WeightPrior(NamedTuple):
    """A Gaussian prior on a weight.

    Attributes:
        mean: The shipped weight, which is used where there is nothing to fit on.
        deviation: How far fitting may move it. With 0 it is fixed, and the others are fitted without it.
        minimum: The lower bound. Leaving a row out anti-correlates its label with the rest, which would
            give a useless scorer a negative weight.
    """

    mean: float
    deviation: float = 0.5
    minimum: float | None = 0.0


def compute_log_probs(features: Features, mask: np.ndarray, weights: Mapping[str, float]) -> np.ndarray:
    """Returns the log-softmax of the weighted sum of `features` over the candidates in `mask`."""
    logits = np.where(mask, 0.0, _MASKED)
    for name, values in features.items():
        logits += weights[name] * values
    return log_softmax(logits, axis=-1)


@dataclass
class Combiner:
    """`fitted` holds the weights of each kind that has been fitted. Other kinds use the priors' means."""

    fitted: dict[str, Weights] = field(default_factory=dict)

    def get_weights(self, kind: str, priors: Mapping[str, WeightPrior]) -> Weights:
        """Returns the weight of each feature in `priors` for questions of `kind`."""
        fitted = self.fitted.get(kind, {})
        return {name: fitted.get(name, prior.mean) for name, prior in priors.items()}

    def fit(
        self,
        kind: str,
        priors: Mapping[str, WeightPrior],
        features: Features,
        mask: np.ndarray,
        targets: np.ndarray,
    ) -> None:
        """Finds the most probable weights for `kind`, and stores them.

        Args:
            kind: The kind of question.
            priors: The prior on each feature's weight.
            features: Out-of-fold scores, each [questions, candidates].
            mask: Which candidates each question has.
            targets: The credit of each candidate. A row's sum is its weight in the likelihood.
        """
        from scipy.optimize import minimize

        names = [name for name in features if priors[name].deviation]
        if not names:
            return
        stacked = np.stack([features[name] for name in names], dtype=np.float32).reshape(len(names), -1)
        means, deviations = np.array([priors[name][:2] for name in names], float).T
        targets = targets * mask
        row_weights = targets.sum(axis=1, keepdims=True)

        def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_probs = compute_log_probs(features_by_name, mask, dict(zip(names, weights, strict=True)))
            residuals = (row_weights * np.exp(log_probs) - targets).astype(np.float32)
            distances = (weights - means) / deviations
            loss = distances @ distances / 2 - (targets * log_probs).sum()
            return loss, stacked @ residuals.ravel() + distances / deviations

        features_by_name = {name: features[name] for name in names}
        bounds = [(priors[name].minimum, None) for name in names]
        result = minimize(compute_loss, means, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
        self.fitted[kind] = dict(zip(names, result.x.round(3).tolist(), strict=True))
