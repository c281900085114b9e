"""End-to-end runs on a table and a directory of photos, with fake models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data as samples
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.compute.hub import ModelFiles
from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.config.load import flatten_settings
from grace.core.errors import ConfigError, InputError, RunError
from grace.core.records import SceneObject
from grace.core.sources import SourceFiles, SourceListing
from grace.datasets.tables.reading import read_table
from grace.datasets.validation import validate_splits
from grace.evaluation.splits import prepare_splits
from grace.perception.detections import Detections
from grace.perception.records import perceive_split
from grace.pipeline.report import write_report
from grace.runs.directory import RunDirectory
from tests.report.runs import read_report_data
from tests.runs import OBJECT_USES, TINY_SETTINGS, EchoReasoner, use_fake_encoder, write_rows
from tests.servers import ScriptedServer

ROWS = [f"{label}.png,What is done with a {label}?,{use}" for label, use in OBJECT_USES.items()]


class FakePerception:
    """Names a photo after its file, and detects nothing in the kite's."""

    def __init__(self, *_):
        pass

    def detect(self, photos):
        objects_by_photo = [
            () if path.stem == "kite" else (SceneObject(path.stem, (0, 0, 1, 1)),) for path in photos
        ]
        return [Detections(objects, np.ones((len(objects), 3))) for objects in objects_by_photo]

    def caption(self, requests):
        return [f"A {request.photo.stem}." for request in requests]


