import numpy as np
import pytest
from scipy import stats

from grace.evaluation.intervals import MAX_BLOCKS, Bootstrap


def bootstrap(images, seed=0):
    return Bootstrap([str(image) for image in images], resamples=2000, seed=seed)


def get_interval_width(statistic):
    low, high = statistic.summary()["interval"]
    return high - low


def test_bootstrap_matches_scipy_on_clusters_of_unequal_size():
    random = np.random.default_rng(0)
    images = random.integers(150, size=600)
    scores = random.random(600) < random.random(150)[images]
    sums, sizes = np.bincount(images, scores), np.bincount(images)
    expected = stats.bootstrap(
        (sums[sizes > 0], sizes[sizes > 0]),
        lambda s, n, axis: 100 * s.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    )
    summary = bootstrap(images).mean(scores).summary()
    assert summary["value"] == round(100 * scores.mean(), 2)
    assert summary["interval"] == pytest.approx(expected.confidence_interval, abs=0.5)


def test_repeating_an_images_questions_does_not_narrow_the_interval():
    scores = np.arange(100) % 2
    once = bootstrap(range(100)).mean(scores)
    repeated = bootstrap(np.repeat(range(100), 9)).mean(np.repeat(scores, 9))
    assert repeated.summary()["interval"] == once.summary()["interval"]


def test_blocks_of_images_give_the_width_that_theory_does():
    count = 8 * MAX_BLOCKS + 100
    scores = np.repeat(np.arange(count) < count / 2, 2)  # Sorted, so that blocks in order would be too alike.
    mean = bootstrap(np.repeat(range(count), 2)).mean(scores)
    assert get_interval_width(mean) == pytest.approx(2 * 1.96 * 50 / count**0.5, rel=0.08)


def test_a_difference_is_paired():
    scores = (np.arange(200) % 2).astype(float)
    better = np.where(np.arange(200) < 20, 1, scores)
    resampler = bootstrap(range(200))
    difference = resampler.mean(better).subtract(resampler.mean(scores), 200)
    assert difference.value == pytest.approx(5)
    assert difference.summary()["interval"][0] > 0
    assert get_interval_width(difference) < get_interval_width(resampler.mean(scores)) / 2


def test_interval_depends_on_seed_but_not_question_order():
    scores = np.random.default_rng(0).random(50)
    summary = bootstrap(range(50)).mean(scores).summary()
    assert bootstrap(range(49, -1, -1)).mean(scores[::-1]).summary() == summary
    assert bootstrap(range(50), seed=1).mean(scores).summary() != summary


def test_undefined_statistic_is_none():
    resampler = bootstrap("aab")
    assert resampler.mean([1, 0, np.nan]).summary() == {"value": 50, "interval": None, "n": 2}
    assert resampler.mean([1, 0, 1], [False] * 3).summary() == {"value": None, "interval": None, "n": 0}
    assert resampler.mean([1, 0, 1]).divide_as_percent(resampler.mean([0, 0, 0])).summary()["value"] is None


def test_a_ratio_to_a_figure_that_is_often_zero_has_no_interval():
    resampler = bootstrap(range(20))
    half, rare = resampler.mean(np.arange(20) < 10), resampler.mean(np.arange(20) < 1)
    assert half.divide_as_percent(rare).summary() == {"value": 1000, "interval": None, "n": 20}
    assert rare.divide_as_percent(half).summary()["interval"][0] == 0
