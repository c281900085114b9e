"""The built-in scorers, against hand-worked values and scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.preprocessing import normalize

from grace.core.config import load_config
from grace.retrieval.search import Hits
from grace.scoring import box_count, classifier
from grace.scoring.base import CandidateSet
from grace.scoring.neighbours import NeighbourScorer
from grace.scoring.network import NetworkScorer
from grace.scoring.prior import PriorScorer

CANDIDATES = CandidateSet(["1", "2"], np.ones((1, 2), bool))


@pytest.fixture(autouse=True)
def pin_constants(monkeypatch):
    monkeypatch.setattr("grace.scoring.neighbours._UNSEEN_SHARE", 0.003)


def score_candidates(scorer, *, prior=(0.5, 0.5), is_memorised=False):
    """The network predicts 0.8 and 0.2, and the neighbours' weights are 3 to 1."""
    vocabulary = SimpleNamespace(
        classes=["1", "2"],
        indexes={"1": 0, "2": 1},
        scores=sparse.csr_array(np.eye(2)),
        fit_prior=lambda _: lambda _: np.array([prior], float),
    )
    config = load_config(None, {"retrieval.grace": {"temperature": 1, "gamma": 1}})
    retriever = SimpleNamespace(featurizer=SimpleNamespace(lexicon=None))
    scorer.fit(SimpleNamespace(config=config, vocabulary=vocabulary, rows=None, retriever=retriever))
    batch = Batch(
        vocabulary=vocabulary,
        neighbours=[Hits(np.arange(2), np.log([3, 1]))],
        reasoning=SimpleNamespace(answers=np.log([[0.8, 0.2]])),
        is_memorised=np.array([is_memorised]),
        evidence=SimpleNamespace(question_texts=["?"]),
    )
    return scorer.score_candidates(batch, CANDIDATES)[0]


class Batch(SimpleNamespace):
    def __len__(self):
        return len(self.neighbours)


def test_neighbours_are_weighted_by_a_softmax_of_similarity():
    assert np.exp(score_candidates(NeighbourScorer())) == pytest.approx([0.753, 0.253])


def test_the_neighbours_replace_the_network_on_a_memorised_question():
    assert np.exp(score_candidates(NetworkScorer())) == pytest.approx([0.8, 0.2])
    assert np.exp(score_candidates(NetworkScorer(), is_memorised=True)) == pytest.approx([0.753, 0.253])


def test_the_prior_scorer_cancels_a_two_way_prior_unless_the_question_is_memorised():
    assert np.exp(score_candidates(PriorScorer(), prior=(0.9, 0.1))) * [0.9, 0.1] == pytest.approx(
        [0.09, 0.09]
    )
    assert np.isnan(score_candidates(PriorScorer(), is_memorised=True)).all()


def test_a_prior_of_one_stays_finite():
    assert np.isfinite(score_candidates(PriorScorer(), prior=(1, 0))).all()


@pytest.mark.parametrize(("trust", "expected"), [(0.5, [0.4, 0.6]), (0, [0.8, 0.2])])
def test_the_counts_bonus_moves_a_share_of_the_networks_probability(monkeypatch, trust, expected):
    monkeypatch.setattr(box_count, "count_boxes", lambda *_: [box_count.BoxCount(2, 0)])
    monkeypatch.setattr(box_count.BoxCountScorer, "_trust", [trust])
    odds = np.exp(np.nan_to_num(score_candidates(box_count.BoxCountScorer()))) * [0.8, 0.2]
    assert odds / odds.sum() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_classifier_is_scikit_learns_kernel_ridge_on_the_neighbours(seed):
    random = np.random.default_rng(seed)
    keys, targets = random.normal(size=(31, 9)).astype(np.float32), np.eye(3)[random.integers(3, size=30)]
    rows = random.permutation(30)[:20]
    batch = Batch(
        keys=keys[30:],
        question_width=4,
        neighbours=[Hits(rows, None)],
        pool=SimpleNamespace(index=SimpleNamespace(keys=keys[:30])),
        vocabulary=SimpleNamespace(classes=list("abc"), scores=sparse.csr_array(targets)),
    )
    scores = classifier.ClassifierScorer().score_candidates(
        batch, CandidateSet("abcd", np.ones((1, 4), bool))
    )

    offset = classifier._PHOTO_OFFSET
    kernel = rbf_kernel(normalize(keys[:, :4]), gamma=classifier._QUESTION_SHARPNESS / 2)
    kernel *= (cosine_similarity(keys[:, 4:]) + offset) / (1 + offset)
    reference = KernelRidge(alpha=classifier._RIDGE, kernel="precomputed").fit(
        kernel[rows][:, rows], targets[rows]
    )
    expected = [*reference.predict(kernel[30:, rows])[0], 0]
    assert scores[0] / classifier._SHARPNESS == pytest.approx(expected, abs=1e-4)
