import shutil

import numpy as np
import pytest

import grace
from grace.core.errors import ConfigError, InputError, ModelError, RunError
from grace.core.shipped import SHIPPED
from grace.pipeline.audit import retrieve_variants
from grace.runs.directory import RunDirectory
from tests.runs import (
    TINY_SETTINGS,
    EchoReasoner,
    build_run,
    create_rows,
    use_fake_encoder,
    write_input_files,
    write_rows,
)

RETRIEVERS = ["grace", "paper", "pica", "random"]
OUTPUTS = [
    "pool-contexts.jsonl",
    "test-contexts.jsonl",
    "examples.jsonl",
    "answers.jsonl",
    "predictions.json",
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    return write_input_files(tmp_path / "data")


def run_all(files, run, **settings):
    return grace.run_all(*files, run=run, reasoner=EchoReasoner(), settings=TINY_SETTINGS | settings)


def read_outputs(run, names=OUTPUTS):
    return {name: (run / name).read_bytes() for name in names}


def read_examples(run):
    return {row["id"]: row["examples"] for row in RunDirectory(run).read_rows("examples.jsonl")}


def test_the_stages_answer_and_score(files, tmp_path):
    learning = {"max_steps": 30, "learning_rate": 0.01}
    results = run_all(files, tmp_path / "run", **{"retrieval.network.training": learning})
    assert (results["n"], results["hit_rate"], results["accuracy"]) == (12, 100, 100)
    assert {node["label"] for node in grace.load_graph("t0", run=tmp_path / "run").nodes.values()} >= {
        "man",
        "bicycle",
    }


def test_results_are_deterministic_for_a_seed(files, tmp_path, monkeypatch):
    names = [*OUTPUTS, "graph-model.safetensors", "reasoning-network.safetensors"]
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        monkeypatch.setenv("GRACE_CACHE", str(tmp_path / f"cache-{name}"))
        run_all(files, tmp_path / name, seed=seed)
    assert (
        read_outputs(tmp_path / "a", names)
        == read_outputs(tmp_path / "b", names)
        != read_outputs(tmp_path / "c", names)
    )


def test_the_test_files_labels_change_no_prediction(files, tmp_path, monkeypatch):
    labels = {
        "group": "female",
        "question_type": "x",
        "answer_type": "y",
        "subset": "tail",
        "program": "select: a",
    }
    rows = create_rows("t", ["green"])
    write_rows(files[1], [row | labels for row in rows])
    run_all(files, tmp_path / "labelled")
    monkeypatch.setenv("GRACE_CACHE", str(tmp_path / "other-cache"))
    write_rows(files[1], [row | {"answers": None} for row in rows])
    assert run_all(files, tmp_path / "blind")["accuracy"] is None
    assert read_outputs(tmp_path / "labelled") == read_outputs(tmp_path / "blind")


def test_nothing_is_fitted_on_test_records(files, tmp_path, monkeypatch):
    names = ["graph-model.safetensors", "reasoning-network.safetensors", "pool-index.safetensors", OUTPUTS[0]]
    run_all(files, tmp_path / "a")
    monkeypatch.setenv("GRACE_CACHE", str(tmp_path / "other-cache"))
    write_rows(files[1], [{"question": "Which planet?", "caption": "A telescope at night."}])
    run_all(files, tmp_path / "b")
    assert read_outputs(tmp_path / "a", names) == read_outputs(tmp_path / "b", names)


@pytest.mark.parametrize("with_image_ids", [True, False])
def test_no_question_gets_an_example_from_its_own_image(files, tmp_path, with_image_ids):
    rows = [row | {"id": row["id"] + copy} for row in create_rows("p", ["red"]) for copy in ("-a", "-b")]
    pool = write_rows(files[0], rows if with_image_ids else [row | {"image_id": None} for row in rows])
    grace.build_graphs(pool, pool, run=tmp_path / "run", settings=TINY_SETTINGS)
    for retriever in RETRIEVERS:
        grace.retrieve(run=tmp_path / "run", retriever=retriever, shots=100)
        for own, found in read_examples(tmp_path / "run").items():
            assert sorted(found) == sorted(row["id"] for row in rows if row["id"][:-1] != own[:-1])


@pytest.mark.parametrize(
    ("in_pool", "in_test"),
    [
        ({"image_id": "a"}, {}),
        ({}, {"image_id": "a"}),
        ({"image_id": 1}, {"image_id": 1.0, "caption": "Told in other words."}),
        ({"image": "gone.jpg"}, {"image": "gone.jpg", "caption": "Told in other words."}),
    ],
)
def test_an_image_is_matched_across_files_by_any_identifier(files, tmp_path, in_pool, in_test):
    row = {"question": "What is it?", "caption": "A dog.", "objects": ["dog"], "answers": ["dog"]}
    write_rows(files[0], [row | {"id": "own"} | in_pool, row | {"id": "other", "caption": "A pup."}])
    write_rows(files[1], [row | in_test])
    run_all(files, tmp_path / "run")
    assert read_examples(tmp_path / "run") == {"1": ["other"]}


def test_the_paper_retriever_is_equation_11(tmp_path, monkeypatch):
    run = build_run(tmp_path, monkeypatch, retriever="paper", shots=24)
    row = RunDirectory(run).read_rows("examples.jsonl")[0]
    nodes = [
        np.stack([node["features"] for node in graph.nodes.values()])
        for graph in (
            grace.load_graph("t0", run=run),
            grace.load_graph(row["examples"][5], run=run, split="pool"),
        )
    ]
    assert row["s_f"][5] == pytest.approx((nodes[0] @ nodes[1].T).mean(), abs=1e-3)
    assert row["scores"] == pytest.approx(np.array(row["s_f"]) + 2.33 * np.array(row["s_r"]), abs=1e-3)
    assert row["scores"] == sorted(row["scores"], reverse=True)


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_a_moved_run_gives_its_own_results_again_without_cache_or_inputs(tmp_path, monkeypatch, retriever):
    run = build_run(tmp_path, monkeypatch, retriever=retriever).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "data"), shutil.rmtree(tmp_path / "cache")
    directory = RunDirectory(run)
    model = grace.GraceModel.from_run(directory, directory.resolve_config("answer", None, None))
    queries = retrieve_variants(model, directory, range(12), directory.read_records("test"))
    assert {query.item.record.id: query.examples for query in queries} == read_examples(run)
    assert {query.item.record.id: query.item.context for query in queries} == directory.read_contexts("test")


