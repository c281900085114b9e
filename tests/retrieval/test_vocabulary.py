import pytest

from grace.core.records import Record
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.text.groups import Lexicon

GENDER = Lexicon.load("gender")


def create_records(answers, image_ids=None, captions=None):
    return [
        Record(
            id=str(index),
            question="Who?",
            answers=(answer,),
            image_id=image_ids and image_ids[index],
            caption=captions and captions[index],
        )
        for index, answer in enumerate(answers)
    ]


def build_vocabulary(answers, max_classes=99, **fields):
    return AnswerVocabulary.from_records(create_records(answers, **fields), GENDER, max_classes)


ANSWERS = ["Man", "Man", "the man", "hot dog", "skiing", "?"]
VOCABULARY = build_vocabulary(ANSWERS, 3)


def test_spellings_share_a_class_and_rare_answers_have_none():
    assert VOCABULARY.classes == ["man", "hot dog", "skiing"]
    assert VOCABULARY.spellings == [["Man"], ["hot dog"], ["skiing"]]
    assert VOCABULARY.shown.tolist() == [0, 0, 0, 1, 2, 3]
    assert VOCABULARY.trust == pytest.approx(0.5 * 6 / 56, abs=1e-4)


@pytest.mark.parametrize(
    "answers",
    [
        ["A", "5", "-5", "<5", "B+", "B-", "C", "C++", "None", "0", "007", "7", "?"],
        ["man", "person", "male", "guy", "woman", "king", "queen", "bull", "cow"],
        ["mW", "MW"],
    ],
)
def test_distinct_answers_have_separate_classes(answers):
    assert build_vocabulary(answers).spellings == [[answer] for answer in answers]


def test_a_class_is_text_dependent_only_if_its_group_matches_the_captions():
    captions = ["A man.", "A woman.", "A chess piece.", "A chess piece."]
    assert build_vocabulary(["man", "woman", "king", "queen"], captions=captions).text_dependent == [0, 1]
    assert build_vocabulary(["woman", "man"], captions=captions).text_dependent == []


def test_an_answer_that_one_photo_repeats_has_zero_trust():
    assert build_vocabulary(["SN1", "SN1", "SN2", "SN2"], image_ids="aabb").trust == 0


def test_mentions_are_shares_of_stemmed_words():
    shares = VOCABULARY.find_mentions(["Two dogs ski.", "Hot dogs!", ""]).toarray()
    assert shares.tolist() == [[0, 0.5, 1], [0, 1, 0], [0, 0, 0]]
    assert VOCABULARY.match_labels(["skis", "dog", "hot dogs"]).tolist() == [2, 3, 1]


def test_extending_keeps_the_indexes_and_adds_only_the_new_rows_answers():
    extended = VOCABULARY.extend(create_records([*ANSWERS, *["kite"] * 4, "skiing"]), 5, GENDER)
    assert extended.classes == ["man", "hot dog", "skiing", "kite"]
    assert extended.shown.tolist() == [0, 0, 0, 1, 2, 4, 3, 3, 3, 3, 2]


def test_an_added_answer_that_differs_by_case_alone_leaves_no_empty_class():
    extended = build_vocabulary(["mW", "mW", "V"]).extend(create_records(["mW", "mW", "V", "MW"]), 1, GENDER)
    assert extended.spellings == [["mW"], ["V"], ["MW"]]
    assert extended.shown.tolist() == [0, 0, 1, 2]


def test_indexes_are_kept_when_an_added_row_makes_the_pool_case_insensitive():
    answers = ["mW", "MW", "V", "yes", "Yes"]
    extended = build_vocabulary(answers[:4]).extend(create_records(answers), 1, GENDER)
    assert extended.shown.tolist() == [0, 0, 2, 3, 3] and extended.row_counts.tolist() == [2, 0, 1, 2]


def test_save_and_load_round_trip(tmp_path):
    VOCABULARY.save(tmp_path)
    loaded = AnswerVocabulary.load(tmp_path)
    assert (loaded.spellings, loaded.shown.tolist()) == (VOCABULARY.spellings, VOCABULARY.shown.tolist())
    assert (loaded.scores != VOCABULARY.scores).nnz == 0
