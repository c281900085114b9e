import pytest

from grace.text.concepts import count_tokens, extract_caption_concepts, split_caption, truncate_text
from grace.text.phrases import singularize_phrase


def test_concepts_are_things_and_activities():
    found = extract_caption_concepts(
        "The image shows a tall man holding a black and white tennis racket by the sink."
    )
    assert [(c.text, c.modifiers) for c in found] == [
        ("man", ("tall",)),
        ("holding", ()),
        ("tennis racket", ("black", "white")),
        ("sink", ()),
    ]


@pytest.mark.parametrize(
    ("plural", "one"), [("Red Cars", "red car"), ("men", "man"), ("grass", "grass"), ("tennis", "tennis")]
)
def test_plural_phrase_is_singularized(plural, one):
    assert singularize_phrase(plural) == one


def test_sentences_lose_their_opening_and_keep_abbreviations():
    text = "The image depicts Mr. Lee in the U.S. Capitol.\nIt costs 3.5 dollars."
    assert split_caption(text) == ["Mr. Lee in the U.S. Capitol.", "It costs 3.5 dollars."]


def test_a_sentence_ends_after_a_quotation_and_not_inside_a_name():
    parts = ['A sign reads "Stop."', "A bus says 'DEBA'.", "It goes to Mt. Hood."]
    assert split_caption(" ".join(parts)) == parts


def test_tokens_and_shortening():
    assert count_tokens("A dog, 2 cats.") == 6
    assert truncate_text("A dog, 2 cats.", 3) == "A dog"
    assert truncate_text("犬" * 100, 5) == "犬" * 5
