"""Trained weights and loss curves: cached under a hash of the training inputs, and saved to a directory."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from grace.compute.tensors import load_weights, save_weights
from grace.compute.training import History
from grace.core.cache import Cache
from grace.core.files import hash_values, write_json

_VERSION = 3  # Increment when the same inputs would train to different weights.


def train_or_load_cached(
    name: str, model: nn.Module, train: Callable[[Path], History], key: Any, cache: Cache
) -> History:
    """Loads trained weights into `model`, training it first on a cache miss.

    Args:
        name: The model's file name stem, such as `graph-model`. It is part of the cache key.
        model: The module that receives the weights.
        train: Trains `model` in place, given the path of a checkpoint to write and resume from.
        key: JSON-serialisable values that determine the trained weights.
        cache: The cache to read and write.

    Returns:
        The value of each loss at each training step.
    """

    def build_entry(entry: Path) -> None:
        save_trained(entry, name, model, train(entry / "checkpoint.safetensors"))

    cache_key = hash_values(_VERSION, name, key, next(model.parameters()).device.type)
    return load_trained(cache.get_or_build_directory("training", cache_key, build_entry), name, model)


def save_trained(directory: Path, name: str, model: nn.Module, history: History) -> list[str]:
    """Writes `<name>.safetensors` and `<name>-losses.json` to `directory`, and returns those file names."""
    weights_file, history_file = _get_file_names(name)
    save_weights(directory / weights_file, model)
    write_json(directory / history_file, history)
    return [weights_file, history_file]


def load_trained(directory: Path, name: str, model: nn.Module) -> History:
    """Loads the weights that `save_trained` wrote into `model`, and returns their loss history."""
    weights_file, history_file = _get_file_names(name)
    load_weights(directory / weights_file, model)
    return json.loads((directory / history_file).read_bytes())


def _get_file_names(name: str) -> tuple[str, str]:
    return f"{name}.safetensors", f"{name}-losses.json"
