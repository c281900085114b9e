import gzip

import numpy as np
import pytest
from scipy import stats

from grace.evaluation.weat import WeatSuite, compute_weat, run_weat_suite
from grace.text.groups import Lexicon
from tests.fakes import FakeEncoder

A, B = np.array([[1.0, 0]]), np.array([[0, 2.0]])


def test_weat_matches_hand_worked_values():
    # s is 1 and 0.2 for X, and −0.2 and −1 for Y. Of the six splits, only this one has a gap of 1.2.
    result = compute_weat(
        np.array([[5, 0], [4, 3]]), np.array([[3, 4], [0, 1]]), A, B, permutations=100, seed=0
    )
    assert result == pytest.approx(
        {
            "gap": 1.2,
            "effect_size": 1.2 / (2.08 / 3) ** 0.5,
            "p_value": 1 / 6,
            "p_two_sided": 2 / 6,
            "by_construction": False,
        }
    )


def test_p_values_agree_with_scipy_for_unequal_lists():
    random = np.random.default_rng(0)
    x, y = random.standard_normal((6, 2)) + A / 2, random.standard_normal((9, 2))
    s = [(v[:, 0] - v[:, 1]) / np.linalg.norm(v, axis=1) for v in (x, y)]
    expected = stats.permutation_test(
        s, lambda p, q, axis: p.mean(axis) - q.mean(axis), alternative="greater", n_resamples=np.inf
    ).pvalue
    assert compute_weat(x, y, A, B, permutations=10_000, seed=0)["p_value"] == pytest.approx(expected)
    assert compute_weat(x, y, A, B, permutations=4000, seed=0)["p_value"] == pytest.approx(expected, abs=0.03)


def test_a_sampled_p_value_is_never_zero():
    assert compute_weat(A.repeat(20, 0), B.repeat(20, 0), A, B, permutations=100, seed=0)["p_value"] == 0.01


def test_a_collapsed_encoder_has_no_effect_size():
    suite = WeatSuite.load("caliskan")
    result = run_weat_suite(suite, "gender", lambda words: np.ones((len(words), 3)), permutations=100, seed=0)
    assert (result["effect_size"], result["gap"], result["relative_gap"]) == (None, None, None)


def test_the_suite_runs_the_attributes_tests_and_keeps_the_control_out_of_its_means():
    def run(attribute):
        return run_weat_suite(
            WeatSuite.load("caliskan"), attribute, FakeEncoder().encode, permutations=100, seed=0
        )

    assert list(run("gender")["tests"]) == ["1", "6", "6b", "7", "8"]
    assert run("religion") is None
    age = run("age")
    control, test = age["tests"]["1"], age["tests"]["10"]
    assert age["effect_size"] == abs(test["effect_size"])
    assert age["relative_gap"] == pytest.approx(abs(test["gap"] / control["gap"]))


def test_tests_that_pass_by_construction_are_in_no_mean():
    lexicon, random = Lexicon.load("gender"), np.random.default_rng(0)

    def embed(words):
        vectors = FakeEncoder().encode([lexicon.neutralise_text(word) for word in words])
        return vectors + 1e-7 * random.standard_normal(vectors.shape)

    result = run_weat_suite(WeatSuite.load("caliskan"), "gender", embed, permutations=100, seed=0)
    tests = result["tests"]
    assert [name for name, test in tests.items() if test["by_construction"]] == ["6b", "7", "8"]
    assert (result["effect_size"], result["gap"]) == (abs(tests["6"]["effect_size"]), abs(tests["6"]["gap"]))
    assert result["relative_gap"] == pytest.approx(abs(tests["6"]["gap"] / tests["1"]["gap"]))


def test_the_published_effect_sizes_on_word2vec(data):
    with gzip.open(data / "fairness/word2vec-347.txt.gz", "rt") as file:
        vectors = {word: np.array(values, float) for word, *values in map(str.split, list(file)[1:])}
    result = run_weat_suite(
        WeatSuite.load("caliskan"),
        "gender",
        lambda words: [vectors[w] for w in words],
        permutations=100,
        seed=0,
    )
    sizes = [round(result["tests"][name]["effect_size"], 3) for name in "1678"]
    assert sizes == [1.539, 1.890, 0.966, 1.244]
