import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import grace
from grace.cli.main import app
from grace.compute import hub
from grace.core.cache import Cache
from grace.core.errors import ConfigError, InputError, ModelError, RunError
from grace.core.files import write_json
from grace.core.records import SceneObject
from grace.core.shipped import SHIPPED
from grace.datasets.single_question import create_question
from grace.model import load_run
from grace.perception.detections import Detections
from grace.pipeline.answer import answer
from grace.pipeline.build import build_graphs
from grace.pipeline.retrieve import retrieve
from grace.reasoners.base import Reply
from grace.reasoners.client.budget import BudgetError
from grace.runs.directory import RunDirectory
from grace.runs.manifest import Manifest
from grace.text.templates import Template
from tests.runs import (
    OBJECT_USES,
    TINY_SETTINGS,
    EchoReasoner,
    create_rows,
    use_fake_encoder,
    write_input_files,
    write_rows,
)
from tests.servers import ScriptedServer, make_completion

QUESTION, CAPTION = "What does the woman do with the kite?", "A woman with a purple kite."


@pytest.fixture
def run(built_run, tmp_path, monkeypatch):
    """A retrieved run, next to its input files."""
    use_fake_encoder(monkeypatch)
    shutil.copytree(built_run.parent / "data", tmp_path / "data")
    return Path(shutil.copytree(built_run, tmp_path / "run"))


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def served_run(run, server):
    """The run, with its first question answered by `server`."""
    answer(run=run, reasoner="openai", model="m", base_url=server.url, limit=1)
    server.requests.clear()
    return run


@pytest.fixture
def perception(monkeypatch):
    """Perception models that read an object from a photo's colour. Lists each load, with the revision."""
    loads = []

    def read_label(path):
        return list(OBJECT_USES)[Image.open(path).getpixel((0, 0))[0]]

    class Model:
        def __init__(self, files, config, device):
            loads.append((files.name, files.revision))
            self.config = config

        def detect(self, photos):
            labels = [[read_label(path), "tree", "dog"][: self.config.max_objects] for path in photos]
            return [
                Detections(
                    tuple(SceneObject(label, (0, 0, 0.5, 1)) for label in found),
                    np.array([[len(label), 1, -2] for label in found]),
                )
                for found in labels
            ]

        def caption(self, requests):
            return [f"A man with a {read_label(request.photo)}." for request in requests]

    def snapshot(name, revision):
        directory = Cache().root.parent / "hub" / (revision or state.revision)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "model.safetensors").touch()
        return directory

    state = SimpleNamespace(revision="first", loads=loads)
    monkeypatch.setattr("grace.perception.detector.Detector", Model)
    monkeypatch.setattr("grace.perception.captioner.Captioner", Model)
    monkeypatch.setattr(hub, "_get_snapshot", snapshot)
    return state


def write_photo(directory, number, shade=0):
    directory.mkdir(exist_ok=True)
    path = directory / f"{number}-{shade}.png"
    Image.new("RGB", (8, 8), (number, shade * 20, 0)).save(path)
    return path


@pytest.fixture
def photo_run(tmp_path, monkeypatch, perception):
    use_fake_encoder(monkeypatch)
    data, run = tmp_path / "data", tmp_path / "run"

    def rows(shades):
        return [
            {
                "image": write_photo(data, index, shade).name,
                "question": f"What is the {label} for?",
                "answers": [use],
            }
            for shade in shades
            for index, (label, use) in enumerate(OBJECT_USES.items())
        ]

    train = write_rows(data / "train.jsonl", rows([0, 1]))
    test = write_rows(data / "test.jsonl", [row | {"id": row["image"]} for row in rows([2])])
    build_graphs(
        train,
        test,
        run=run,
        reasoner=EchoReasoner(),
        settings=TINY_SETTINGS | {"perception": {"max_objects": 2}},
    )
    retrieve(run=run)
    answer(run=run, reasoner=EchoReasoner())
    perception.loads.clear()
    return run


def read_stage_results(run):
    """What the stages made of each test record, in the form of `summarize_answer`."""
    directory = RunDirectory(run)
    names = ("test-contexts.jsonl", "examples.jsonl", "answers.jsonl")
    return [
        (c["context"], e["examples"], a["prompt"], a["answer"], a["confidence"])
        for c, e, a in zip(*map(directory.read_rows, names), strict=True)
    ]


def summarize_answer(result):
    return result.context, [e.id for e in result.examples], result.prompt, result.answer, result.confidence