def test_batch_size_does_not_change_the_outputs(files, tmp_path, monkeypatch):
    run_all(files, tmp_path / "whole")
    for name in ("graphs.infer._CHUNK_SIZE", "graphs.builder._CHUNK_SIZE", "retrieval.retriever._BATCH_SIZE"):
        monkeypatch.setattr(f"grace.{name}", 5)
    run_all(files, tmp_path / "parts")
    assert read_outputs(tmp_path / "whole", OUTPUTS[:2]) == read_outputs(tmp_path / "parts", OUTPUTS[:2])
    assert read_examples(tmp_path / "whole") == read_examples(tmp_path / "parts")


def test_a_run_without_knowledge_logs_it(files, tmp_path, caplog):
    with caplog.at_level("INFO", "grace"):
        assert grace.build_graphs(*files[:2], run=tmp_path / "run", settings=TINY_SETTINGS)["knowledge"] == {}
    assert "Knowledge: none" in caplog.text


def test_implicit_knowledge_is_estimated_written_and_filtered(files, tmp_path):
    class FactWriter(EchoReasoner):
        def reply(self, prompt):
            return "A kite flies." if "kite" in prompt.query else "A woman is a whore."

    options = {
        "run": tmp_path / "run",
        "reasoner": FactWriter(),
        "settings": TINY_SETTINGS | {"knowledge.implicit": True},
    }
    assert grace.run_all(*files[:2], dry_run=True, **options).calls == 14 + 12  # concepts and questions
    assert not (tmp_path / "run").exists()
    assert grace.build_graphs(*files[:2], **options)["knowledge"] == {"implicit": 1}
    assert "A kite flies." in RunDirectory(tmp_path / "run").read_contexts("test")["t2"]
    assert grace.build_graphs(*files[:2], dry_run=True, **options).calls == 0


