import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.records import Record, read_records
from grace.evaluation.scorers import score_vqa_accuracy
from grace.prompting.cleanup import AnswerCleaner, CleanAnswer
from grace.prompting.stems import Stemmer

NOUNS = ("boat", "coat", "goat", "desk", "lamp", "road", "sock", "tree", "wall")
VERBS = ("walk", "talk", "jump", "cook", "sail", "read", "kick", "sing", "rest")
STEMMED = {
    **{f"{noun}s": noun for noun in NOUNS},
    **{f"{verb}ing": verb for verb in VERBS},
    **{word: word for word in ("fish", "tennis", "4 hours", "red", "y")},
    "horse racing": "horse race",
    "catcher's mitt": "mitt",
    "two hours": "two hour",
}
ODD = [
    "007",
    "12:40",
    "3.5",
    "t-shirt",
    "-5",
    "1/2",
    "1,000",
    "$2.75",
    "41%",
    ".49",
    "5'10",
    "c++",
    "a",
    "none",
]
ODD += [
    "n/a",
    "u.s.",
    "vitamin a",
    "café",
    "straße",
    "東京",
    "собака",
    "हिन्दी",
    "🙂",
    "?",
    "...",
    "no entry",
]


def cleaner(*answers):
    return AnswerCleaner([Record(str(n), "Q?", answers=(answer,)) for n, answer in enumerate(answers)])


@pytest.fixture(scope="module")
def stemming():
    return AnswerCleaner(
        [Record(raw, "Q?", answers=(stem,), raw_answers=(raw,)) for raw, stem in STEMMED.items()]
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" Racing.", "racing"),
        ("\n\nA hot dog!\nQuestion: What else?", "hot dog"),
        ("cat Context: a dog Question: What?", "cat"),
        ("Answer: cat", "cat"),
        ("**Answer:** Cat", "cat"),
        ("**Answer**: **Cat**.", "cat"),
        ("Answer:\ncat", "cat"),
        ('The answer is "cat".', "cat"),
        ("“Cat.”", "cat"),
        ("Surfing. The man is on a wave.", "surfing"),
        ("Cat. It has whiskers.", "cat"),
        ("Yes, it is raining.", "yes"),
        ("No. It is dry", "no"),
        ("No. 5", "no. 5"),
        ("St. Louis", "st. louis"),
        ("U.S. Open", "u.s. open"),
        ("red, white and blue", "red, white and blue"),
        ("answering machine", "answering machine"),
        ("Two", "2"),
        ("T-Shirt", "t shirt"),
        ("The Cat in the Hat", "cat in hat"),
        ("3.5.", "3.5"),
        ("東京。", "東京"),
        ("Context: a dog", ""),
        ("  \n", ""),
    ],
)
def test_a_reply_becomes_a_short_answer(reply, expected):
    assert cleaner("2", "t shirt", "cat in hat").clean(reply) == CleanAnswer(expected, expected)


@pytest.mark.parametrize("answer", ODD)
def test_cleanup_preserves_an_unusual_answer(stemming, answer):
    for pool in (cleaner("7", "5", "35", "100", "c", "0", "cafe"), cleaner(*ODD), stemming):
        assert pool.clean(f" {answer}") == CleanAnswer(answer, answer)


def test_cleanup_prefers_the_pool_spelling():
    pool = cleaner("Paris", "two", "The Who", "Yahoo!", "No, never", "T-shirt", "Polish", "polish")
    replies = ["paris.", "2", "the who", "Yahoo!", "No, never.", "t shirt", "polish", "Zürich", "The Hague"]
    expected = ["Paris", "two", "The Who", "Yahoo!", "No, never", "T-shirt", "polish", "Zürich", "The Hague"]
    assert [pool.clean(reply).scored for reply in replies] == expected


@pytest.mark.parametrize(
    ("readable", "scored"),
    [
        ("catcher's mitt", "mitt"),  # As a whole.
        ("racing boats", "race boat"),  # Word by word.
        ("fishing", "fish"),  # An unseen word, by a usual ending and a known stem.
        ("floats", "float"),  # An unseen word, like those that end the same way.
        ("tennis", "tennis"),
        ("yes", "yes"),
        ("hours", "hour"),
        ("7 hours", "7 hours"),
    ],
)
def test_stems_are_learned_from_the_pool(stemming, readable, scored):
    assert stemming.clean(f"{readable.capitalize()}.") == CleanAnswer(scored, readable)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from([*STEMMED, "fishing", "floats"]) | st.text("boatsing' 4"))
def test_a_pool_without_the_convention_stems_nothing(text):
    for raw in (lambda answer: None, lambda answer: (answer,), lambda answer: ("boats", answer)):
        assert (
            Stemmer([Record(a, "Q?", answers=(a,), raw_answers=raw(a)) for a in STEMMED]).stem(text) == text
        )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(
        st.sampled_from(["Answer:", "answer is", "**", "*", '"', ".", " ", "\n", "Yes", ",", "cats", "é"])
    )
)
def test_any_reply_cleans_to_one_trimmed_line(stemming, pieces):
    answer = stemming.clean("".join(pieces))
    assert answer.scored == answer.scored.strip()
    assert "\n" not in answer.scored + answer.readable


def test_held_out_okvqa_answers_reach_their_stems(data):
    pool = read_records(data / "okvqa/train.jsonl.gz", "pool")
    held_out = {record.id for record in pool if zlib.crc32(record.image_id.encode()) % 5 == 0}
    clean = AnswerCleaner([record for record in pool if record.id not in held_out]).clean
    pairs = [
        pair for r in pool if r.id in held_out for pair in set(zip(r.raw_answers, r.answers, strict=True))
    ]
    assert sum(raw == stem for raw, stem in pairs) / len(pairs) < 0.82
    assert sum(clean(raw).scored == stem for raw, stem in pairs) / len(pairs) > 0.98


def test_llama2s_published_answers_lose_nothing_to_stemmed_references(data):
    clean = AnswerCleaner(read_records(data / "okvqa/train.jsonl.gz", "pool")).clean
    test = read_records(data / "okvqa/test.jsonl.gz", "references")
    published = json.loads((data / "okvqa/predictions/llama2.json").read_text())
    replies = {str(row["question_id"]): row["answer"] for row in published}
    unstemmed = sum(score_vqa_accuracy(replies[r.id], r.raw_answers) for r in test)
    assert sum(score_vqa_accuracy(clean(replies[r.id]).scored, r.answers) for r in test) >= unstemmed
    assert sum(score_vqa_accuracy(clean(replies[r.id]).readable, r.raw_answers) for r in test) >= unstemmed


def test_a_stem_copied_from_an_example_is_readable_again():
    pool = [Record("1", "?", caption="c", answers=("politic", "race"), raw_answers=("politics", "race"))]
    pool.append(Record("2", "?", caption="c", answers=("race",), raw_answers=("racing",)))
    assert AnswerCleaner(pool).clean("politic", {"politic"}) == CleanAnswer("politic", "politics")
    assert AnswerCleaner(pool).clean("politic") == CleanAnswer("politic", "politic")
    assert AnswerCleaner(pool).clean("race", {"race"}) == CleanAnswer("race", "race")
