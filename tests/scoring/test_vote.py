"""The pool's vote, through the stages."""

import random

import pytest

import grace
from grace.core.config.retrieval import NetworkConfig
from grace.core.errors import ConfigError, InputError
from grace.runs.directory import RunDirectory
from tests.runs import TINY_SETTINGS, build_run, create_rows, use_fake_encoder, write_rows
from tests.tasks import ADJECTIVES, ConstantReasoner

TRAINED = {"retrieval.network": {"hidden_dim": 64, "training": {"max_steps": 80, "epochs": 80}}}
DEFAULT_NETWORK = NetworkConfig().model_dump()


def get_answers(run, reasoner, **options):
    grace.answer(run=run, reasoner=reasoner, **options)
    return [row["answer"] for row in RunDirectory(run).read_rows("answers.jsonl")]


def build_run_from(tmp_path, monkeypatch, pool, test, **retrieval):
    use_fake_encoder(monkeypatch)
    files = write_rows(tmp_path / "pool.jsonl", pool), write_rows(tmp_path / "test.jsonl", test)
    grace.build_graphs(*files, run=tmp_path / "run", settings=TINY_SETTINGS)
    grace.retrieve(run=tmp_path / "run", **retrieval)
    return tmp_path / "run"


def test_the_vote_overrules_only_an_improbable_reply(tmp_path, monkeypatch):
    run = build_run(tmp_path, monkeypatch, settings=TRAINED)
    expected = [row["answers"][0] for row in create_rows("t", ["green"])]
    assert get_answers(run, "none") == get_answers(run, ConstantReasoner("kick", 0.02)) == expected
    assert get_answers(run, ConstantReasoner("kick", 0.6)) == ["kick"] * 12
    assert (
        get_answers(run, ConstantReasoner("kick", 0.02), settings={"prompt.vote_weight": 0}) == ["kick"] * 12
    )


@pytest.mark.parametrize("retrieval", [{"shots": 0}, {"retriever": "pica"}])
def test_without_a_vote_there_must_be_a_reasoner(tmp_path, monkeypatch, retrieval):
    run = build_run(tmp_path, monkeypatch, **retrieval)
    assert get_answers(run, ConstantReasoner("kick", 0.01)) == ["kick"] * 12
    with pytest.raises(ConfigError, match="needs the vote"):
        get_answers(run, "none")


def test_a_text_dependent_answer_matches_the_context_group(tmp_path, monkeypatch):
    pool = [
        row | {"question": "Who?", "answers": row["objects"][:1]} for row in create_rows("p", ["red"])[:-1]
    ]
    test = [row | {"question": "Who?"} for row in create_rows("t", ["green"])]
    assert get_answers(build_run_from(tmp_path, monkeypatch, pool, test), "none") == ["man", "woman"] * 6


def test_a_pool_that_is_also_the_test_file_leaks_no_label(tmp_path, monkeypatch):
    labels = random.Random(0)
    rows = [
        {
            "id": f"r{i}",
            "question": f"Which is w{i}?",
            "caption": f"A w{i}.",
            "answers": [labels.choice("bcdefghj")],
        }
        for i in range(64)
    ]
    run = build_run_from(tmp_path, monkeypatch, rows, rows, settings=TRAINED)
    assert (
        sum(row["answers"] == [actual] for row, actual in zip(rows, get_answers(run, "none"), strict=True))
        < 20
    )
    with pytest.raises(InputError, match="Every pool row is also a test question"):
        grace.retrieve(run=run, retriever="prophet")


@pytest.mark.parametrize("size", [10, 40, 200])
@pytest.mark.parametrize("own_rows", [True, False])
def test_the_vote_does_not_invert_an_imbalanced_pool(tmp_path, monkeypatch, size, own_rows):
    def create_task_rows(prefix):
        words = random.Random(prefix)
        return [
            {
                "image_id": f"{prefix}{i}",
                "question": "Is the parcel damaged?",
                "caption": f"A {' '.join(words.sample(ADJECTIVES, 3))} box.",
                "answers": ["no" if i % 10 else "yes"],
            }
            for i in range(size)
        ]

    run = build_run_from(
        tmp_path,
        monkeypatch,
        create_task_rows("p"),
        create_task_rows("p" if own_rows else "t"),
        settings={"retrieval.network": DEFAULT_NETWORK},
    )
    assert get_answers(run, "none").count("no") >= 0.8 * size


@pytest.mark.parametrize("weight", [1, 0])
def test_boxes_answer_how_many_where_they_do_in_the_pool(tmp_path, monkeypatch, weight):
    def create_task_rows(prefix, size):
        return [
            {
                "image_id": f"{prefix}{i}",
                "question": "How many dogs are there?",
                "objects": [{"label": "dog", "box": [0, 0, 0.5, 0.5]}] * (1 + i % 4) + ["grass"],
                "answers": [str(1 + i % 4)],
            }
            for i in range(size)
        ]

    settings = {"retrieval.grace": {"count_weight": weight, "neighbour_weight": 0}}
    run = build_run_from(
        tmp_path, monkeypatch, create_task_rows("p", 40), create_task_rows("t", 4), settings=settings
    )
    assert (get_answers(run, "none") == ["1", "2", "3", "4"]) == bool(weight)
    if weight:
        asked = grace.load_run(run, reasoner="none").ask(
            question="How many dogs?", objects=create_task_rows("t", 3)[2]["objects"]
        )
        assert asked.answer == "3"
