"""Locates a pretrained model in a directory, in the Hugging Face cache or on the Hub, in that order."""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from grace.core.errors import GraceError, ModelError
from grace.core.files import hash_file, hash_values

log = logging.getLogger(__name__)

# Weights are safetensors only, so that nothing is unpickled.
_ALLOW_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_IGNORE_PATTERNS = ["onnx/*", "openvino/*", "original/*", "consolidated*"]
_MAX_TIMEOUT_SECONDS = 24 * 60 * 60


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """A model on disk. `revision` identifies its content: a Hub commit, or a hash of its files."""

    name: str
    path: Path
    revision: str


class ModelCache:
    """Keeps models loaded between calls, for a run that answers one question at a time.

    Args:
        revisions: The revision that `locate_model` pins for each model name while this cache is active.
    """

    def __init__(self, revisions: Mapping[str, str]) -> None:
        self.locate = cache(lambda name, revision: _locate_uncached(name, revision or revisions.get(name)))
        self.load = cache(lambda factory, *arguments: factory(*arguments))

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make `locate_model` and `get_or_load_model` use this cache inside the block."""
        token = _ACTIVE_MODEL_CACHE.set(self)
        try:
            yield
        finally:
            _ACTIVE_MODEL_CACHE.reset(token)


_ACTIVE_MODEL_CACHE: ContextVar[ModelCache | None] = ContextVar("model_cache", default=None)


def get_or_load_model[T](factory: Callable[..., T], *arguments: Hashable) -> T:
    """Load a model, or reuse it from the active `ModelCache`.

    Batch stages have no active cache, so their models are freed after use.

    Args:
        factory: Loads the model.
        *arguments: The arguments of `factory`, which are part of the cache key.

    Returns:
        `factory(*arguments)`.
    """
    model_cache = _ACTIVE_MODEL_CACHE.get()
    return model_cache.load(factory, *arguments) if model_cache else factory(*arguments)


def locate_model(name: str, revision: str | None = None) -> ModelFiles:
    """Find a model's files, downloading them if necessary. A cached model needs no network.

    Args:
        name: A Hub name or a directory.
        revision: If given, the exact revision that is required.

    Returns:
        The model's path and revision.

    Raises:
        ModelError: The model is unavailable, has changed or has no safetensors weights.
    """
    model_cache = _ACTIVE_MODEL_CACHE.get()
    return model_cache.locate(name, revision) if model_cache else _locate_uncached(name, revision)


def _locate_uncached(name: str, revision: str | None) -> ModelFiles:
    directory = Path(name).expanduser()
    if directory.is_dir():
        files = sorted(file for pattern in _ALLOW_PATTERNS for file in directory.glob(pattern))
        content_hash = hash_values([(file.name, hash_file(file)) for file in files])
        if revision not in (None, content_hash):
            raise ModelError(
                f"The model in {name} has changed since this run used it. Restore it, or rerun the stages."
            )
        model = ModelFiles(name, directory.absolute(), content_hash)
    else:
        path = _get_snapshot(name, revision)
        model = ModelFiles(name, path, path.name)
    if not any(model.path.glob("*.safetensors")):
        raise ModelError(
            f"{name} has no .safetensors weights. Choose a model that does, or convert this one."
        )
    return model


def cap_hub_timeout() -> None:
    """Caps HF_HUB_ETAG_TIMEOUT, which overrides `etag_timeout=` and overflows in httpcore2 if it is huge."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)


def _get_snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    cap_hub_timeout()

    def fetch_snapshot(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=_ALLOW_PATTERNS,
                ignore_patterns=_IGNORE_PATTERNS,
                local_files_only=offline,
            )
        )

    try:
        with suppress(errors.LocalEntryNotFoundError, errors.IncompleteSnapshotError):
            if any((path := fetch_snapshot(offline=True)).glob("*.safetensors")):
                return path
        log.info("Downloading %s from the Hugging Face Hub.", name)
        return fetch_snapshot(offline=False)
    except errors.GatedRepoError as error:
        raise ModelError(
            f"{name} is gated. Accept its licence at https://huggingface.co/{name} and run `hf auth login`, "
            "or choose an open model."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(
            f"{name} is neither a directory nor a model on the Hugging Face Hub. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # The Hub client lets its HTTP library's own errors through.
        raise ModelError(
            f"{name} is not cached and cannot be downloaded ({get_first_line(error.__cause__ or error)}). "
            "Check the name, your access to the model and the network, or give a directory that holds it."
        ) from error


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type name if it has no message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def translate_load_errors(model: ModelFiles) -> Iterator[None]:
    """Disable transformers' progress bars, and convert errors in the block to `ModelError`."""
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    try:
        yield
    except GraceError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot load {model.name} ({get_first_line(error)}). Check that it is the right kind of model; "
            f"if its files in {model.path} are damaged, download them again."
        ) from error
