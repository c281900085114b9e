import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.records import read_records
from grace.retrieval.parser import MAX_STEPS, format_program, parse_question
from scripts.parser_agreement import measure_agreement, parse_gold_modules


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("Who is taking the selfie?", "Find(selfie) -> Relate(taking, person) -> Describe(name)"),
        ("What color is the tall fence?", "Find(fence) -> Filter(tall) -> Describe(color)"),
        ("What's the girl wearing?", "Find(girl) -> Relate(wearing, thing) -> Describe(name)"),
        ("What is the man doing?", "Find(man) -> Describe(activity)"),
        ("What is the bowl made of?", "Find(bowl) -> Describe(material)"),
        ("How many red cars are there?", "Find(cars) -> Filter(red) -> Describe(count)"),
        ("Is the cake on a plate?", "Find(cake) -> Relate(on, plate) -> Describe(verify)"),
        ("Is the cup on the left empty?", "Find(cup) -> Filter(left) -> Describe(verify empty)"),
        ("What color is the hat the man is wearing?", "Find(man) -> Relate(wearing, hat) -> Describe(color)"),
        (
            "Which fruit is in the bowl next to the white lamp?",
            "Find(lamp) -> Filter(white) -> Relate(next to, bowl) -> Relate(in, fruit) -> Describe(name)",
        ),
        ("Why?", "Find(scene) -> Describe(reason)"),
    ],
)
def test_question_parses_to_expected_program(question, program):
    assert format_program(parse_question(question)) == program


WORDS = "what who how is the a of red dog on or and that made doing color there left to , ? 's many".split()  # noqa: SIM905


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text(max_size=40) | st.lists(st.sampled_from(WORDS), max_size=40).map(" ".join))
def test_any_text_gives_a_program_that_can_run(question):
    modules = [step.module for step in parse_question(question)]
    assert modules[0] == "Find" and modules.index("Describe") == len(modules) - 1 < MAX_STEPS


def test_agreement_by_hand():
    gold = [
        "select: cake (4)->verify rel: plate,on,o (-) [0]",
        "select: dogs (1)->filter color: red [0]->exist: ? [1]",
    ]
    assert parse_gold_modules(gold[1]) == ("Find", "Filter", "Describe")
    agreement = measure_agreement(["Is the cake on a plate?", "Is there a dog?"], gold)
    assert (agreement["module sequence"], agreement["first Find's noun"]) == ([True, False], [True, True])


def test_the_parser_beats_the_commonest_program_on_gqa(data):
    records = read_records(data / "gqa-ood" / "train.jsonl.gz", "pool")
    agreement = measure_agreement([r.question for r in records], [r.program for r in records])
    assert np.mean(agreement["module sequence"]) > 0.75 > 2 * np.mean(agreement["commonest sequence"])
