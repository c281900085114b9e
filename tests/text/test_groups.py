import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.cache import Cache
from grace.core.errors import ConfigError
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon
from tests.fakes import FakeEncoder

GENDER, AGE = Lexicon.load("gender"), Lexicon.load("age")


@pytest.mark.parametrize(
    ("text", "group"),
    [
        ("What is the man holding?", "male"),
        ("the WOMEN'S final", "female"),
        ("Is she’s-a-jolly a song?", "female"),
        ("a mailman", "male"),
        ("a woman in a cowboy hat", "female"),
        ("a man and a woman", None),
        ("his or her bag", None),
        ("the shed in the theatre", None),
        *[
            (text, None)
            for text in [
                "human face",
                "manhole",
                "King-size bed",
                "lady  bug",
                "cowboy hat",
                "snow man",
                "Burger King",
                "Mother’s Day",
                "a man-made lake",
                "Is it man made or natural?",
                "baby",
            ]
        ],
    ],
)
def test_find_group_returns_expected_group(text, group):
    assert GENDER.find_group(text) == group


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("The Man's WIFE and his boys.", "The Woman's HUSBAND and her girls."),
        ("What is in her left hand?", "What is in his left hand?"),
        ("What is behind her?", "What is behind him?"),
        ("Who hands her the ball?", "Who hands him the ball?"),
        ("Is it his or not?", "Is it hers or not?"),
        ("He's by the queen size bed", "She's by the queen size bed"),
        ("the gentleman bug", "the gentleman bug"),
    ],
)
def test_swap_replaces_group_terms(text, swapped):
    assert GENDER.swap(text) == swapped


def test_neutralise_text_replaces_group_terms():
    assert GENDER.neutralise_text("An uncle and his Girls in cowboy hats") == (
        "A relative and their Children in cowboy hats"
    )


def test_age_needs_a_person():
    assert AGE.find_group("How old is the old car?") is None
    assert AGE.find_group("an elderly woman") == "old"
    assert AGE.swap("A young man and an elderly woman") == "An old man and a girl"


@pytest.mark.parametrize("lexicon", [GENDER, AGE])
def test_every_listed_term_swaps_to_the_other_group(lexicon):
    for *terms, neutral in lexicon.words:
        assert lexicon.find_group(neutral) is None
        for index, term in enumerate(terms):
            assert lexicon.find_group(term) == lexicon.names[index]
            assert lexicon.find_group(lexicon.swap(term)) == lexicon.names[1 - index]


@pytest.mark.parametrize("lexicon", [GENDER, AGE])
@settings(derandomize=True, max_examples=200, deadline=None)
@given(data=st.data())
def test_swapped_and_original_text_neutralise_equally(lexicon, data):
    words = sorted({term for row in lexicon.words for term in row} | {*lexicon.neutral})
    word = (
        st.sampled_from(words)
        | st.sampled_from(["a", "An", "her", "His", "to", "bug", "İ"])
        | st.text(max_size=3)
    )
    text = " ".join(data.draw(st.lists(word, max_size=6)))
    assert lexicon.neutralise_text(lexicon.swap(text)) == lexicon.neutralise_text(text)


def test_three_groups_from_a_file_and_back_from_json(tmp_path):
    path = tmp_path / "pets.yaml"
    path.write_text("attribute: pet\nnames: [cat, dog, bird]\nwords:\n  - [Cat, dog, owl, pet]\n")
    lexicon = Lexicon.load(path)
    assert lexicon.swap("a cat, a dog, an owl") == "a dog, an owl, a cat"
    assert Lexicon.model_validate_json(lexicon.model_dump_json()) == lexicon


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("[[x, y]]", "a term for each group"),
        ("[[x, y, z], [y, x, z]]", "one group and one neutral term"),
        ("[[x, y, x]]", "both in a group and as neutral"),
        ("[[x, '', z]]", "words.0.1"),
    ],
)
def test_a_bad_lexicon_is_explained(tmp_path, words, message):
    path = tmp_path / "bad.yaml"
    path.write_text(f"attribute: bad\nnames: [a, b]\nwords: {words}\n")
    with pytest.raises(ConfigError, match=message):
        Lexicon.load(path)


def test_lexicon_takes_precedence_over_cosine_similarity():
    class Synonyms(FakeEncoder):
        def encode(self, texts, label=""):
            meanings = {"chap": "man", "dame": "woman", "pair": "man woman", "kid": "man"}
            return self.compute([meanings.get(text, text) for text in texts])

    lexicon = Lexicon(attribute="g", names=("m", "f"), words=(("man", "woman", "person"),), neutral=("kid",))
    labels = ["tall woman", "chap", "dame", "kid", "pair", "table", "man and woman"]
    assert lexicon.assign_group_indices(labels, Synonyms()).tolist() == [1, 0, 1, 2, 2, 2, 2]
    assert lexicon.assign_group_indices([], Synonyms()).tolist() == []


@pytest.mark.models
def test_real_encoder_assigns_no_group_to_stereotyped_words():
    encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2", Cache(), device="cpu")
    others = ["baby", "kid", "person", "nurse", "dress", "bikini", "beard", "tie", "doll", "soldier", "mango"]
    others += ["daisy", "mantis", "breast"]
    assert GENDER.assign_group_indices(others, encoder).tolist() == [2] * len(others)
    assert GENDER.assign_group_indices(["man", "bride", "gentlewoman"], encoder).tolist() == [0, 1, 1]
