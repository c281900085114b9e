import random
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from grace.core.records import Record, SceneObject
from grace.retrieval.evidence import Evidence
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.scoring.box_count import BoxCount, compute_count_trust, count_boxes
from grace.text.groups import Lexicon
from tests.fakes import FakeEncoder

GENDER = Lexicon.load("gender")
SCENE = ["dog"] * 2 + ["man"] * 3 + ["woman"] + ["hot dog"] * 4 + ["Bird"] * 7


def get_count(question, labels=SCENE, box=(0, 0, 1, 1)):
    record = Record(id="1", question=question, objects=tuple(SceneObject(label, box) for label in labels))
    split = SimpleNamespace(records=[record])
    return count_boxes(Evidence(split, False, FakeEncoder(), None, GENDER.neutralise_text, 0, None), GENDER)[
        0
    ]


@pytest.mark.parametrize(
    ("question", "boxes"),
    [
        ("How many dogs are there?", 2),
        ("How many people are in the picture?", 4),
        ("How many men are there?", 3),
        ("How many women are there?", 1),
        ("How many birds are on the dog?", 7),
        ("How many brown dogs are there?", 2),
    ],
)
def test_the_boxes_of_what_is_asked_for_are_counted(question, boxes):
    assert get_count(question).boxes == boxes


def test_other_questions_and_objects_without_boxes_have_no_count():
    assert get_count("What color are the dogs?") is None
    assert get_count("How many dogs are there?", box=None) is None
    assert get_count("How many dogs are there?", labels=[]) is None


def test_a_condition_a_high_count_and_a_dissimilar_label_are_separate_cases():
    cases = [get_count(f"How many {things}?").case for things in ("dogs", "brown dogs", "birds", "windows")]
    assert len(set(cases)) == 4 and get_count("How many people?").case == cases[0]


def compute_trust(boxes, answers):
    pool = [Record(id=str(i), question="How many?", answers=(str(a),)) for i, a in enumerate(answers)]
    vocabulary = AnswerVocabulary.from_records(pool, None, 99)
    trust = compute_count_trust(
        [count and BoxCount(count, 5) for count in boxes], vocabulary.scores, vocabulary.indexes
    )
    assert not np.delete(trust, 5).any()
    return trust[5]


def test_trust_by_hand():
    assert compute_trust([1, 1, 2, 2, None], [1, "one", 2, 3, 9]) == pytest.approx(
        (6 / 8 - 3 / 8) / (5 / 8) * 4 / 14
    )


@pytest.mark.parametrize("seed", range(5))
def test_trust_is_cohens_kappa(seed):
    rng = random.Random(seed)
    boxes = [rng.randint(1, 6) for _ in range(90)]
    answers = [count if count < 6 and rng.random() < 0.6 else rng.randint(0, 4) for count in boxes]
    assert compute_trust(boxes, answers) == pytest.approx(0.9 * cohen_kappa_score(boxes, answers))


@pytest.mark.parametrize("answers", [[2, 2, 2, 2], ["many"] * 4])
def test_an_uninformative_count_has_zero_trust(answers):
    assert compute_trust([2, 2, 2, 2], answers) == 0
