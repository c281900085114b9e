import numpy as np
import pytest

from grace.evaluation.calibration import bootstrap_calibration_error, compute_calibration_error
from grace.evaluation.intervals import Bootstrap


def test_calibration_error_matches_hand_worked_values():
    # The last bin has |0.95 − 0.5| on two answers, the fourth |0.3 − 0.6| on one, and the first 0 on one.
    confidences, scores = [1, 0.9, 0.3, 0, None, 0.5], [1, 0, 0.6, 0, 1, np.nan]
    assert compute_calibration_error(confidences, scores) == pytest.approx(100 * (2 * 0.45 + 0.3) / 4)
    assert np.isnan(compute_calibration_error([None], [1]))


@pytest.mark.parametrize("overconfidence", [0, 0.2])
def test_the_error_and_its_interval_recover_a_known_overconfidence(overconfidence):
    random = np.random.default_rng(0)
    confidences = random.uniform(0.2, 1, 4000)
    scores = random.random(4000) < confidences - overconfidence
    bootstrap = Bootstrap(list(map(str, range(4000))), resamples=200, seed=0)
    summary = bootstrap_calibration_error(confidences, scores, bootstrap).summary()
    low, high = summary["interval"]
    assert summary["value"] == pytest.approx(100 * overconfidence, abs=2.5)
    assert 0 <= low < summary["value"] < high < low + 4
