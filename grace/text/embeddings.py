"""Sentence embeddings, cached by text."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from grace.compute.device import choose_device
from grace.compute.hub import ModelFiles, locate_model, translate_load_errors
from grace.core.cache import Cache
from grace.core.files import hash_values
from grace.core.progress import track_progress

_CACHE_CHUNK_SIZE = 4096  # Texts between two writes to the cache.
_CPU_BATCH_TOKENS = 1024  # More only falls out of the processor's cache.
_BATCH_SIZE = 128


@lru_cache(maxsize=1)
def _load_model(files: ModelFiles, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    from grace.compute.onednn import round_linears

    with translate_load_errors(files):
        model = SentenceTransformer(str(files.path), device=str(choose_device(device)), local_files_only=True)
    round_linears(model)
    return model


class TextEncoder:
    """Turns texts into unit vectors. The model loads only if some text is not in the cache."""

    device = "auto"

    def __init__(self, name: str, cache: Cache, *, device: str = "auto", revision: str | None = None) -> None:
        self.files = locate_model(name, revision)
        self.device = device
        self._table = cache.get_table("embeddings")

    @cached_property
    def dim(self) -> int:
        return self.encode(["width"]).shape[1]

    def encode(self, texts: Sequence[str], label: str = "Embedding text") -> np.ndarray:
        """Embed texts, computing only those that are not in the cache.

        Args:
            texts: The texts, which may repeat.
            label: The label of the progress bar.

        Returns:
            Unit vectors, as float32 [len(texts), dim].
        """
        if not texts:
            return np.zeros((0, self.dim), np.float32)
        keys = {text: hash_values(self.files.revision, text) for text in texts}
        stored = self._table.get_many(keys.values())
        missing = sorted((text for text, key in keys.items() if key not in stored), key=len, reverse=True)
        with track_progress(label=label, unit="text", total=len(missing)) as bar:
            for start in range(0, len(missing), _CACHE_CHUNK_SIZE):
                chunk = missing[start : start + _CACHE_CHUNK_SIZE]
                computed = {keys[t]: v.tobytes() for t, v in zip(chunk, self.compute(chunk), strict=True)}
                self._table.put_many(computed)
                stored |= computed
                bar.update(len(chunk))
        data = bytearray().join(stored[keys[text]] for text in texts)
        return np.frombuffer(data, np.float32).reshape(len(texts), -1)

    def compute(self, texts: Sequence[str]) -> np.ndarray:
        """Like `encode`, without the cache: for a corpus that is stored as a whole."""
        model = _load_model(self.files, self.device)
        encode = partial(model.encode, normalize_embeddings=True, show_progress_bar=False)
        mask = model.preprocess(list(texts)).get("attention_mask") if model.device.type == "cpu" else None
        if mask is None:
            return encode(list(texts), batch_size=_BATCH_SIZE).astype(np.float32, copy=False)
        lengths = mask.sum(dim=1).numpy()  # A CPU pays for padding, so each length gets its own batches.
        parts = [
            encode(
                [texts[index] for index in np.flatnonzero(lengths == n).tolist()],
                batch_size=max(1, _CPU_BATCH_TOKENS // (n or 1)),
            )
            for n in np.unique(lengths).tolist()
        ]
        return np.concatenate(parts, dtype=np.float32)[lengths.argsort(kind="stable").argsort()]


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A zero row stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
