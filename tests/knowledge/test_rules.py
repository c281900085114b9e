"""What one rule answers about its item."""

import pytest

from grace.knowledge.rules import apply_rule

BLUE_BIN = "Can this go in the blue bin?"


@pytest.mark.parametrize(
    ("rule", "question", "expected"),
    [
        ("Sorting rules: Blue bin: Flattened cardboard boxes", BLUE_BIN, ("yes", True)),
        ("Never in the blue bin: Greasy pizza boxes", BLUE_BIN, ("no", True)),
        ("Item: Glass jars; Where it goes: Green bin", BLUE_BIN, ("no", False)),
        ("Blue glass goes in the green bin.", BLUE_BIN, ("no", False)),
        ("Glass goes in the blue bin, not the green bin.", BLUE_BIN, ("yes", True)),
        ("Glass goes in the green bin, not the blue bin.", BLUE_BIN, ("no", True)),
        ("Don't put glass, metal or paper in the blue bin.", BLUE_BIN, ("no", True)),
        ("Glass goes in the blue bin.", "Does this bottle belong in the blue bin?", ("yes", True)),
        ("Material: glass; Recyclable: no", "Is this recyclable?", ("no", True)),
        ("Glass is recyclable.", "Is this recyclable?", ("yes", True)),
        ("Never in the green bin: glass", BLUE_BIN, None),
        ("Glass goes in the blue bin if it is rinsed.", BLUE_BIN, None),
        ("Glass is made of sand.", BLUE_BIN, None),
        ("Aspirin is dangerous in pregnancy.", "Can this be taken in pregnancy?", None),
        ("Glass goes in the blue bin.", "Can this not go in the blue bin?", None),
        ("Glass goes in the blue bin.", "Is it?", None),
    ],
)
def test_yes_no_questions(rule, question, expected):
    assert apply_rule(rule, question, is_yes_no=True) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Item: Glass jars; Where it goes: Green bin", ("green bin", True)),
        ("Glass goes in the green bin, not the blue bin.", ("green bin", True)),
        ("Never in the blue bin: glass", None),
        ("Glass is made of sand.", None),
    ],
)
def test_an_open_question_gets_the_phrase_with_its_noun(rule, expected):
    assert apply_rule(rule, "Which bin does this go in?", is_yes_no=False) == expected
