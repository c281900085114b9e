"""Chooses a local model's precision, and checks that its weights fit in memory."""

import logging
import math
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from safetensors import safe_open

from grace.compute.device import has_bfloat16
from grace.compute.hub import ModelFiles, translate_load_errors
from grace.core.errors import ModelError

log = logging.getLogger(__name__)

_LARGEST_FLOAT32_ON_GPU = 2e9
_HEADROOM = 1.1
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def count_parameters(model: ModelFiles) -> int:
    """Returns the parameter count of `model`, from the headers of its weight files."""
    sizes: dict[str, int] = {}
    with translate_load_errors(model):
        for path in model.path.glob("*.safetensors"):
            if path.name.startswith("consolidated"):  # The same weights again, under other names.
                continue
            with safe_open(path, "numpy") as file:
                names = file.keys()
                sizes |= {name: math.prod(file.get_slice(name).get_shape()) for name in names}
    return sum(sizes.values())


def choose_dtype(name: str, device: torch.device, parameter_count: int) -> torch.dtype:
    """Prefers float32, because in 16 bits the batch shape can change which of two close tokens wins.

    Args:
        name: The name of a torch dtype, or `auto`.
        device: The model's device.
        parameter_count: The model's parameter count.

    Returns:
        The named dtype. `auto` is 16 bits for a large model on a GPU, and otherwise float32.
    """
    if name == "bfloat16" and not has_bfloat16(device):
        log.warning(
            "This %s only emulates bfloat16, which saves memory but is slower than float32.",
            device.type.upper(),
        )
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cpu" or parameter_count <= _LARGEST_FLOAT32_ON_GPU:
        return torch.float32
    return torch.bfloat16 if has_bfloat16(device) else torch.float16


def get_free_memory(device: torch.device) -> int:
    """Returns the free bytes on `device`, within the container's limit if there is one."""
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def check_model_fits(name: str, parameter_count: int, dtype: torch.dtype, device: torch.device) -> None:
    """Checks the free memory before a model loads.

    Args:
        name: The model's name, for the error message.
        parameter_count: Its parameter count.
        dtype: The precision of its weights.
        device: Its device.

    Raises:
        ModelError: The weights need more memory than is free.
    """
    required, free = parameter_count * dtype.itemsize * _HEADROOM, get_free_memory(device)
    if required > free:
        dtype_hint = "--set reasoner.dtype=bfloat16, which halves that, " if dtype.itemsize > 2 else ""
        raise ModelError(
            f"{name} needs about {required / 1e9:.1f} GB of memory, "
            f"and {device} has {free / 1e9:.1f} GB free. Use {dtype_hint}a smaller --model, "
            "or a server with --reasoner openai --base-url URL."
        )
