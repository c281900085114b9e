"""Open-vocabulary tags: the texts whose embeddings are nearest to a photo's, in a CLIP or SigLIP space."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from grace.compute.hub import ModelFiles, translate_load_errors
from grace.core.cache import Cache
from grace.core.config.perception import PerceptionConfig
from grace.perception.embeddings import TOWER_CLASSES, EmbeddingExtractor, load_tower, pool_output
from grace.perception.extraction import BatchFunction, Task, run_extractor
from grace.perception.pretrained import load_quietly

_PROMPT = "this is a photo of {}."
_BASELINE_TAG = "something"  # A tag must describe a photo better than this does.
_BLOCK_ROWS = 4096  # Photos scored at once.


class EncodedTags(NamedTuple):
    """An embedding from `encoder`, times a row of `directions`, is that tag's cosine minus the baseline's."""

    encoder: str
    tags: list[str]
    directions: np.ndarray


class TagEncoder:
    """The text tower of a model in `TOWER_CLASSES`."""

    def __init__(self, files: ModelFiles, device: str) -> None:
        from transformers import AutoTokenizer

        self._model = load_tower(files, "text", device)
        with load_quietly(files):
            self._tokenizer = AutoTokenizer.from_pretrained(files.path, trust_remote_code=False)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Returns [len(texts), d] float32 unit vectors."""
        import torch

        # SigLIP pools the last position, and was trained on fixed-length text with no attention mask.
        # CLIP pools the end token under a causal mask, so padding does not affect it.
        token_ids = self._tokenizer(
            list(texts),
            padding="max_length",
            truncation=True,
            max_length=self._model.config.max_position_embeddings,
            return_tensors="pt",
        )["input_ids"]
        with torch.inference_mode():
            return pool_output(self._model(input_ids=token_ids.to(self._model.device)))


class _TagExtractor(EmbeddingExtractor):
    progress_label = "Embedding tags"

    def load_model(self, device: str) -> BatchFunction:
        # Not through the model cache: SigLIP 2's text tower takes 1.1 GB, and is freed after this call.
        encoder = TagEncoder(self.files, device)
        return lambda texts: [vector.tobytes() for vector in encoder.encode(texts)]

    def has_text_tower(self) -> bool:
        with translate_load_errors(self.files):
            return (
                json.loads((self.files.path / "config.json").read_bytes()).get("model_type") in TOWER_CLASSES
            )


def tag_photos(
    embeddings: Mapping[str, np.ndarray],
    vocabulary: Iterable[str],
    config: PerceptionConfig,
    cache: Cache,
    *,
    device: str = "auto",
) -> dict[int, tuple[str, ...]]:
    """Tags photos with the first encoder in `embeddings` that has a text tower.

    Args:
        embeddings: `PerceptionResult.embeddings`.
        vocabulary: The candidate tags, most important first. They are lower-cased and deduplicated, and only
            the first `config.max_tag_vocabulary` are used.
        config: The limits and the threshold.
        cache: Stores each text's embedding, so that the text tower loads only for new texts.
        device: The device for the text tower.

    Returns:
        Each record's tags, best first, by record index. A record with no photo or no tag is absent.
    """
    encoded = encode_tags(embeddings, vocabulary, config, cache, device=device)
    if encoded is None:
        return {}
    return _select_tags(embeddings[encoded.encoder], encoded.directions, encoded.tags, config)


def encode_tags(
    encoders: Iterable[str],
    vocabulary: Iterable[str],
    config: PerceptionConfig,
    cache: Cache,
    *,
    device: str = "auto",
) -> EncodedTags | None:
    """Embeds tags with the first of `encoders` that has a text tower. The arguments are as for `tag_photos`.

    Returns:
        The tags, or `None` if there is no such encoder, there is no tag, or tags are switched off.
    """
    normalized = dict.fromkeys(" ".join(text.lower().split()) for text in vocabulary)
    tags = [tag for tag in normalized if tag][: config.max_tag_vocabulary]
    if not (tags and config.max_tags):
        return None
    for name in encoders:
        if (extractor := _TagExtractor(name, config.batch_size)).has_text_tower():
            prompts = [_PROMPT.format(tag) for tag in (_BASELINE_TAG, *tags)]
            tasks = {index: Task(("text", prompt), prompt) for index, prompt in enumerate(prompts)}
            baseline, *vectors = run_extractor(extractor, tasks, cache, device=device).values()
            return EncodedTags(name, tags, np.stack(vectors) - baseline)
    return None


def _select_tags(
    images: np.ndarray, directions: np.ndarray, tags: list[str], config: PerceptionConfig
) -> dict[int, tuple[str, ...]]:
    """A zero row of `images` exceeds no margin."""
    selected = {}
    for start in range(0, len(images), _BLOCK_ROWS):
        margins = images[start : start + _BLOCK_ROWS] @ directions.T
        for row in np.flatnonzero(margins.max(axis=1) > config.min_tag_margin).tolist():
            best = np.argsort(-margins[row], kind="stable")[: config.max_tags]
            selected[start + row] = tuple(tags[i] for i in best if margins[row, i] > config.min_tag_margin)
    return selected
