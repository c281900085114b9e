import codecs
import gzip
import json
import tracemalloc

import pytest

from grace.core.errors import ConfigError, InputError
from grace.core.records import Record
from grace.datasets.benchmarks import BENCHMARKS
from grace.datasets.questions import UNKNOWN_QUESTION
from grace.datasets.references import read_references
from tests.datasets.official import (
    TEST_IDS,
    UNPACKED,
    build_published_files,
    build_tar,
    build_zip,
    encode_json,
    make_gqa_row,
    write_files,
)
from tests.datasets.synthetic import write_vqacp

ANNOTATIONS, QUESTIONS = "vqacp_v2_test_annotations.json", "vqacp_v2_test_questions.json"

PACKAGINGS = {
    "in subdirectories": lambda files: {f"a/{name[:3]}/{name}": content for name, content in files.items()},
    "gzipped": lambda files: {f"{name}.gz": gzip.compress(content) for name, content in files.items()},
    "one zip": lambda files: {"all (1).ZIP": build_zip({f"x/{name}": data for name, data in files.items()})},
    "one tar": lambda files: {"all.tar": build_tar({f"./{name}": data for name, data in files.items()}, "w")},
    "saved on Windows": lambda files: {
        name: codecs.BOM_UTF8
        + b"\r\n"
        + json.dumps(json.loads(data), indent=2).replace("\n", "\r\n").encode()
        for name, data in files.items()
    },
}


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_packaging_does_not_change_scored_questions(tmp_path, benchmark):
    expected = read_references(
        benchmark, write_files(tmp_path / "published", build_published_files(benchmark))
    )
    assert tuple(record.id for record in expected) == TEST_IDS[benchmark]
    for name, pack in PACKAGINGS.items():
        assert (
            read_references(benchmark, write_files(tmp_path / name, pack(UNPACKED[benchmark]))) == expected
        ), name


def test_each_layout_keeps_its_labels(tmp_path):
    okvqa, gqa, aokvqa = (
        read_references(name, write_files(tmp_path / name, UNPACKED[name]))[1]
        for name in ("okvqa", "gqa-ood", "aokvqa")
    )
    assert okvqa == Record(
        id="71",
        question="What is 7?",
        image_id="7",
        answers=["race"] * 10,
        raw_answers=["racing"] * 10,
        question_type="what is",
        answer_type="other",
    )
    assert (gqa.id, gqa.image_id, gqa.answers, gqa.subset) == ("202", "n7", ("Futon",), "tail")
    assert (gqa.question_type, gqa.program) == ("query", "select: furniture (17)->query: name [0]")
    assert (aokvqa.image_id, aokvqa.answers) == ("8", ("cab",) * 6 + ("taxi",) * 4)


def test_questions_file_is_optional(tmp_path):
    name = "mscoco_val2014_annotations.json.zip"
    write_files(tmp_path, {name: build_published_files("okvqa")[name]})
    for path in (tmp_path, tmp_path / name):
        records = read_references("okvqa", path)
        assert [(r.id, r.question) for r in records] == [(i, UNKNOWN_QUESTION) for i in TEST_IDS["okvqa"]]


def test_record_file_is_read_unchanged(tmp_path):
    write_files(tmp_path, {"mine.jsonl": encode_json({"id": "a", "question": "Why?", "answers": ["no"]})})
    assert read_references("vqav2", tmp_path / "mine.jsonl") == [Record("a", "Why?", answers=["no"])]


def test_unofficial_split_size_logs_a_warning(tmp_path, caplog):
    read_references("okvqa", write_files(tmp_path, UNPACKED["okvqa"]))
    assert "has 5,046 questions, and these files hold 4" in caplog.text


def test_invalid_names_and_paths_are_rejected(tmp_path):
    with pytest.raises(ConfigError, match="Choose one of: okvqa, vqacp, vqav2, gqa-ood, aokvqa"):
        read_references("gqa", tmp_path)
    with pytest.raises(InputError, match="Cannot read"):
        read_references("okvqa", tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"lacks v2_mscoco_val2014_annotations\.json"):
        read_references("vqav2", write_files(tmp_path, UNPACKED["okvqa"]))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (ANNOTATIONS, lambda rows: rows.append(rows[0]), "item 5: .*question 70 appears twice"),
        (QUESTIONS, lambda rows: rows.append(rows[0]), "item 5: .*question 70 appears twice"),
        (QUESTIONS, lambda rows: rows.pop(), "item 4: .*81 .* is not in"),
        (ANNOTATIONS, lambda rows: rows.pop(), "no answers for 1 of the questions .* such as 81"),
        (QUESTIONS, lambda rows: rows[1].update(image_id=9), "item 2: .*about another photo"),
        (QUESTIONS, lambda rows: rows[1].update(question=" "), "item 2: .*question: is blank"),
        (QUESTIONS, lambda rows: rows[0].update(coco_split="../up"), "'../up' is not a COCO directory"),
        (ANNOTATIONS, lambda rows: rows[0].update(image_id="../7"), "'../7' is not a COCO image id"),
        (ANNOTATIONS, lambda rows: rows[2].pop("answers"), "item 3: .*'answers' is missing"),
        (ANNOTATIONS, lambda rows: rows[2].update(answers=["yes"]), "item 3: .*wrong form"),
        (ANNOTATIONS, lambda rows: rows[2].update(answers=[]), "item 3: .*no answers"),
        (
            ANNOTATIONS,
            lambda rows: rows[2]["answers"][0].update(answer=None),
            "item 3: .*not a list of texts",
        ),
        (ANNOTATIONS, lambda rows: rows[0].update(question_id=None), "item 1: .*None is not an id"),
        (ANNOTATIONS, lambda rows: rows.insert(0, 5), "item 1: .*wrong form"),
        (ANNOTATIONS, lambda rows: rows.clear(), "holds no VQA annotations"),
    ],
)
def test_bad_row_is_reported_with_its_location(tmp_path, name, change, message):
    rows = json.loads(UNPACKED["vqacp"][name])
    change(rows)
    with pytest.raises(InputError, match=message):
        read_references("vqacp", write_files(tmp_path, UNPACKED["vqacp"] | {name: encode_json(rows)}))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-1],
        lambda data: data + data,
        lambda data: b"",
        lambda data: b"<html>Not found</html>",
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"race", b"r\xe9ce"),
    ],
)
def test_malformed_json_is_rejected(tmp_path, damage):
    write_files(tmp_path, {ANNOTATIONS: damage(UNPACKED["vqacp"][ANNOTATIONS])})
    with pytest.raises(InputError, match=f"{ANNOTATIONS} is not valid JSON"):
        read_references("vqacp", tmp_path)


def test_a_question_in_both_head_and_tail_is_an_error(tmp_path):
    write_files(
        tmp_path, UNPACKED["gqa-ood"] | {"ood_testdev_tail.json": encode_json({"201": make_gqa_row("n7")})}
    )
    with pytest.raises(InputError, match="question 201 appears twice"):
        read_references("gqa-ood", tmp_path)


def test_reading_takes_under_half_the_memory_of_loading_the_file(tmp_path):
    def measure_peak_memory(operation):
        tracemalloc.start()
        try:
            operation()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    write_vqacp(tmp_path, {"test": 4_000})
    full_load_peak = measure_peak_memory(lambda: json.loads((tmp_path / ANNOTATIONS).read_bytes()))
    assert measure_peak_memory(lambda: read_references("vqacp", tmp_path)) < full_load_peak / 2