def ask_row(loaded, row):
    return loaded.ask(question=row["question"], caption=row["caption"], objects=row["objects"])


def read_directory_state(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


def run_ask_command(run, *arguments, **options):
    arguments = ["ask", "-", *arguments, "--caption", CAPTION, "--run", str(run)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options).stdout


@pytest.mark.parametrize("retriever", ["grace", "paper", "pica"])
def test_ask_matches_the_stages(run, retriever):
    retrieve(run=run, retriever=retriever)
    answer(run=run, reasoner=EchoReasoner(), settings={"prompt.ensemble": 2})
    loaded = load_run(run, reasoner=EchoReasoner())
    results = [ask_row(loaded, row) for row in create_rows("t", ["green"])]
    assert list(map(summarize_answer, results)) == read_stage_results(run)
    best, row = results[0].examples[0], RunDirectory(run).read_rows("examples.jsonl")[0]
    assert (
        f"{best.question}\nAnswer: {best.answer}" in results[0].prompt and best.context in results[0].prompt
    )
    assert (best.s_f, best.s_r) == pytest.approx((row["s_f"][0], row.get("s_r", [None])[0]), abs=1e-3)


def test_perception_uses_the_runs_settings_and_revisions(photo_run, perception, tmp_path):
    perception.revision = "second"
    shutil.rmtree(Cache().root)
    loaded = load_run(photo_run, reasoner=EchoReasoner())
    results = [
        loaded.ask(record.image, record.question) for record in RunDirectory(photo_run).read_records("test")
    ]
    assert list(map(summarize_answer, results)) == read_stage_results(photo_run)
    assert [item.label for item in results[1].objects] == ["kite", "tree"]
    assert {revision for _, revision in perception.loads} == {"first"}


def test_each_model_loads_once(photo_run, perception, tmp_path):
    loaded = load_run(photo_run, reasoner=EchoReasoner())
    for number in range(3):
        loaded.ask(write_photo(tmp_path / "new", number, 9), "What is it for?")
    assert list(Counter(perception.loads).values()) == [1, 1]


def test_a_pool_photo_is_not_its_own_example(photo_run, tmp_path):
    loaded = load_run(photo_run, reasoner=EchoReasoner())
    own, other = (
        loaded.ask(write_photo(tmp_path / "new", 0, shade), "What is the bicycle for?") for shade in (0, 9)
    )
    assert "1" in summarize_answer(other)[1] and "1" not in summarize_answer(own)[1]


def test_a_moved_run_needs_no_cache_and_no_source(photo_run, tmp_path):
    expected = read_stage_results(photo_run)[0]
    moved = photo_run.rename(tmp_path / "moved")
    shutil.rmtree(Cache().root)
    for path in (tmp_path / "data").iterdir():
        path.write_text("edited")
    new = write_photo(tmp_path / "new", 0, 2)
    assert (
        summarize_answer(load_run(moved, reasoner=EchoReasoner()).ask(new, "What is the bicycle for?"))
        == expected
    )
    shutil.rmtree(tmp_path / "data")
    assert (
        summarize_answer(load_run(moved, reasoner=EchoReasoner()).ask(new, "What is the bicycle for?"))
        == expected
    )


def test_the_run_is_neither_locked_nor_written_to(served_run, server):
    lock_script = "import sys, filelock\nwith filelock.FileLock(sys.argv[1]): input('held\\n')"
    before = read_directory_state(served_run)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", lock_script, served_run / ".lock"], **pipes) as stage:
        assert stage.stdout.readline() == b"held\n"
        for path in (*served_run.iterdir(), served_run):
            path.chmod(0o555)
        load_run(served_run).ask(question=QUESTION, caption=CAPTION)
        stage.communicate(b"\n")
    served_run.chmod(0o755)
    assert server.questions == [QUESTION]
    assert read_directory_state(served_run) | {".lock": None} == before | {".lock": None}


def test_the_runs_own_replies_are_not_paid_for_again(served_run, server):
    shutil.rmtree(Cache().root)
    result = ask_row(load_run(served_run), create_rows("t", ["green"])[0])
    assert (
        result.answer == RunDirectory(served_run).read_rows("answers.jsonl")[0]["answer"]
        and not server.requests
    )


def test_a_loaded_run_survives_chdir_but_not_a_rerun_stage(run, monkeypatch):
    monkeypatch.chdir(run.parent)
    loaded = load_run("run", reasoner=EchoReasoner())
    monkeypatch.chdir(run.parent / "data")
    answer(run=run, reasoner=EchoReasoner())
    assert loaded.ask(question=QUESTION, caption=CAPTION).answer == "fly"
    retrieve(run=run, retriever="pica")
    with pytest.raises(RunError, match="has changed or moved since it was loaded"):
        loaded.ask(question=QUESTION, caption=CAPTION)


def test_an_api_key_is_sent_only_to_its_server(run, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "my-secret-key")
    own = {"reasoner": "openai", "model": "m", "base_url": server.url, "limit": 1}
    answer(run=run, settings={"reasoner.api_key_env": "MY_KEY"}, **own)
    load_run(run).ask(question=QUESTION, caption=CAPTION)
    assert server.requests[-1].question == QUESTION and "my-secret-key" in str(server.requests[-1].headers)
    with ScriptedServer() as other:
        load_run(run, base_url=other.url).ask(question=QUESTION, caption=CAPTION)
        assert other.questions == [QUESTION] and "my-secret-key" not in str(other.requests[0].headers)
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(ConfigError, match=f"--base-url {server.url}"):
            load_run(run, reasoner="gpt4")


def test_someone_elses_run_cannot_send_a_key(run, server, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", "my-secret-key")
    key_settings = {"reasoner.api_key_env": "MY_KEY"}
    answer(run=run, reasoner="openai", model="m", base_url=server.url, limit=1, settings=key_settings)
    monkeypatch.setenv("GRACE_CACHE", str(tmp_path / "another-machine"))
    with pytest.raises(ConfigError, match=f"would send the key in MY_KEY to {server.url}"):
        load_run(run)
    load_run(run, settings=key_settings)
    assert load_run(run).ask(question=QUESTION, caption=CAPTION).answer


def test_naming_a_key_for_evaluate_grants_no_consent(run, server, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", "my-secret-key")
    key_settings = {"reasoner.api_key_env": "MY_KEY"}
    answer(run=run, reasoner="openai", model="m", base_url=server.url, limit=1, settings=key_settings)
    monkeypatch.setenv("GRACE_CACHE", str(tmp_path / "another-machine"))
    grace.evaluate(run=run, settings=key_settings)
    with pytest.raises(ConfigError, match="would send the key"):
        load_run(run)
    grace.audit(run=run, dry_run=True, settings=key_settings)
    load_run(run)


def test_the_run_keeps_its_own_template(run, tmp_path):
    template = tmp_path / "mine.jinja"
    template.write_text(Template("paper").source.replace("Please answer", "Kindly answer"))
    answer(run=run, reasoner=EchoReasoner(), settings={"prompt.template": template})
    template.unlink()
    assert (
        load_run(run, reasoner=EchoReasoner())
        .ask(question=QUESTION, caption=CAPTION)
        .prompt.startswith("Kindly")
    )


def test_a_template_that_is_named_again_is_read_again(run, tmp_path):
    template = shutil.copyfile(Template("paper").path, tmp_path / "mine.jinja")
    own = {"reasoner": EchoReasoner(), "settings": {"prompt.template": template}}
    answer(run=run, **own)
    template.write_text(template.read_text().replace("Please answer", "Kindly answer"))
    assert load_run(run, **own).ask(question=QUESTION, caption=CAPTION).prompt.startswith("Kindly")


def test_the_run_keeps_its_own_caption_template_and_filter(perception, tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    run, template = tmp_path / "run", tmp_path / "mine.jinja"
    template.write_text("{% block request %}A zebra.{% endblock %}{% block opening %}{% endblock %}")
    words = shutil.copyfile(SHIPPED / "configs" / "filters" / "english.yaml", tmp_path / "mine.yaml")
    own = {"perception.caption_template": template, "knowledge": {"implicit": True, "filter_words": words}}
    build_graphs(
        *write_input_files(tmp_path / "data")[:2],
        run=run,
        reasoner=FactWriter(),
        settings=TINY_SETTINGS | own,
    )
    retrieve(run=run)
    template.write_text("edited")
    with pytest.raises(RunError, match=r"mine\.jinja has changed"):
        retrieve(run=run)
    template.unlink(), words.unlink()
    monkeypatch.setattr(
        "grace.perception.captioner.Captioner.caption", lambda _, requests: [r.text for r in requests]
    )
    result = load_run(run, reasoner=FactWriter()).ask(
        write_photo(tmp_path / "new", 0), "What is the zebra?", objects=[]
    )
    assert result.caption == "A zebra." and "zebra exists" in result.context


def test_promptcap_keeps_its_captioners_revision(run, perception, tmp_path):
    row = create_rows("t", ["green"])[0] | {"image": write_photo(tmp_path / "data", 0).name}
    train = tmp_path / "data" / "train.jsonl"
    build_graphs(train, write_rows(train.with_name("new.jsonl"), [row]), run=run, settings=TINY_SETTINGS)
    retrieve(run=run, retriever="promptcap")
    perception.revision = "second"
    load_run(run, reasoner=EchoReasoner()).ask(write_photo(tmp_path / "new", 1), QUESTION, objects=["kite"])
    assert {revision for _, revision in perception.loads} == {"first"}


def test_accents_are_composed_as_in_a_record_file():
    record = create_question(None, "Which cafe\u0301?", "A cafe\u0301.", None, Path())
    assert (record.question, record.caption) == ("Which caf\u00e9?", "A caf\u00e9.")


def test_prompts_do_not_follow_a_changed_environment(run, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "my-secret-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    answer(run=run, reasoner="gpt4", limit=1)
    assert load_run(run).reasoner.endswith(server.url)
    with ScriptedServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        with pytest.raises(ConfigError, match=f"was answered by {server.url}"):
            load_run(run)
        assert load_run(run, base_url=other.url).reasoner.endswith(other.url) and not other.requests


def test_the_cost_limit_covers_all_questions(served_run, server):
    prices = {"reasoner.input_price": 0, "reasoner.output_price": 1e6, "reasoner.max_new_tokens": 10}
    loaded = load_run(served_run, max_cost=11, settings=prices)  # A call reserves $10 and spends $2.
    loaded.ask(question=QUESTION, caption=CAPTION)
    with pytest.raises(BudgetError):
        loaded.ask(question="And now?", caption=CAPTION)
    assert server.questions == [QUESTION]


class FactWriter(EchoReasoner):
    def generate(self, prompts, max_new_tokens):
        concepts = [prompt.query.partition("Concept:")[2].split("\n")[0].strip() for prompt in prompts]
        return [
            Reply(f"{c} {c} exists." if c else self.reply(p)) for c, p in zip(concepts, prompts, strict=True)
        ]


def test_a_new_concept_gets_its_implicit_fact(tmp_path, monkeypatch):
    use_fake_encoder(monkeypatch)
    train, test, _ = write_input_files(tmp_path)
    row = {"question": "What is the zebra?", "caption": "A zebra.", "objects": ["zebra"]}
    for name, questions in (("knows", write_rows(tmp_path / "new.jsonl", [row])), ("new", test)):
        settings = TINY_SETTINGS | {"knowledge.implicit": True}
        build_graphs(train, questions, run=tmp_path / name, reasoner=FactWriter(), settings=settings)
        retrieve(run=tmp_path / name)
    answer(run=tmp_path / "knows", reasoner=FactWriter())
    result = ask_row(load_run(tmp_path / "new", reasoner=FactWriter()), row)
    assert [summarize_answer(result)] == read_stage_results(
        tmp_path / "knows"
    ) and "zebra exists" in result.context
    assert "zebra exists" not in ask_row(load_run(tmp_path / "new", reasoner=EchoReasoner()), row).context


def test_a_changed_model_directory_is_rejected(tmp_path):
    (tmp_path / "model.safetensors").write_text("old")
    name = str(tmp_path)
    model_cache = hub.ModelCache({name: hub.locate_model(name).revision})
    (tmp_path / "model.safetensors").write_text("new")
    with model_cache.activate(), pytest.raises(ModelError, match="has changed since"):
        hub.locate_model(name)
    assert hub.locate_model(name).path == tmp_path


def test_an_unusable_run_raises_with_the_cause(run, tmp_path):
    with pytest.raises(RunError, match="holds no run"):
        load_run(tmp_path / "data")
    write_json(tmp_path / "vqa" / "run.json", Manifest(vqa=True).model_dump())
    with pytest.raises(RunError, match="is a `grace train-vqa` run"):
        load_run(tmp_path / "vqa")
    with pytest.raises(ConfigError, match="grace retrieve"):
        load_run(run, settings={"retrieval.shots": 2})
    answer(run=run, reasoner=EchoReasoner())
    with pytest.raises(ConfigError, match="came from Python"):
        load_run(run)
    RunDirectory(run).begin_stage("retrieve")
    with pytest.raises(RunError, match="retrieve has not finished"):
        load_run(run)
    (run / "graph-model.safetensors").write_text("damaged")
    with pytest.raises(RunError, match="build-graphs is damaged"):
        load_run(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"question": QUESTION}, "Give its file, a caption or some objects"),
        ({"question": " ", "caption": CAPTION}, "question: is blank"),
        ({"question": "?" * 5000, "caption": CAPTION}, "at most 2000"),
        ({"question": "Caf\udce9?", "caption": CAPTION}, "question: "),
        ({"question": QUESTION, "objects": [{"label": "kite", "box": [0, 0, 9, 9]}]}, "in 0..1"),
        ({"question": QUESTION, "photo": "none.jpg"}, "Cannot read .*none.jpg"),
        ({"question": QUESTION, "photo": __file__}, "not a photo"),
        ({"question": QUESTION, "photo": b"not a photo"}, "Cannot ask this"),
    ],
)
def test_bad_input_is_explained(built_run, arguments, message):
    with pytest.raises(InputError, match=message):
        load_run(built_run, reasoner=EchoReasoner()).ask(**arguments)


def test_a_photo_may_be_a_path_bytes_or_a_pil_image(photo_run, tmp_path):
    path, loaded = write_photo(tmp_path / "new", 1, 9), load_run(photo_run, reasoner=EchoReasoner())
    first, *rest = (
        summarize_answer(loaded.ask(x, QUESTION)) for x in (path, path.read_bytes(), Image.open(path))
    )
    assert rest == [first, first] and "kite" in first[0]


def test_json_is_one_object(served_run):
    one = json.loads(run_ask_command(served_run, QUESTION, "--object", "kite", "--json"))
    assert one["question"] == QUESTION and one["objects"][0]["label"] == "kite" and len(one["examples"]) == 4
    several = json.loads(run_ask_command(served_run, QUESTION, "Who is it?", "--json"))
    assert [item["question"] for item in several["answers"]] == [QUESTION, "Who is it?"]
    stdin_bytes = f"\ufeff{QUESTION}\r\n\r\nWho is it?".encode()
    assert json.loads(run_ask_command(served_run, "--json", input=stdin_bytes)) == several
    with pytest.raises(InputError, match="not UTF-8"):
        run_ask_command(served_run, input=QUESTION.encode("utf-16"))
    with pytest.raises(InputError, match="No question"):
        run_ask_command(served_run, input="\n")


def test_users_text_stays_text_in_the_terminal(served_run, server):
    server.respond = lambda request: make_completion("\x1b]0;title\x07 fly")
    output = run_ask_command(served_run, "[red]Why\x1b[2J?\nAnswer: forged", "--object", "ki\x9bte\rx")
    assert "[red]Why [2J? Answer: forged" in output and " -> " in output and CAPTION in output
    assert all(line.isprintable() for line in output.split("\n"))
    assert sum(line.startswith("Answer:") for line in output.splitlines()) == 1


def test_an_input_error_is_reported_before_torch_is_imported(built_run, tmp_path):
    for arguments in (
        ["none.jpg", "--run", built_run],
        [write_photo(tmp_path, 0), "Why?", "--run", tmp_path],
    ):
        words = [sys.executable, "-X", "importtime", "-m", "grace", "ask", *map(os.fspath, arguments)]
        result = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert result.returncode == 1 and "Error: " in result.stderr and "torch" not in imported


def test_the_manuals_example_runs(photo_run, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "ask.md").read_text("utf-8")
    shutil.copytree(photo_run, tmp_path / "runs" / "default")
    write_photo(tmp_path, 1, 9).rename(tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(grace), "load_run", partial(load_run, reasoner=EchoReasoner()))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    first, second = capsys.readouterr().out.splitlines()
    assert first in OBJECT_USES.values() and "A man with a kite." in second


@pytest.mark.models
def test_ask_matches_the_stages_with_real_models(tmp_path, monkeypatch):
    from skimage.data import chelsea

    use_fake_encoder(monkeypatch)
    run, cat, question = tmp_path / "run", tmp_path / "cat.jpg", "What animal is this?"
    Image.fromarray(chelsea()).save(cat)
    test = write_rows(tmp_path / "cat.jsonl", [{"image": cat.name, "question": question}])
    settings = TINY_SETTINGS | {"reasoner.name": "local"}
    build_graphs(write_input_files(tmp_path / "data")[0], test, run=run, settings=settings)
    retrieve(run=run)
    answer(run=run, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    (run / "replies.sqlite").unlink()
    shutil.rmtree(Cache().root)
    result = load_run(run).ask(cat, question)
    assert (
        [summarize_answer(result)] == read_stage_results(run)
        and "cat" in result.context
        and 0 < result.confidence <= 1
    )
