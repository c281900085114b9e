"""Loads a perception model from local files, with no remote code and no pickles."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from grace.compute.device import choose_device
from grace.compute.hub import ModelFiles, get_or_load_model, locate_model, translate_load_errors
from grace.core.errors import ModelError


def load_on_worker[Model](
    model_class: Callable[..., Model], files: ModelFiles, *arguments: Hashable
) -> Model:
    """Returns `model_class(files, *arguments)`. A remote worker locates its own copy of `files`."""
    local_files = files if files.path.is_dir() else locate_model(files.name, files.revision)
    return get_or_load_model(model_class, local_files, *arguments)


@contextmanager
def load_quietly(files: ModelFiles) -> Iterator[None]:
    """`translate_load_errors`, without transformers' warnings about unused weights and token ids."""
    from transformers.utils import logging as transformers_logging

    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        with translate_load_errors(files):
            yield
    finally:
        transformers_logging.set_verbosity(verbosity)


def read_model_config(files: ModelFiles, model_types: Sequence[str] = (), setting: str = "") -> Any:
    """Reads a model's transformers config.

    Args:
        files: The model's files.
        model_types: The accepted values of `model_type`, or empty to accept any.
        setting: The config key that named the model, for the error message.

    Returns:
        The `PretrainedConfig`.

    Raises:
        ModelError: The config is unreadable, or its type is not in `model_types`.
    """
    from transformers import AutoConfig

    with load_quietly(files):
        config = AutoConfig.from_pretrained(files.path, local_files_only=True, trust_remote_code=False)
    if model_types and config.model_type not in model_types:
        raise ModelError(
            f"{files.name} is a {config.model_type} model. "
            f"Set {setting} to a {' or '.join(model_types)} model."
        )
    return config


def load_pretrained(model_class: Any, files: ModelFiles, config: Any, device: str) -> Any:
    """Loads a model in float32 and evaluation mode.

    Args:
        model_class: A transformers model class or auto class.
        files: The model's files. Weights that `model_class` does not use are not read.
        config: The transformers config to build it from.
        device: The device to move it to.

    Returns:
        The model. Its `pooler` is `None` if the checkpoint has no weights for one, as a ViT classifier's.

    Raises:
        ModelError: The files are damaged, or lack other weights of the model.
    """
    import torch

    with load_quietly(files):
        model, report = model_class.from_pretrained(
            files.path, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
        for key in sorted(report["missing_keys"]):  # They would stay randomly initialised.
            if not key.startswith("pooler."):
                raise ValueError(f"its weights lack {key}")
            model.pooler = None
        return model.to(choose_device(device)).eval()
