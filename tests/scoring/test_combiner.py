import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from grace.scoring.combiner import Combiner, WeightPrior, compute_log_probs


def fit_weights(priors, features, targets, mask=None):
    combiner = Combiner()
    combiner.fit("kind", priors, features, np.ones(targets.shape, bool) if mask is None else mask, targets)
    return combiner.get_weights("kind", priors)


def test_log_probs_by_hand():
    features = {"a": np.log([[0.2, 0.8, 9]]), "b": np.log([[3, 1, 9]])}
    probabilities = np.exp(compute_log_probs(features, np.array([[True, True, False]]), {"a": 1, "b": 2}))
    assert probabilities[0] == pytest.approx([1.8 / 2.6, 0.8 / 2.6, 0])


@pytest.mark.parametrize(("seed", "deviation"), [(0, 0.2), (1, 1.0), (2, 10.0)])
def test_two_candidates_give_scikit_learns_logistic_regression(seed, deviation):
    random = np.random.default_rng(seed)
    values = random.normal(size=(3, 200, 2))
    differences = (values[..., 1] - values[..., 0]).T
    labels = (random.random(200) < expit(differences @ [1.5, -0.7, 0])).astype(int)
    priors = dict.fromkeys("abc", WeightPrior(0, deviation, None))
    weights = fit_weights(priors, dict(zip("abc", values, strict=True)), np.eye(2)[labels])
    reference = LogisticRegression(alpha=deviation**-2, fit_intercept=False, tol=1e-8).fit(
        differences, labels
    )
    assert list(weights.values()) == pytest.approx(reference.coef_[0], abs=5e-3)


def test_soft_targets_are_matched_and_masked_candidates_are_ignored():
    features, targets = {"a": np.array([[1.0, 0, 50]])}, np.array([[0.75, 0.25, 1]])
    weights = fit_weights({"a": WeightPrior(0, 1e3)}, features, targets, np.array([[True, True, False]]))
    assert weights["a"] == pytest.approx(np.log(3), abs=5e-3)


def test_many_candidates_recover_the_true_weights_within_the_bounds():
    random = np.random.default_rng(0)
    features = dict(zip(["good", "noise"], random.normal(size=(2, 3000, 6)), strict=True))
    targets = random.multinomial(1, softmax(2 * features["good"], axis=1)).astype(float)
    weights = fit_weights(dict.fromkeys(features, WeightPrior(1)), features, targets)
    assert weights == pytest.approx({"good": 2, "noise": 0}, abs=0.12)
    assert fit_weights({"inverse": WeightPrior(1)}, {"inverse": -features["good"]}, targets) == {"inverse": 0}


def test_a_fixed_weight_and_an_unfitted_kind_keep_the_priors_mean():
    priors, values = {"fixed": WeightPrior(0.7, 0), "free": WeightPrior(0.2)}, np.eye(2)
    combiner = Combiner()
    combiner.fit("kind", priors, dict.fromkeys(priors, values), np.ones((2, 2), bool), values)
    weights = combiner.get_weights("kind", priors)
    assert weights["fixed"] == 0.7 and weights["free"] > 0.2
    assert combiner.get_weights("another", priors) == {"fixed": 0.7, "free": 0.2}
