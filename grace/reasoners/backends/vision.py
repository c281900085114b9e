"""The `vision` backend: any image-text-to-text model. It receives the test photo; examples stay text."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor

from grace.compute.hub import translate_load_errors
from grace.core.cache import Cache, CacheTable
from grace.core.files import hash_file, hash_values
from grace.core.photos import open_photo
from grace.core.prompt import Prompt
from grace.reasoners.backends.pretrained import PretrainedReasoner, enable_left_padding, render_chat
from grace.reasoners.control_tokens import escape_control_tokens
from grace.reasoners.image_features import (
    ImageFeatures,
    accepts_image_features,
    collate_image_features,
    compute_image_features,
    deserialize_image_features,
    serialize_image_features,
)
from grace.reasoners.kv_reuse.llama import find_incompatibility

CACHE_KIND = "vlm-features"

# For a model without a chat template: the image placeholder on a line of its own, then the text.
_PLAIN_TEMPLATE = (
    "{% for part in messages[0].content %}"
    "{{ part.text if part.type == 'text' else (image_token or '<image>') + '\n' }}"
    "{% endfor %}"
)
# These pass image features to the decoder as plain input embeddings, and resize an untiled photo to a square.
_SMOLVLM_TYPES = ("idefics3", "smolvlm")
_BOUNDARY_TOKENS = 2  # Text can tokenize differently next to the expanded image placeholder.
_PREPROCESSING_VERSION = 1  # Increment it when `open_photo` or the format of the features changes.


class VisionReasoner(PretrainedReasoner):
    """A vision-language model. Each photo passes through its vision tower once, and the result is cached."""

    auto_class = AutoModelForImageTextToText
    kind = "an image-text-to-text model"
    sees_photos = True

    @cached_property
    def processor(self) -> Any:
        """The model's processor, with a chat template."""
        with translate_load_errors(self.files):
            processor = AutoProcessor.from_pretrained(self.files.path, trust_remote_code=False)
            if hasattr(processor.image_processor, "do_image_splitting"):
                processor.image_processor.do_image_splitting = self.config.split_photos
        if not (self.chat and processor.chat_template):
            processor.chat_template = _PLAIN_TEMPLATE
        enable_left_padding(processor.tokenizer)
        return processor

    @property
    def tokenizer(self) -> Any:
        return self.processor.tokenizer

    @cached_property
    def uses_llama(self) -> bool:
        return (
            self.device.type == "cpu"
            and self.architecture.model_type in _SMOLVLM_TYPES
            and not getattr(self.architecture, "quantization_config", None)
            and find_incompatibility(self.architecture.get_text_config()) is None
        )

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"split_photos": self.config.split_photos}

    def render(self, prompt: Prompt) -> str:
        image = [{"type": "image"}] if prompt.image else []
        text = {"type": "text", "text": escape_control_tokens(prompt.text, self.control_tokens)}
        return render_chat(self.processor, [*image, text])

    def count_tokens(self, prompt: Prompt) -> int:
        count = len(self._tokenize_text(prompt))
        return (
            count + len(self._get_image_tokens(prompt.image)) - 1 + _BOUNDARY_TOKENS
            if prompt.image
            else count
        )

    def preprocess_batch(self, prompts: Sequence[Prompt]) -> Any:
        """Returns the processor's output for `prompts`: left-padded tokens, and pixels."""
        return self._run_processor(prompts, [open_photo(prompt.image) for prompt in prompts if prompt.image])

    def encode_batch(self, prompts: Sequence[Prompt]) -> dict[str, Any]:
        inputs = dict(self.preprocess_batch(prompts))
        paths = [prompt.image for prompt in prompts if prompt.image]
        if paths and "pixel_values" in inputs and accepts_image_features(self.model):
            del inputs["pixel_values"]
            features = collate_image_features([self._get_image_features(path) for path in paths])
            inputs["mm_encoder_outputs"] = {"image": features}
        return inputs

    def embed_prompt(self, prompt: Prompt) -> Tensor:
        tokens = self._tokenize_text(prompt)
        if not prompt.image:
            return self.llama.embed_tokens(tokens)
        image_token_id = self.architecture.image_token_id
        index = tokens.index(image_token_id)
        tokens[index : index + 1] = self._get_image_tokens(prompt.image)
        embeddings = self.llama.embed_tokens(tokens)
        (features,) = self._get_image_features(prompt.image)["pooler_output"]
        embeddings[torch.tensor(tokens) == image_token_id] = features
        return embeddings

    def compute_cache_key(self, entry: str, photo_hash: str) -> str:
        """Returns the key in the `vlm-features` cache of a photo's `entry`: `features` or `tokens`."""
        settings = self.files.revision, str(self.dtype), self.config.split_photos, _PREPROCESSING_VERSION
        return hash_values(entry, *settings, photo_hash)

    @cached_property
    def _cache_table(self) -> CacheTable:
        return Cache().get_table(CACHE_KIND)

    def _get_or_compute(self, entry: str, path: Path, compute: Callable[[], bytes]) -> bytes:
        key = self.compute_cache_key(entry, hash_file(path))
        if (value := self._cache_table.get_many([key]).get(key)) is None:
            self._cache_table.put_many({key: (value := compute())})
        return value

    def _get_image_features(self, path: Path) -> ImageFeatures:
        def compute() -> bytes:
            inputs = self.preprocess_batch([Prompt("", image=path)])
            return serialize_image_features(compute_image_features(self.model, inputs))

        return deserialize_image_features(self._get_or_compute("features", path, compute), self.device)

    def _get_image_tokens(self, path: Path) -> list[int]:
        """The tokens that replace the image placeholder. The photo is decoded at most once for them."""
        if self.architecture.model_type in _SMOLVLM_TYPES and not self.config.split_photos:
            return self._untiled_image_tokens
        return json.loads(
            self._get_or_compute("tokens", path, lambda: json.dumps(self._expand(open_photo(path))).encode())
        )

    @cached_property
    def _untiled_image_tokens(self) -> list[int]:
        return self._expand(Image.new("RGB", (64, 64)))

    def _expand(self, photo: Image.Image) -> list[int]:
        """Returns the tokens that the processor puts in place of the image placeholder for `photo`."""
        prompt = Prompt("", image=Path("placeholder"))
        tokens, expanded = self._tokenize_text(prompt), self._run_processor([prompt], [photo]).input_ids[0]
        image_token_id = getattr(self.processor, "image_token_id", None)
        start = tokens.index(image_token_id) if image_token_id in tokens else 0
        return expanded[start : start + len(expanded) - len(tokens) + 1].tolist()

    def _tokenize_text(self, prompt: Prompt) -> list[int]:
        """Tokenizes the rendered prompt without expanding the image placeholder."""
        text = self.render(prompt)
        return self.tokenizer(text, verbose=False, **self._get_tokenizer_options(text)).input_ids

    def _get_tokenizer_options(self, text: str) -> dict[str, bool]:
        bos_token = self.tokenizer.bos_token  # A template that writes it must not get a second one.
        return {"add_special_tokens": False} if bos_token and text.startswith(bos_token) else {}

    def _run_processor(self, prompts: Sequence[Prompt], photos: Sequence[Image.Image]) -> Any:
        """`photos` has one member for each prompt that has an `image`."""
        texts, remaining = [self.render(prompt) for prompt in prompts], iter(photos)
        images = [[next(remaining)] if prompt.image else [] for prompt in prompts] if photos else None
        options = self._get_tokenizer_options(texts[0])
        inputs = self.processor(text=texts, images=images, padding=True, return_tensors="pt", **options)
        return inputs.to(self.device, self.dtype)