def test_a_pool_of_one_record_without_objects(files, tmp_path):
    write_rows(files[0], [{"question": "What?", "objects": [], "answers": ["?"]}])
    assert run_all(files, tmp_path / "run")["accuracy"] == 0
    assert set(map(tuple, read_examples(tmp_path / "run").values())) == {("1",)}


def write_feature_records(files, arrays):
    for i, array in enumerate(arrays):
        np.save(files[0].with_name(f"{i}.npy"), array)
    rows = [{"question": "What?", "features": f"{i}.npy", "answers": ["a"]} for i in range(len(arrays))]
    write_rows(files[0], rows[:-1]), write_rows(files[1], rows[-1:])


def test_features_alone_are_enough_to_retrieve_by(files, tmp_path):
    arrays = list(np.random.default_rng(0).normal(size=(5, 3, 64)))
    write_feature_records(files, [*arrays, arrays[3] + 0.01])
    run_all(files, tmp_path / "run", **{"retrieval.retriever": "paper"})
    assert read_examples(tmp_path / "run")["1"][0] == "4"


@pytest.mark.parametrize(
    ("last", "cause"), [(np.full((2, 4), np.nan), "NaN"), (np.ones((2, 5)), "width is 5")]
)
def test_bad_features_are_refused(files, tmp_path, last, cause):
    write_feature_records(files, [np.ones((2, 4)), last])
    with pytest.raises(InputError, match=rf"1\.npy.*{cause}"):
        run_all(files, tmp_path / "run")


@pytest.mark.parametrize("key", ["graph.training.learning_rate", "retrieval.network.training.learning_rate"])
def test_a_loss_that_diverges_leaves_nothing_to_score(files, tmp_path, key):
    with pytest.raises(ModelError, match="diverged"):
        run_all(files, tmp_path / "run", **{key: 1e6})
    with pytest.raises(RunError, match="has not finished"):
        grace.evaluate(run=tmp_path / "run")


def test_an_earlier_stage_makes_later_ones_stale_only_if_it_changes(files, tmp_path):
    run = tmp_path / "run"
    results = run_all(files, run)
    grace.retrieve(run=run)
    assert grace.evaluate(run=run) == results
    grace.retrieve(run=run, retriever="random")
    with pytest.raises(RunError, match="answer is stale"):
        grace.evaluate(run=run)


@pytest.mark.parametrize("file_index", range(3))
def test_a_changed_input_makes_the_run_stale(files, tmp_path, file_index):
    run_all(files, tmp_path / "run")
    files[file_index].write_text(files[file_index].read_text().replace("kite", "kilt"))
    with pytest.raises(RunError, match=f"{files[file_index].name} has changed"):
        grace.evaluate(run=tmp_path / "run")


def test_a_copied_project_checks_its_own_input_files(files, tmp_path, tmp_path_factory):
    run_all(files, tmp_path / "runs" / "a")
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "copy")
    files[1].write_text("changed")
    assert grace.evaluate(run=copy / "runs" / "a")["n"] == 12
    (copy / "data" / "test.jsonl").write_text("changed")
    with pytest.raises(RunError, match="has changed"):
        grace.evaluate(run=copy / "runs" / "a")


@pytest.mark.parametrize("key", ["prompt.template", "evaluation.weat", "evaluation.groups"])
def test_an_invalid_late_setting_fails_before_the_first_stage(files, tmp_path, key):
    with pytest.raises(ConfigError, match="missing is not a file"):
        run_all(files, tmp_path / "run", **{key: "missing"})
    assert not (tmp_path / "run").exists()


def test_the_audit_uses_the_template_that_the_run_was_answered_with(files, tmp_path):
    template = shutil.copyfile(SHIPPED / "prompts" / "paper.jinja", tmp_path / "mine.jinja")
    run_all(files, tmp_path / "run", **{"prompt.template": template})
    before = grace.audit(run=tmp_path / "run", reasoner=EchoReasoner())
    template.write_text("{% broken")
    assert grace.audit(run=tmp_path / "run", reasoner=EchoReasoner()) == before


def test_the_report_is_deleted_when_its_answers_become_stale(files, tmp_path):
    run_all(files, tmp_path / "run")
    page = grace.write_report(run=tmp_path / "run")
    grace.evaluate(run=tmp_path / "run")
    assert page.exists()
    grace.retrieve(run=tmp_path / "run", shots=2)
    assert not page.exists()
