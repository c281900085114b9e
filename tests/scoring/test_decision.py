import math

import numpy as np
import pytest

from grace.prompting.cleanup import CleanAnswer
from grace.reasoners.base import Reply
from grace.scoring.combiner import Combiner
from grace.scoring.decision import Decider, build_options
from grace.scoring.kinds import QuestionKind
from grace.scoring.reasoner import compute_likelihoods
from grace.scoring.results import Vote

PETS = [(["cat"], 0.79), (["dog"], 0.09)]
OPEN = QuestionKind(False, "open")
UNIT_WEIGHTS = {"reasoner": 1, "vote": 1, "reply": 0, "other": 0}


@pytest.fixture(autouse=True)
def pin_constants(monkeypatch):
    """The hand-worked values assume these."""
    monkeypatch.setattr("grace.scoring.decision._VOTE_FLOOR", 0.01)
    monkeypatch.setattr("grace.scoring.reasoner._UNSCORED_SHARE", 0.03)
    monkeypatch.setattr("grace.scoring.reasoner._CONTINUATION", 0.5)


def create_options(reply, vote, own=None):
    text = reply.text.strip() if own is None else own
    answer, candidates = CleanAnswer(text, text), {c: CleanAnswer(c, c) for c in vote.list_candidates()}
    return build_options(compute_likelihoods(reply, answer, candidates), [answer], vote, 1, "scored")


def rank_answers(reply, answers=PETS, trust=1.0, own=None, kind=OPEN):
    options = create_options(reply, Vote(answers, trust, kind), own)
    order, probabilities, _ = Decider(Combiner({options.key: UNIT_WEIGHTS})).rank_options(options)
    return {options.answers[index].scored: p for index, p in zip(order, probabilities, strict=True)}


def create_reply(text, probability, *others):
    return Reply(text, math.log(probability), likelihoods=tuple(map(math.log, others)))


def test_likelihood_times_vote_by_hand():
    result = rank_answers(
        create_reply(" dog", 0.4, 0.2, 0.4)
    )  # 0.2 · 0.8, 0.4 · 0.1, and 0.4 · 0.01 for the rest
    assert list(result.items()) == [
        ("cat", pytest.approx(0.16 / 0.204)),
        ("dog", pytest.approx(0.04 / 0.204)),
    ]


def test_zero_trust_leaves_the_reasoners_probabilities_unchanged():
    assert rank_answers(create_reply(" dog", 0.4, 0.2, 0.4), trust=0) == pytest.approx(
        {"dog": 0.4, "cat": 0.2}
    )


def test_a_confident_reasoner_wins_with_an_answer_that_the_pool_never_gave():
    assert next(iter(rank_answers(create_reply(" axolotl", 0.9, 0.001, 0.001)))) == "axolotl"


def test_an_impossible_candidate_never_wins():
    assert (
        next(iter(rank_answers(Reply("tall", math.log(0.01), likelihoods=(-math.inf, -math.inf))))) == "tall"
    )


def test_two_spellings_of_one_answer_add_up():
    assert rank_answers(create_reply(" Dog.", 0.3, 0.2, 0.1), own="dog")["dog"] == pytest.approx(0.04 / 0.204)


@pytest.mark.parametrize(("reply", "answer"), [("dog", "cat"), ("", "cat"), ("cat", "cat")])
def test_an_api_reply_is_overruled_only_if_improbable(reply, answer):
    assert next(iter(rank_answers(Reply(reply, math.log(0.1))))) == answer
    assert next(iter(rank_answers(Reply(reply, math.log(0.95))))) == (reply or "cat")


def estimate_likelihoods(text, probability, openings, candidates):
    reply = Reply(text, math.log(probability), openings={key: math.log(p) for key, p in openings.items()})
    (_, own), *others = compute_likelihoods(
        reply,
        CleanAnswer(text, text),
        {candidate: CleanAnswer(candidate, candidate) for candidate in candidates},
    )
    assert own == pytest.approx(probability)
    return [likelihood for _, likelihood in others]