@pytest.fixture
def write_table(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    monkeypatch.setattr("grace.perception.detector.Detector", FakePerception)
    monkeypatch.setattr("grace.perception.captioner.Captioner", FakePerception)
    monkeypatch.setattr("grace.perception.perceive.locate_model", lambda n: ModelFiles(n, Path(), "1"))
    directory = tmp_path / "data"
    directory.mkdir()
    for shade, label in enumerate(OBJECT_USES):
        Image.new("L", (8, 8), shade).save(directory / f"{label}.png")
    (directory / "broken.png").write_text("not a photo")

    def write_csv(name, rows):
        (directory / name).write_text("\n".join(["Photo,Question,Answer", *rows]))
        return directory / name

    return write_csv


def run_all(run, *files, report=False, **settings):
    return grace.run_all(
        *files, run=run, reasoner=EchoReasoner(), report=report, settings=TINY_SETTINGS | settings
    )


def load_single_table(path, skip_bad=False, seed=0):
    return validate_splits(path, None, Cache(), SourceFiles(), skip_bad=skip_bad, seed=seed)


def list_photo_bytes(split):
    return [record.image.read_bytes() for record in split.records]


def test_a_pool_of_five_with_one_answer_each_is_scored(write_table, tmp_path):
    pool = write_table("pool.csv", [row.rpartition(",")[0] + ",007" for row in ROWS[:5]])
    test = write_table("test.csv", ["boat.png,Who?,007", "boat.png,Why?,7", "boat.png,When?,"])
    results = run_all(tmp_path / "run", pool, test)
    assert (results["n"], results["accuracy"], results["answered"]) == (2, 50, 3)


def test_one_table_becomes_answers_and_a_report(write_table, tmp_path):
    results = run_all(
        tmp_path / "run", write_table("all.csv", [*ROWS[:5], "boat.png,What is this for?,"]), report=True
    )
    assert (results["accuracy"], results["answered"]) == (None, 1)
    assert [row["id"] for row in RunDirectory(tmp_path / "run").read_rows("answers.jsonl")] == ["6"]
    assert "What is this for?" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_fully_labelled_table_is_held_out_by_photo(write_table, caplog):
    copies = [row.replace(".png", "-copy.png") for row in ROWS]
    path = write_table("all.csv", ROWS + copies)
    for label in OBJECT_USES:
        shutil.copy(path.with_name(f"{label}.png"), path.with_name(f"{label}-copy.png"))
    caplog.set_level("INFO")
    pool, test = load_single_table(path)
    assert (len(pool.records), len(test.records)) == (10, 2)
    assert not set(list_photo_bytes(pool)) & set(list_photo_bytes(test))
    assert "held out" in caplog.text and load_single_table(path)[1].records == test.records
    assert len({list_photo_bytes(load_single_table(path, seed=seed)[1])[0] for seed in range(6)}) > 1


@pytest.mark.parametrize(("rows", "cause"), [(["kite.png,Why?,"], "No row"), (ROWS[:1] * 3, "one photo")])
def test_unsplittable_table_is_rejected(write_table, rows, cause):
    with pytest.raises(InputError, match=cause):
        load_single_table(write_table("all.csv", rows))


def test_skipped_rows_are_assigned_to_their_split(write_table):
    rows = [*ROWS, "kite.png,Why?,", "gone.png,Why?,", "broken.png,Why?,so", "kite.png,,so"]
    pool, test = load_single_table(write_table("all.csv", rows), skip_bad=True)
    assert [[bad_row.row for bad_row in part.skipped] for part in (pool, test)] == [[10, 11], [9]]


@pytest.fixture
def invalid_tables(write_table):
    return (
        write_table("pool.csv", ["gone.png,What?,x", *ROWS[:5], "kite.png,What?,"]),
        write_table("test.csv", ["broken.png,What?,x", "boat.png,,x", ROWS[5]]),
    )


def test_errors_of_both_files_are_reported_before_a_model_loads(invalid_tables, tmp_path, monkeypatch):
    monkeypatch.setattr("grace.perception.perceive.locate_model", None)
    with pytest.raises(InputError) as error:
        run_all(tmp_path / "run", *invalid_tables)
    *lines, remedy = str(error.value).replace(f"{invalid_tables[0].parent}/", "").splitlines()
    starts = [
        "pool.csv, row 2: Cannot read gone",
        "pool.csv, row 8: answers",
        "test.csv, row 2: broken.png is",
    ]
    assert all(map(str.startswith, lines, [*starts, "test.csv, row 3: question"])) and len(lines) == 4
    assert remedy == "Correct or remove these 4 rows, or add --skip-bad."
    invalid_tables[0].write_bytes(b"caf\xe9")
    with pytest.raises(InputError, match=r"(?s)not UTF-8.*broken\.png.*these 2 rows\.$"):
        run_all(tmp_path / "run", *invalid_tables, skip_bad=True)


def test_the_reasoner_is_checked_after_the_rows_and_before_perception(invalid_tables, tmp_path, monkeypatch):
    def check(_):
        raise ConfigError("No key.")

    monkeypatch.setattr(EchoReasoner, "check", check)
    monkeypatch.setattr("grace.perception.perceive.locate_model", None)
    with pytest.raises(InputError, match="these 4 rows"):
        run_all(tmp_path / "run", *invalid_tables)
    with pytest.raises(ConfigError, match="No key"):
        run_all(tmp_path / "run", *invalid_tables, skip_bad=True)


def test_run_with_api_key_survives_cache_clearing_and_can_change_server(write_table, tmp_path, monkeypatch):
    def retrieve(**arguments):
        grace.retrieve(**arguments)
        grace.clear_cache(everything=True)

    monkeypatch.setattr("grace.pipeline.run.retrieve", retrieve)
    monkeypatch.setenv("MY_KEY", "secret")
    path, options = (
        write_table("all.csv", ROWS),
        {"run": tmp_path / "run", "reasoner": "openai", "model": "m"},
    )
    with ScriptedServer() as own, ScriptedServer() as default:
        grace.run_all(
            path, base_url=own.url, settings=TINY_SETTINGS | {"reasoner.api_key_env": "MY_KEY"}, **options
        )
        monkeypatch.setenv("OPENAI_BASE_URL", default.url)
        monkeypatch.setenv("OPENAI_API_KEY", "other")
        with pytest.raises(ConfigError, match=r"reasoner\.base_url=null"):
            grace.run_all(path, settings=TINY_SETTINGS, **options)
        grace.run_all(path, settings=TINY_SETTINGS | {"reasoner.base_url": None}, **options)
        assert (len(own.requests), len(default.requests)) == (1, 1)


def test_with_nothing_to_score_the_command_shows_the_answers(write_table, tmp_path):
    path = write_table("all.csv", [ROWS[0], *["boat.png,What is this for?,"] * 22])
    settings = [f"--set={key}={value}" for key, value in flatten_settings(TINY_SETTINGS)]
    command = ["run", f"--train={path}", f"--run={tmp_path / 'run'}", "--reasoner=none", "--no-report"]
    lines = CliRunner().invoke(app, command + settings, catch_exceptions=False).stdout.splitlines()
    assert lines[:21] == [*["boat.png: What is this for? -> ride"] * 20, "... and 2 more."]


def test_ask_and_the_report_show_the_contexts_that_promptcap_wrote(write_table, tmp_path, monkeypatch):
    run, path = tmp_path / "run", write_table("all.csv", [*ROWS[:5], "boat.png,What is this for?,"])
    grace.build_graphs(path, run=run, settings=TINY_SETTINGS)
    monkeypatch.setattr(
        FakePerception, "caption", lambda _, requests: [f"Close on {r.photo.stem}." for r in requests]
    )
    grace.retrieve(run=run, retriever="promptcap")
    grace.answer(run=run, reasoner=EchoReasoner())
    assert (
        read_report_data(write_report(run=run))["questions"][0]["details"][0]["context"] == "Close on boat."
    )
    result = grace.load_run(run, reasoner=EchoReasoner()).ask(path.with_name("boat.png"), "What is this for?")
    contexts = [result.context, *(example.context for example in result.examples)]
    assert [text.startswith("Close on") and text in result.prompt for text in contexts] == [True] * 5


def test_prophet_hints_are_not_reported_as_scored_candidates(write_table, tmp_path):
    run, path = tmp_path / "run", write_table("all.csv", ROWS)
    grace.build_graphs(path, run=run, settings=TINY_SETTINGS)
    small = {"vqa": {"hidden_dim": 16, "word_dim": 8, "training": {"epochs": 1}}}
    grace.retrieve(run=run, retriever="prophet", settings=small)
    result = grace.load_run(run, reasoner=EchoReasoner()).ask(path.with_name("boat.png"), "What is this for?")
    assert "Candidates: " in result.prompt and result.candidates == []


def test_skipped_rows_are_counted_listed_and_never_stale(invalid_tables, tmp_path):
    run, photos = tmp_path / "run", invalid_tables[0].parent
    assert run_all(run, *invalid_tables, skip_bad=True)["n"] == 1
    skipped_rows = [(row["split"], row["row"]) for row in RunDirectory(run).read_rows("skipped.jsonl")]
    assert skipped_rows == [("pool", 2), ("pool", 8), ("test", 2), ("test", 3)]
    with pytest.raises(InputError, match="--skip-bad"):
        grace.build_graphs(*invalid_tables, run=run, settings=TINY_SETTINGS)

    Image.new("L", (8, 8), 99).save(photos / "broken.png")
    with pytest.raises(RunError, match=r"broken\.png has changed"):
        grace.evaluate(run=run)
    Image.new("L", (8, 8), 98).save(photos / "gone.png")
    summary = grace.build_graphs(*invalid_tables, run=run, settings=TINY_SETTINGS | {"skip_bad": True})
    assert (summary["pool"], summary["test"], summary["skipped"]) == (6, 2, {"pool": 1, "test": 1})

    shutil.rmtree(photos)
    moved = RunDirectory(run.rename(tmp_path / "moved"))
    assert [(r.id, r.answers) for r in moved.read_references()] == [("1", ("x",)), ("3", ("sail",))]
    assert not any("answers" in row for row in moved.read_rows("test.jsonl"))


def test_skipping_cannot_leave_a_file_empty(write_table, tmp_path):
    with pytest.raises(InputError, match=r"Correct or remove this row\.$"):
        run_all(
            tmp_path / "run",
            write_table("a.csv", ROWS),
            write_table("b.csv", ["gone.png,Why?,"]),
            skip_bad=True,
        )


def test_a_feature_file_is_paired_only_with_the_objects_that_came_with_it(write_table, tmp_path):
    np.save(tmp_path / "data" / "a.npy", np.arange(4.0)[None])
    row = {"question": "What?", "image": "boat.png", "features": "a.npy", "answers": ["x"]}
    path = write_rows(tmp_path / "data" / "a.jsonl", [row, row | {"objects": ["boat"]}])
    settings = TINY_SETTINGS | {"perception": {"describe": True, "image_encoders": []}}
    grace.build_graphs(path, path, run=tmp_path / "run", settings=settings)
    labels = [[n["label"] for n in grace.load_graph(i, run=tmp_path / "run").nodes.values()] for i in "12"]
    assert labels == [["boat", "(region)"], ["boat"]]
    assert [record.features_aligned for record in RunDirectory(tmp_path / "run").read_records("test")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("other", "paired"),
    [
        ({"objects": ["boat", "sea"]}, False),
        ({"objects": ["boat", "sea"], "features_aligned": False}, True),
        ({"objects": []}, True),
    ],
)
def test_one_count_mismatch_disables_feature_alignment(tmp_path, other, paired):
    np.save(tmp_path / "a.npy", np.arange(4.0)[None])
    row = {"question": "What?", "features": "a.npy", "objects": ["boat"]}
    pool, test = load_single_table(write_rows(tmp_path / "a.jsonl", [row | {"answers": ["x"]}, row | other]))
    assert pool.records[0].features_aligned == paired and len(test.records) == 1


def test_unreadable_source_is_not_reported_as_changed(tmp_path, monkeypatch):
    sources, path = SourceFiles(), write_rows(tmp_path / "a.jsonl", [{}])
    sources.add([path])
    sources.save(tmp_path / "sources.json")
    path.write_text("edited")
    assert SourceListing(tmp_path / "sources.json").find_changed() == path

    def raise_permission_error(self, **_):
        raise PermissionError(13, "Permission denied", str(self))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", raise_permission_error)
        changed = SourceListing(tmp_path / "sources.json").find_changed()
    assert changed is None


def test_an_experiment_takes_a_directory_of_tables(write_table, tmp_path):
    given = write_table("train.csv", ROWS), write_table("test.csv", ROWS)
    options = {"split": "test", "pool_sample": None, "seed": 0}
    assert prepare_splits("okvqa", given[0].parent, tmp_path / "out", sample=None, **options) == given
    sampled = prepare_splits("okvqa", given[0].parent, tmp_path / "out", sample=2, **options)[0]
    assert [Path(json.loads(line)["image"]).is_file() for line in sampled.read_text().splitlines()] == [
        True
    ] * 2


def test_sample_skips_bad_rows_only_with_skip_bad(write_table, tmp_path):
    directory = write_table("train.csv", ["kite.png,,x", *ROWS]).parent
    write_table("test.csv", ROWS)
    options = {"split": "test", "sample": 6, "pool_sample": None, "seed": 0}
    with pytest.raises(InputError, match=r"(?s)row 2: question.*--skip-bad"):
        prepare_splits("okvqa", directory, tmp_path / "out", **options)
    pool = prepare_splits("okvqa", directory, tmp_path / "out", skip_bad=True, **options)[0]
    assert [record.id for record in read_table(pool, "pool")] == list("234567")


@pytest.mark.models
def test_real_detector_handles_heic_and_exif_rotation(tmp_path):
    cat, exif = Image.fromarray(samples.chelsea()), Image.Exif()
    exif[0x0112] = 6
    cat.save(tmp_path / "猫.heic")
    cat.rotate(90, expand=True).resize((5_800, 8_700), Image.Resampling.BILINEAR).save(
        tmp_path / "big.jpg", exif=exif
    )
    Image.new("L", (64, 64), 128).save(tmp_path / "blank.png")
    rows = ["image,question,caption,answer", "猫.HEIC,Who?,x,cat", "big.jpg,Who?,x,cat", "blank.png,Who?,x,"]
    (tmp_path / "all.csv").write_text("\n".join(rows), encoding="utf-8")
    config = Config(perception={"image_encoders": []})
    pool, test = (perceive_split(s.records, config, Cache()) for s in load_single_table(tmp_path / "all.csv"))
    assert [record.objects[0].label for record in pool.records] == ["cat", "cat"]
    assert test.records[0].objects == ()


def test_documented_example_table_parses(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-data.md").read_text("utf-8")
    (tmp_path / "questions.csv").write_text(page.split("```csv\n")[1].partition("```")[0])
    answers = [record.answers for record in read_table(tmp_path / "questions.csv", "any")]
    assert answers == [("kitten",), ("diesel", "gas"), None]
