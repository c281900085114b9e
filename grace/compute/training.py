"""The shared training loop: Adam with per-step seeding, checkpoints and divergence detection."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from grace.compute.device import has_bfloat16
from grace.compute.tensors import hash_arrays, load_arrays, save_arrays
from grace.core.config.training import TrainingConfig
from grace.core.errors import ModelError, StorageError
from grace.core.progress import track_progress

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20.0
READ_STEPS = {"cuda": 50}  # Steps between loss transfers, each of which synchronises with the GPU.
_BATCHES_PER_BUCKET = 16  # Rows are sorted by size within a bucket, to reduce padding.
_DIVERGENCE_FACTOR = 100  # A loss this many times its first value has diverged.

History = dict[str, list[float]]


@contextmanager
def use_seed(*seed: int) -> Iterator[None]:
    """Seed PyTorch with the integers `seed` inside the block, and restore the random state afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield


def use_mixed_precision(device: torch.device, config: TrainingConfig) -> torch.autocast:
    """Return a bfloat16 autocast context, enabled if `config` and `device` allow it.

    bfloat16 has the range of float32, so no loss scaling is needed.
    """
    requested = config.precision == "bfloat16" or (config.precision == "auto" and device.type == "cuda")
    enabled = requested and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16 if enabled else None, enabled=enabled)


def plan_batches(sizes: np.ndarray, config: TrainingConfig, seed: int) -> list[np.ndarray]:
    """Shuffle rows into length-bucketed batches for all epochs.

    Args:
        sizes: [rows] The length of each row. A batch holds rows of similar length.
        config: The batch size, epoch count and step limit.
        seed: Seeds the shuffling.

    Returns:
        The row indices of each step.
    """
    rng = np.random.default_rng(seed)
    plan: list[np.ndarray] = []
    for _ in range(config.epochs):
        if len(plan) >= config.max_steps:
            break
        order = rng.permutation(len(sizes))
        batches = []
        for start in range(0, len(order), config.batch_size * _BATCHES_PER_BUCKET):
            rows = order[start : start + config.batch_size * _BATCHES_PER_BUCKET]
            rows = rows[np.argsort(sizes[rows], kind="stable")]
            batches += np.array_split(rows, math.ceil(len(rows) / config.batch_size))
        plan += [batches[i] for i in rng.permutation(len(batches))]
    return plan[: config.max_steps]


def run_training_loop(
    model: nn.Module,
    losses: Callable[[np.ndarray], Mapping[str, Tensor]],
    *,
    sizes: np.ndarray,
    config: TrainingConfig,
    seed: int,
    checkpoint: Path,
    name: str,
) -> History:
    """Train `model` in place. A resumed run ends with the same weights as an uninterrupted one.

    Args:
        model: The model. It is left in evaluation mode.
        losses: Maps row indices to named scalar losses, of which `total` is minimised.
        sizes: [rows] The length of each row, for `plan_batches`.
        config: The optimiser and schedule settings.
        seed: Seeds the batch order and each step.
        checkpoint: The file to resume from and save to. It is deleted at the end.
        name: The model's name in messages.

    Returns:
        The value of each named loss at each step.

    Raises:
        ModelError: The loss diverged.
    """
    plan = plan_batches(sizes, config, seed)
    device = next(model.parameters()).device
    optimiser = torch.optim.Adam(model.parameters(), lr=config.learning_rate, betas=(0.9, 0.999), fused=True)
    history = _load_checkpoint(checkpoint, model, optimiser)
    completed_steps, last_checkpoint_time = len(history.get("total", ())), time.monotonic()
    pending_losses: dict[str, list[Tensor]] = {}
    model.train()
    steps = range(completed_steps, len(plan))
    for step in track_progress(
        steps, label=f"Training the {name}", unit="step", total=len(plan), initial=completed_steps
    ):
        with use_seed(seed, step), use_mixed_precision(device, config):
            terms = losses(plan[step])
        for key, value in terms.items():
            pending_losses.setdefault(key, []).append(value.detach())
        checkpoint_due = time.monotonic() - last_checkpoint_time >= CHECKPOINT_SECONDS
        should_sync = (
            checkpoint_due or step + 1 == len(plan) or (step + 1) % READ_STEPS.get(device.type, 1) == 0
        )
        if should_sync and (divergence := _sync_losses(pending_losses, history)):
            checkpoint.unlink(missing_ok=True)
            raise ModelError(
                f"Training the {name} diverged: {divergence}. "
                f"Lower its learning_rate (now {config.learning_rate:g})."
            )
        remaining_fraction = (len(plan) - step) / max(config.decay * len(plan), 1)
        optimiser.param_groups[0]["lr"] = config.learning_rate * min(remaining_fraction, 1)
        optimiser.zero_grad()
        terms["total"].backward()
        optimiser.step()
        if checkpoint_due:
            _save_checkpoint(checkpoint, model, optimiser, history)
            last_checkpoint_time = time.monotonic()
    checkpoint.unlink(missing_ok=True)
    model.eval()
    return history


def _sync_losses(pending_losses: dict[str, list[Tensor]], history: History) -> str | None:
    """Move `pending_losses` from the device to `history`, and describe any divergence."""
    start = len(history.get("total", ()))
    for key, values in pending_losses.items():
        history.setdefault(key, []).extend(torch.stack(values).flatten().tolist())
    pending_losses.clear()
    total = history["total"]
    for step in range(start, len(total)):
        if not total[step] < _DIVERGENCE_FACTOR * max(1.0, abs(total[0])):
            return f"the loss went from {total[0]:.3g} to {total[step]:.3g} at step {step + 1}"
    return None


def _compute_checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.frombuffer(hash_arrays(*(arrays[key] for key in sorted(arrays))).encode(), np.uint8)


def _save_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Adam, history: History) -> None:
    arrays = {f"model/{key}": value.cpu().numpy() for key, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        arrays |= {f"adam/{index}/{key}": value.cpu().numpy() for key, value in state.items()}
    arrays |= {f"history/{key}": np.array(values) for key, values in history.items()}
    save_arrays(path, arrays | {"checksum": _compute_checksum(arrays)})


def _load_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Adam) -> History:
    if not path.exists():
        return {}
    try:
        arrays = load_arrays(path)
    except StorageError:
        arrays = {}
    if not np.array_equal(arrays.pop("checksum", np.empty(0)), _compute_checksum(arrays)):
        log.warning("The checkpoint %s is damaged, so training starts again.", path)
        return {}
    weights, history, adam = {}, {}, optimiser.state_dict()
    for name, array in arrays.items():
        part, _, key = name.partition("/")
        if part == "model":
            weights[key] = torch.from_numpy(array)
        elif part == "history":
            history[key] = array.tolist()
        else:
            index, _, key = key.partition("/")
            adam["state"].setdefault(int(index), {})[key] = torch.from_numpy(array)
    model.load_state_dict(weights)
    optimiser.load_state_dict(adam)
    return history