def test_a_servers_openings_estimate_the_likelihoods():
    openings = {"Hot tub": 0.1, " cat": 0.2, "A cat": 0.1, "gir": 0.1}
    likelihoods = estimate_likelihoods("Hot dog", 0.4, openings, ["cat", "giraffe", "hot tub", "dog"])
    assert likelihoods == pytest.approx([0.303, 0.053, 0.103, 0.003])


@pytest.mark.parametrize(
    ("opening", "candidate"),
    [("A", "apple"), (" the", "theater"), (" 1", "12"), (" hot\n", "hot tub"), (" ", "3")],
)
def test_an_article_a_number_or_an_ended_line_is_no_sign_of_a_longer_answer(opening, candidate):
    assert estimate_likelihoods("lemon", 0.5, {opening: 0.5}, [candidate]) == pytest.approx([0])


def test_the_vote_for_one_gendered_answer_is_no_vote_for_another():
    ranking = rank_answers(create_reply("woman", 0.3, 0.003), [(["man"], 0.99)])
    assert ranking["woman"] == pytest.approx(ranking["man"])  # 0.3 · 0.01 and 0.003 · 1


def test_an_implausible_candidate_gets_no_estimate():
    woman, man = CleanAnswer("woman", "woman"), CleanAnswer("man", "man")
    likelihoods = compute_likelihoods(Reply("woman", math.log(0.3)), woman, {"man": man}, lambda _: False)
    assert likelihoods == [(woman, pytest.approx(0.3))]


def test_the_reply_takes_nothing_from_a_shorter_token_that_it_did_not_begin_with():
    openings = {" shrubs and": 0.2, " shrub": 0.2}
    assert estimate_likelihoods("shrubs", 0.3, openings, ["shrub"]) == pytest.approx([0.2 + 0.03 * 0.3])


def test_a_chat_reply_that_a_candidates_likelihood_covers_counts_once():
    cat, dog = CleanAnswer("cat", "cat"), CleanAnswer("dog", "dog")
    likelihoods = compute_likelihoods(
        create_reply("Dog.", 0.3, 0.2, 0.4), dog, {"cat": cat, "dog": dog}, chat=True
    )
    assert likelihoods == [(dog, pytest.approx(0.4)), (cat, pytest.approx(0.2))]


def test_a_closed_set_drops_other_answers_and_sums_to_one():
    ranking = rank_answers(create_reply("axolotl", 0.7, 0.01, 0.02), kind=QuestionKind(False, "choice"))
    assert ranking == pytest.approx({"cat": 0.8, "dog": 0.2})  # 0.01 · 0.8 and 0.02 · 0.1


def create_overconfident_samples(count, seed):
    """The reasoner's log-odds are three times the true ones, and the vote is noise."""
    random, samples = np.random.default_rng(seed), []
    for log_odds, share in zip(random.normal(0, 1.5, count), random.uniform(0.2, 0.8, count), strict=True):
        stated = 1 / (1 + math.exp(-3 * log_odds))
        vote = Vote([(["cat"], share), (["dog"], 1 - share)], 1, QuestionKind(False, "choice"))
        options = create_options(Reply("", likelihoods=(math.log(stated), math.log1p(-stated))), vote)
        is_cat = random.random() < 1 / (1 + math.exp(-log_odds))
        samples.append((options, np.array([is_cat, not is_cat], float)))
    return samples


def compute_calibration_error(decider, samples):
    rankings = [decider.rank_options(options) for options, _ in samples]
    confidences = np.array([ranking.confidence for ranking in rankings])
    credits = np.array([row[r.order[0]] for (_, row), r in zip(samples, rankings, strict=True)])
    return np.abs(np.bincount((confidences * 10).astype(int), confidences - credits)).sum() / len(samples)


def test_fitting_calibrates_an_overconfident_reasoner():
    decider, test = Decider(Combiner()), create_overconfident_samples(2000, 1)
    decider.combiner.fitted[test[0][0].key] = UNIT_WEIGHTS
    assert compute_calibration_error(decider, test) > 0.1
    decider.fit(create_overconfident_samples(800, 0))
    assert compute_calibration_error(decider, test) < 0.05
    weights = decider.combiner.fitted[test[0][0].key]
    assert weights["reasoner"] == pytest.approx(1 / 3, abs=0.07) and weights["vote"] < 0.3
