"""The vectors of a corpus, cached by content, and exact search over them with FAISS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from grace.core.cache import Cache
from grace.core.files import hash_values
from grace.core.progress import track_progress
from grace.text.embeddings import TextEncoder

BLOCK_SIZE = 2048  # Items per cache entry: the most work lost to an interruption or a corrupt entry.
_MAX_GPU_RESULTS = 2048  # FAISS's limit on a query's results.


def embed_corpus(texts: Sequence[str], encoder: TextEncoder, cache: Cache, *, label: str) -> np.ndarray:
    """Embed a corpus in blocks, caching each block as soon as it is computed.

    Args:
        texts: The items.
        encoder: The text encoder.
        cache: Stores the blocks, keyed by their texts and the encoder's revision.
        label: The progress bar's label.

    Returns:
        [len(texts), dim] float16 unit vectors.
    """
    table = cache.get_table("knowledge")
    blocks = [texts[start : start + BLOCK_SIZE] for start in range(0, len(texts), BLOCK_SIZE)]
    keys = [hash_values(encoder.files.revision, block) for block in blocks]
    stored = table.get_many(keys)
    missing = {key: block for key, block in zip(keys, blocks, strict=True) if key not in stored}
    cached_count = len(texts) - sum(map(len, missing.values()))
    with track_progress(label=label, unit="item", total=len(texts), initial=cached_count) as bar:
        for key, block in missing.items():
            stored[key] = encoder.compute(block).astype(np.float16).tobytes()
            table.put_many({key: stored[key]})
            bar.update(len(block))
    return np.frombuffer(b"".join(stored[key] for key in keys), np.float16).reshape(len(texts), -1)


def fits_gpu_index(count: int, device: str) -> bool:
    """Return whether FAISS has a GPU that `device` allows, and supports `count` results per query there."""
    import faiss

    return device != "cpu" and count <= _MAX_GPU_RESULTS and faiss.get_num_gpus() > 0


def build_flat_index(vectors: np.ndarray, count: int, device: str) -> Any:
    """Build an exact inner-product FAISS index, on the GPU if `fits_gpu_index`.

    Args:
        vectors: [n, dim] The vectors to index.
        count: The maximum number of results that a query will request.
        device: The `device` setting.

    Returns:
        The index.
    """
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(np.asarray(vectors, np.float32))
    if fits_gpu_index(count, device):
        return faiss.index_cpu_to_gpus_list(index, gpus=[int(device.partition(":")[2] or 0)])
    return index
