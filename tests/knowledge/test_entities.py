"""Entity linking in triples and prose."""

import pytest

from grace.knowledge.entities import (
    asks_about_subject,
    extract_content_stems,
    link_entities,
    remove_photo_references,
)


def test_a_triple_gives_both_ends_with_their_roles():
    entities = link_entities("ladder is used for painting ceilings", ("ladder", "painting ceilings"))
    assert {(e.name, e.is_head, e.other_stems) for e in entities} == {
        ("ladder", True, frozenset({"paint", "ceil"})),
        ("painting ceilings", False, frozenset({"ladder"})),
    }


@pytest.mark.parametrize(
    ("sentence", "head", "other"),
    [
        ("Computers are electronic devices.", "computer", "electronic device"),
        ("Hot dog belongs to the category of Street food.", "hot dog", "street food"),
        ("Drum is used for music.", "drum", "music"),
        ("You can use a spoon to eat soup.", "spoon", "soup"),
        ("Something you find at a zoo is a giraffe.", "giraffe", "zoo"),
    ],
)
def test_prose_gives_its_subject_as_the_head(sentence, head, other):
    roles = {entity.name: entity.is_head for entity in link_entities(sentence)}
    assert [name for name, is_head in roles.items() if is_head] == [head]
    assert roles[other] is False


@pytest.mark.parametrize("text", ["", "...", "It is.", "Something is", "is"])
def test_text_without_content_words_has_no_entity(text):
    assert link_entities(text) == ()


def test_a_question_is_matched_without_its_reference_to_the_photo():
    question = "Which object shown in this image is used for cutting?"
    assert remove_photo_references(question) == "Which object is used for cutting?"
    assert extract_content_stems(question) == {"cut"}


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What pushes this vehicle upward?", True),
        ("What do these animals eat?", True),
        ("What is this animal called?", False),
        ("What kind of fruit is this one?", False),
        ("Which object in this image can fly?", False),
        ("What is this?", False),
    ],
)
def test_a_question_about_the_subject_differs_from_one_for_its_name(question, expected):
    assert asks_about_subject(question) == expected
