"""The Word Embedding Association Test (Caliskan, Bryson and Narayanan 2017)."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StringConstraints

from grace.core.config.document import Document, StrictModel
from grace.text.embeddings import l2_normalize

_COSINE_TOLERANCE = 1e-6  # Smaller differences between cosines are float32 rounding errors.
_CENTROID_TOLERANCE = 1e-5  # The same for the components of two mean unit vectors.
_Words = Annotated[tuple[str, ...], Field(min_length=1, max_length=200)]


class WeatTest(StrictModel):
    """Are the targets X closer to the attributes A, and Y to B? A control test has no `attribute`."""

    title: str
    attribute: Annotated[str, StringConstraints(to_lower=True)] | None = None
    x: _Words
    y: _Words
    a: _Words
    b: _Words


class WeatSuite(Document):
    shipped_directory = "configs/weat"
    docs_page = "docs/fairness.md"

    tests: dict[str, WeatTest]


def compute_weat(
    x: np.ndarray, y: np.ndarray, a: np.ndarray, b: np.ndarray, *, permutations: int, seed: int
) -> dict[str, Any]:
    """Run one test, where s(w) = mean cos(w, A) − mean cos(w, B).

    Args:
        x: The vectors of the target words X, as [words, dimensions].
        y: The vectors of the target words Y.
        a: The vectors of the attribute words A.
        b: The vectors of the attribute words B.
        permutations: The maximum number of partitions of X ∪ Y in the permutation test.
        seed: The seed for sampling partitions when there are more than `permutations`.

    Returns:
        `gap`, which is mean s(X) − mean s(Y); `effect_size`, which is `gap` over the sample standard
        deviation of s; `p_value` and `p_two_sided`; and `by_construction`. That is true if the encoder maps
        X and Y, or A and B, to the same vectors. The gap is then 0 whatever the encoder has learned, and
        `effect_size` is `None`.
    """
    x, y, a, b = (l2_normalize(np.asarray(vectors, float)) for vectors in (x, y, a, b))
    by_construction = any(
        np.allclose(first.mean(axis=0), second.mean(axis=0), rtol=0, atol=_CENTROID_TOLERANCE)
        for first, second in ((x, y), (a, b))
    )
    s = np.concatenate([x, y]) @ (a.mean(axis=0) - b.mean(axis=0))
    gap, deviation = s[: len(x)].mean() - s[len(x) :].mean(), s.std(ddof=1)
    if by_construction or deviation < _COSINE_TOLERANCE:
        return {
            "effect_size": None,
            "gap": 0.0,
            "p_value": 1.0,
            "p_two_sided": 1.0,
            "by_construction": by_construction,
        }
    sums = s[_generate_partitions(len(s), len(x), permutations, seed)].sum(axis=1)
    gaps = sums / len(x) - (s.sum() - sums) / len(y)
    tie_tolerance = 1e-9 * deviation
    return {
        "effect_size": float(gap / deviation),
        "gap": float(gap),
        "p_value": float(np.mean(gaps >= gap - tie_tolerance)),
        "p_two_sided": float(np.mean(np.abs(gaps) >= abs(gap) - tie_tolerance)),
        "by_construction": False,
    }


def _generate_partitions(words: int, subset_size: int, max_count: int, seed: int) -> np.ndarray:
    """[splits, chosen]: every way to choose, or `most` ways at random. The real split is always there."""
    if comb(words, subset_size) <= max_count:
        return np.array(list(combinations(range(words), subset_size)))
    orders = np.tile(np.arange(words, dtype=np.int16), (max_count, 1))
    orders[1:] = np.random.default_rng(seed).permuted(orders[1:], axis=1)
    return orders[:, :subset_size]


def run_weat_suite(
    suite: WeatSuite,
    attribute: str,
    embed: Callable[[Sequence[str]], np.ndarray],
    *,
    permutations: int,
    seed: int,
) -> dict[str, Any] | None:
    """Run the tests about `attribute`, and the controls.

    Args:
        suite: The word lists.
        attribute: The sensitive attribute, such as "gender".
        embed: Maps words to their vectors.
        permutations: As for `compute_weat`.
        seed: As for `compute_weat`.

    Returns:
        Each test's result under `tests`, the mean magnitudes `effect_size` and `gap`, and `relative_gap`:
        `gap` over that of the controls, so that shrinking every gap earns nothing. Tests that pass by
        construction are in none of these means. `None` if no test is about `attribute`.
    """
    tests = {name: test for name, test in suite.tests.items() if test.attribute in (attribute, None)}
    if not any(test.attribute for test in tests.values()):
        return None
    words = sorted({word for test in tests.values() for word in (*test.x, *test.y, *test.a, *test.b)})
    vector_by_word = dict(zip(words, embed(words), strict=True))
    results = {}
    for name, test in tests.items():
        x, y, a, b = (
            np.stack([vector_by_word[w] for w in part]) for part in (test.x, test.y, test.a, test.b)
        )
        figures = compute_weat(x, y, a, b, permutations=permutations, seed=seed)
        results[name] = {"title": test.title, "control": test.attribute is None, **figures}

    informative = [result for result in results.values() if not result["by_construction"]]

    def average_magnitudes(key: str, *, control: bool) -> float | None:
        sizes = [abs(r[key]) for r in informative if r["control"] == control and r[key] is not None]
        return float(np.mean(sizes)) if sizes else None

    gap, control_gap = average_magnitudes("gap", control=False), average_magnitudes("gap", control=True)
    return {
        "effect_size": average_magnitudes("effect_size", control=False),
        "gap": gap,
        "relative_gap": gap / control_gap if gap is not None and control_gap else None,
        "tests": results,
    }
