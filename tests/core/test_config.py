import pytest

from grace.core.config import Config, load_config
from grace.core.errors import ConfigError
from grace.core.shipped import SHIPPED


def test_defaults_match_the_paper():
    config = Config()
    assert (config.graph.dim, config.graph.training.learning_rate) == (300, 2e-4)
    assert (config.retrieval.epsilon, config.retrieval.reasoning_weight, config.retrieval.shots) == (
        0.3,
        2.33,
        20,
    )


def test_settings_override_the_file_and_keep_other_defaults(tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 1\nretrieval:\n  shots: 4\n  network.training.epochs: 2\n")
    config = load_config(tmp_path / "mine.yaml", {"seed": "2", "graph.training.learning_rate": "1e-3"})
    assert (config.seed, config.retrieval.shots, config.graph.training.learning_rate) == (2, 4, 1e-3)
    training = config.retrieval.network.training
    assert (training.epochs, training.batch_size) == (2, Config().retrieval.network.training.batch_size)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"retrieval.shot": 3}, "unknown key retrieval.shot. Did you mean retrieval.shots"),
        ({"graph": 3}, "graph is a section"),
        ({"retrieval.epsilon": 2}, "retrieval.epsilon: Input should be less than or equal to 1"),
        ({"retrieval.reasoning_weight": "nan"}, "finite"),
        ({"device": "cuda:01"}, "device"),
        ({"graph.heads": 7}, "must divide"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(ConfigError, match=message):
        load_config(None, settings)


@pytest.mark.parametrize(
    "text", ["seed: [", "- seed", "sed: 1", "seed: 1\nseed: 2", "seed: 2024-13-45", "graph: &a {losses: *a}"]
)
def test_invalid_file_is_named_in_the_error(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"mine\.yaml"):
        load_config(tmp_path / "mine.yaml")


def test_paths_stay_valid_in_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "encoder").mkdir()
    config = load_config(
        None, {"encoder": "encoder", "evaluation.groups": "age", "prompt.template": "my.jinja"}
    )
    assert (config.encoder, config.prompt.template) == (str(tmp_path / "encoder"), str(tmp_path / "my.jinja"))
    assert config.evaluation.groups == "age"


def test_every_shipped_config_loads_by_name():
    names = [path.stem for path in (SHIPPED / "configs").glob("*.yaml")]
    assert load_config("default") == Config()
    assert load_config("paper").retrieval.retriever == "paper"
    assert all(isinstance(load_config(name), Config) for name in names)
