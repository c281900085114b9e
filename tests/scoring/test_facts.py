"""The `facts` scorer: proposals, citations, and no effect where no fact matches."""

import math

import numpy as np
import pytest

import grace
from grace.cli.ask import _print_answer
from grace.core.cache import Cache
from grace.core.config.knowledge import KnowledgeConfig
from grace.knowledge.base import KnowledgeBase
from grace.knowledge.matching import PhotoConcepts, match_facts
from grace.scoring.combiner import WeightPrior
from grace.scoring.results import Citation, Retrieval
from tests.fakes import FakeEncoder
from tests.tasks import (
    ConstantReasoner,
    create_model,
    create_photo,
    create_photo_rows,
    create_text_rows,
    fit_model,
    use_fakes,  # noqa: F401
)

UNFITTED = {"retrieval.grace.held_out_rows": 0, "retrieval.grace.closed_sets": False}
TRIPLES = "knife\tUsedFor\tslicing bread\nsaw\tUsedFor\tslicing bread\ncow\tCapableOf\tgive milk\n"
PROSE = "A knife is used for slicing bread.\nA saw is used for slicing bread.\nCows can give milk.\n"
QUESTION = "Which object in this image is used for slicing bread?"


def fit_with_facts(directory, text, settings=UNFITTED, rows=None, **arguments):
    (directory / "facts.txt").write_text(text)
    return create_model(settings, **arguments).fit(rows or create_text_rows(6), directory / "facts.txt")


@pytest.mark.parametrize("text", [TRIPLES, PROSE])
def test_facts_give_answers_that_the_pool_lacks_and_the_photo_selects_one(tmp_path, text):
    model = fit_with_facts(tmp_path, text, reasoner=ConstantReasoner("spoon"))
    for line, tool in enumerate(["knife", "saw"], 1):
        answer = model.ask(question=QUESTION, objects=[tool, "table"])
        assert (answer.answer, answer.overruled_by) == (tool, ["facts"])
        [fact] = answer.facts
        assert (fact.source, fact.line) == ("facts.txt", line) and tool in fact.text
        assert f"Fact: {fact.text}\n" in answer.prompt
        assert answer.to_row()["facts"] == [{"text": fact.text, "source": "facts.txt", "line": line}]


def test_tags_select_among_the_entities(tmp_path):
    rows = create_photo_rows(6, answers={"red": "red", "lime": "lime"})
    model = fit_with_facts(tmp_path, "red\tUsedFor\twarning\nlime\tUsedFor\twarning\n", rows=rows)
    for colour in ("red", "lime"):
        answer = model.ask(create_photo(colour, 99), "What is used for warning?")
        assert {opinion.name: opinion.answer for opinion in answer.scorers}["facts"] == colour


@pytest.mark.parametrize("question", ["What does it do?", "Is this used for slicing bread?"])
def test_an_unmatched_or_yes_no_question_gets_the_vote_that_it_has_without_the_scorer(tmp_path, question):
    without = {"retrieval.scorers": ["network", "neighbours", "classifier", "box-count", "prior"]}
    first, second = (
        fit_with_facts(tmp_path, TRIPLES, UNFITTED | settings).ask(question=question, caption="kite kite")
        for settings in ({}, without)
    )
    assert (first.candidates, first.prompt, first.facts) == (second.candidates, second.prompt, [])


def test_only_allowed_answers_are_proposed_in_their_own_spelling(tmp_path):
    model = fit_with_facts(tmp_path, TRIPLES, reasoner=ConstantReasoner(""))
    answer = model.ask(question=QUESTION, objects=["knife", "saw"], choices=["Saws", "fly"])
    assert (answer.readable, [fact.line for fact in answer.facts]) == ("Saws", [2])
    assert "knife is used" not in answer.prompt.split("Context:")[-2]


def test_an_answer_that_no_fact_supports_cites_nothing(tmp_path):
    model = fit_with_facts(tmp_path, TRIPLES, reasoner=ConstantReasoner("spoon", 1.0))
    answer = model.ask(question=QUESTION, objects=["knife"])
    assert (answer.answer, answer.facts) == ("spoon", [])


def test_citations_survive_saving_and_are_printed(tmp_path, capsys):
    model = grace.load_run(fit_with_facts(tmp_path, TRIPLES).save(tmp_path / "model"))
    _print_answer(model.ask(question=QUESTION, objects=["knife"]))
    assert "knife is used for slicing bread (facts.txt:1)" in capsys.readouterr().out


def test_citations_round_trip_through_a_retrieval_row():
    row = {"id": "1", "examples": [], "program": "", "scores": [], "s_f": [], "vote": [], "trust": 1}
    facts = {"knife": [{"text": "A knife cuts.", "source": "a.txt", "line": 3}]}
    retrieval = Retrieval.from_row(row | {"facts": facts})
    assert retrieval.vote.facts == {"knife": [Citation("A knife cuts.", "a.txt", 3)]}
    assert retrieval.to_row()["facts"] == facts


def test_a_pool_that_contradicts_the_facts_lowers_their_weight(tmp_path):
    rows = [row | {"question": QUESTION, "objects": ["knife"]} for row in create_text_rows(30)]
    model = fit_with_facts(tmp_path, TRIPLES, {"retrieval.grace.closed_sets": False}, rows)
    weights = model.selector.combiner.fitted["text/open"]
    assert weights["facts"] < 1 and weights["facts/proposed"] < 0
    assert model.ask(question=QUESTION, caption="kite kite", objects=["knife"]).answer == "fly"


class LastWordScorer(grace.CandidateScorer):
    """Proposes the caption's first and last words. Only the feature `last` tells them apart."""

    def get_weight_prior(self, kind):
        return {"score": WeightPrior(1.0), "last": WeightPrior(0.0, 3.0, None)}

    def propose_candidates(self, batch):
        return grace.CandidateSet.from_lists([r.caption.split()[::3] for r in batch.records])

    def score_candidates(self, batch, candidates):
        words = [record.caption.split() for record in batch.records]
        return {
            "score": np.array([[math.log(50) * (a in row) for a in candidates.answers] for row in words]),
            "last": np.array([[a == row[-1] for a in candidates.answers] for row in words]),
        }


def test_proposals_outside_the_vocabulary_earn_weight_and_trust():
    rows = [row | {"answer": row["id"]} for row in create_text_rows(20)]
    model = fit_model(
        rows,
        {"retrieval.network.max_answers": 2},
        scorers=[LastWordScorer()],
        reasoner=ConstantReasoner("no"),
    )
    assert model.selector.combiner.fitted["text/open"]["LastWordScorer/last"] > 2
    assert model.selector.pool.vocabulary.trust == 0
    assert model.ask(question="What does it do?", caption="kite kite red new").answer == "new"


def test_implicit_facts_are_not_searched(tmp_path):
    (tmp_path / "facts.txt").write_text(TRIPLES)
    base = KnowledgeBase.from_files([tmp_path / "facts.txt"], FakeEncoder(), Cache(), KnowledgeConfig())
    explicit = base.with_facts(["An axe is used for slicing bread."], FakeEncoder()).explicit
    no_photo = PhotoConcepts(np.zeros((0, FakeEncoder.dim)), np.zeros(0))
    [matches] = match_facts(explicit, FakeEncoder(), [QUESTION], [no_photo])
    assert {match.fact.line for match in matches} == {1, 2, 3}
    assert {match.entity for match in matches[:2]} == {"knife", "saw"}
