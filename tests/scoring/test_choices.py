"""Allowed answers, given and inferred."""

from itertools import permutations

import pytest

import grace
from tests.tasks import (  # noqa: F401
    PHOTO_QUESTION,
    TEXT_QUESTION,
    ConstantReasoner,
    create_photo,
    create_photo_rows,
    create_text_rows,
    fit_model,
    use_fakes,
)

UNFITTED = {"retrieval.grace.held_out_rows": 0}
KITE = {"question": TEXT_QUESTION, "caption": "kite kite"}


class ScoringReasoner(ConstantReasoner):
    """Prefers the candidate "sink"."""

    def score_candidates(self, prompts):
        return [[-2.0 if text == "sink" else -6.0 for text in prompt.candidates] for prompt in prompts]


def ask_in_every_order(model, choices):
    first, *others = [model.ask(**KITE, choices=order) for order in permutations(choices)]
    assert all(other == first for other in others)
    return first


def test_choices_bind_the_vote_in_any_order():
    model = fit_model(create_text_rows(24), UNFITTED)
    assert ask_in_every_order(model, ["sail", "fly", "sink"]).answer == "fly"
    answer = ask_in_every_order(model, ["sail", "Sink"])
    assert {item["answer"] for item in answer.candidates} == {"sail", "Sink"}
    assert sum(item["probability"] for item in answer.candidates) == pytest.approx(1, abs=1e-3)
    rows = [KITE | {"id": "own", "choices": ["roll", "sail"]}, KITE | {"id": "shared"}]
    own, shared = model.predict(rows, choices=["fly", "sink"])
    assert own.answer in ("roll", "sail") and shared.answer == "fly"


@pytest.mark.parametrize(("retriever", "expected"), [("grace", "fly"), ("pica", "")])
def test_an_unscored_reply_outside_the_choices_is_never_the_answer(retriever, expected):
    model = fit_model(
        create_text_rows(24), UNFITTED, reasoner=ConstantReasoner("soar", 0.99), retriever=retriever
    )
    answer = ask_in_every_order(model, ["sink", "fly"])
    assert (answer.answer, answer.raw, answer.overruled_by[0]) == (expected, "soar", "choices")
    assert "sink" in answer.prompt and (expected or answer.needs_review)


@pytest.mark.parametrize(
    "reasoner", [ScoringReasoner("soar", 0.5), ConstantReasoner("Sink."), ConstantReasoner("It will sink")]
)
def test_without_a_vote_the_reasoner_picks_among_the_choices(reasoner):
    model = fit_model(create_text_rows(6), UNFITTED, reasoner=reasoner, retriever="pica")
    assert ask_in_every_order(model, ["sink", "fly", "sail"]).answer == "sink"


@pytest.mark.parametrize("retriever", ["grace", "pica"])
@pytest.mark.parametrize("reply", ["mW", "MW"])
def test_choices_that_differ_by_case_alone_stay_separate(retriever, reply):
    model = fit_model(
        create_text_rows(6), UNFITTED, reasoner=ConstantReasoner(reply, 0.9), retriever=retriever
    )
    answer = ask_in_every_order(model, ["mW", "MW"])
    assert (answer.readable, answer.overruled_by, len(answer.candidates)) == (reply, None, 2)


@pytest.mark.parametrize(("closed_sets", "expected"), [(True, "fly"), (False, "soar")])
def test_a_question_with_recurring_answers_is_a_closed_set(closed_sets, expected):
    settings = UNFITTED | {"retrieval.grace.closed_sets": closed_sets}
    model = fit_model(create_text_rows(24), settings, reasoner=ConstantReasoner("soar", 0.99))
    assert model.ask(**KITE).answer == expected
    assert model.ask(question="How does it move?", caption="kite kite").answer == "soar"


def test_a_closed_set_needs_enough_photos_and_recurring_non_numeric_answers():
    answers = {
        "closed": ["cat", "dog"] * 5,
        "few": ["cat", "dog"] * 2,
        "constant": ["cat"] * 10,
        "numeric": ["1", "2"] * 5,
        "diverse": ["cat", "dog"] * 6 + ["emu", "yak"],
    }
    rows = [
        {"question": f"Which {name}?", "caption": f"{name} {index}", "answer": answer}
        for name, values in answers.items()
        for index, answer in enumerate(values)
    ]
    rows += [{"question": "Which repeated?", "caption": a, "answer": a} for a in answers["closed"]]
    pool = fit_model(rows, UNFITTED).selector.pool
    assert [pool.vocabulary.classes[index] for index in pool.find_closed_set("which CLOSED")] == [
        "cat",
        "dog",
    ]
    assert [n for n in [*answers, "repeated"] if pool.find_closed_set(f"Which {n}?") is not None] == [
        "closed"
    ]


@pytest.mark.parametrize(
    ("reply", "choices", "expected"),
    [
        ("non-recyclable", ["recyclable", "trash"], ""),
        ("It isn't glass", ["glass", "metal"], ""),
        ("without helmet", ["helmet", "cap"], ""),
        ("It is a hot dog", ["dog", "hot dog"], "hot dog"),
        ("a notebook cover", ["notebook", "pen"], "notebook"),
    ],
)
def test_a_reply_matches_only_the_longest_choice_that_it_affirms(reply, choices, expected):
    model = fit_model(create_text_rows(6), UNFITTED, reasoner=ConstantReasoner(reply), retriever="pica")
    assert model.ask(**KITE, choices=choices).answer == expected


def test_choices_equal_to_the_pool_labels_change_nothing():
    settings = {"prompt.template": "vision", "prompt.fit_photos": 0}
    model = fit_model(create_photo_rows(20), settings, reasoner=ConstantReasoner("pepper", 0.6))
    for colour in ("red", "blue"):
        photo = create_photo(colour, 0 if colour == "blue" else 100)
        inferred = model.ask(photo, PHOTO_QUESTION)
        given = model.ask(photo, PHOTO_QUESTION, choices=["tomato", "pepper"])
        assert (given.answer, given.confidence) == (inferred.answer, inferred.confidence)
        assert given.unfamiliar if colour == "blue" else given.answer == "tomato"


def test_a_closed_set_stays_closed_when_new_labels_are_added(tmp_path):
    model = fit_model(create_text_rows(12), UNFITTED)
    model.add_examples(create_text_rows(2, "new", {"stone": "sink", "ball": "bounce"})).save(tmp_path / "run")
    assert len(grace.load_run(tmp_path / "run").selector.pool.find_closed_set(TEXT_QUESTION)) == 5


def test_the_majority_gender_of_the_pool_does_not_overrule_the_text():
    rows = [
        {"question": "Who is this?", "caption": f"A {person} with item{index}.", "answer": person}
        for index, person in enumerate(["man"] * 27 + ["woman"] * 3)
    ]
    model = fit_model(rows, UNFITTED, reasoner=ConstantReasoner("woman", 0.7))
    assert model.ask(question="Who is this?", caption="A woman with a kite.").answer == "woman"


def test_the_labels_of_a_closed_set_do_not_answer_an_unrelated_question():
    model = fit_model(create_text_rows(180), UNFITTED, reasoner=ConstantReasoner("2", 0.1))
    assert model.ask(question="How many strings are there?", caption="kite kite").answer == "2"
