import numpy as np
import pytest
import torch

from grace.compute import training
from grace.compute.onednn import accelerate_linears
from grace.core.config.training import TrainingConfig
from grace.core.errors import ModelError

X = torch.linspace(-1, 1, 40).reshape(20, 2)


def train(checkpoint, *, seed=0, stop_at=None, rate=0.05):
    """Returns the weights, the losses, and how many steps this call took."""
    with training.use_seed(seed):
        model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Dropout(0.2), torch.nn.Linear(4, 2))
    steps = []

    def compute_losses(rows):
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        steps.append(rows)
        return {"total": (model(X[rows]) - X[rows]).square().mean()}

    config = TrainingConfig(learning_rate=rate, batch_size=5, epochs=4)
    history = training.run_training_loop(
        model, compute_losses, sizes=np.ones(20), config=config, seed=seed, checkpoint=checkpoint, name="toy"
    )
    return [p.tolist() for p in model.parameters()], history, len(steps)


@pytest.fixture
def partial_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "checkpoint", stop_at=6)
    return tmp_path / "checkpoint"


def test_training_is_deterministic_and_restores_global_rng_state(tmp_path):
    state = torch.get_rng_state()
    assert train(tmp_path / "c") == train(tmp_path / "c") != train(tmp_path / "c", seed=1)
    assert torch.equal(state, torch.get_rng_state())


def test_resumed_run_equals_uninterrupted_run(partial_checkpoint, tmp_path):
    weights, history, steps = train(partial_checkpoint)
    assert (weights, history, steps + 6) == train(tmp_path / "other")
    assert not partial_checkpoint.exists()


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-90] + b"?" + data[-89:]])
def test_a_damaged_checkpoint_is_not_used(partial_checkpoint, tmp_path, damage):
    partial_checkpoint.write_bytes(damage(partial_checkpoint.read_bytes()))
    assert train(partial_checkpoint) == train(tmp_path / "other")


@pytest.mark.parametrize("rate", [100, 1e30])
def test_divergence_is_an_error(tmp_path, rate):
    with pytest.raises(ModelError, match=r"diverged.*learning_rate"):
        train(tmp_path / "c", rate=rate)


def test_loss_sync_interval_does_not_change_results(tmp_path, monkeypatch):
    def get_divergence_message():
        with pytest.raises(ModelError) as error:
            train(tmp_path / "c", rate=100)
        return str(error.value)

    expected = train(tmp_path / "c"), get_divergence_message()
    monkeypatch.setitem(training.READ_STEPS, "cpu", 7)
    assert (train(tmp_path / "c"), get_divergence_message()) == expected


def test_learning_rate_decays_linearly_at_the_end(tmp_path):
    model = torch.nn.Linear(1, 1, bias=False)
    config = TrainingConfig(learning_rate=1, epochs=8, decay=0.5)
    options = {"sizes": np.ones(1), "config": config, "seed": 0, "checkpoint": tmp_path / "c", "name": "toy"}
    history = training.run_training_loop(model, lambda rows: {"total": model.weight.sum()}, **options)
    # Under a constant gradient, Adam moves by its step size.
    assert -np.diff(history["total"]) == pytest.approx([1, 1, 1, 1, 1, 0.75, 0.5], abs=1e-4)


@pytest.mark.parametrize(
    ("precision", "device", "hardware", "mixed"),
    [
        ("auto", "cpu", True, False),
        ("bfloat16", "cpu", True, True),
        ("bfloat16", "cpu", False, False),
        pytest.param("auto", "cuda", True, True, marks=pytest.mark.gpu),
        pytest.param("float32", "cuda", True, False, marks=pytest.mark.gpu),
    ],
)
def test_mixed_precision_follows_config_and_hardware(monkeypatch, precision, device, hardware, mixed):
    monkeypatch.setattr(training, "has_bfloat16", lambda device: hardware)
    with training.use_mixed_precision(torch.device(device), TrainingConfig(precision=precision)):
        assert (X.to(device) @ X.T.to(device)).dtype == (torch.bfloat16 if mixed else torch.float32)


def test_each_epoch_takes_every_row_once():
    plan = training.plan_batches(np.arange(103) % 7, TrainingConfig(batch_size=4, epochs=2), 0)
    assert np.bincount(np.concatenate(plan)).tolist() == [2] * 103
    assert max(map(len, plan)) == 4


def test_accelerated_layers_compute_the_same():
    model = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.Linear(64, 3, bias=False))
    expected = model(X[None])
    accelerate_linears(model)
    with torch.inference_mode():
        torch.testing.assert_close(model(X[None]), expected)
