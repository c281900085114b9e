"""SmolVLM (Marafioti et al. 2025): one sentence about a photo, decoded greedily."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor, GenerationConfig, StoppingCriteriaList

from grace.compute.device import has_bfloat16
from grace.compute.hub import ModelFiles, translate_load_errors
from grace.compute.onednn import accelerate_linears
from grace.core.config.perception import PerceptionConfig
from grace.core.photos import open_photo
from grace.perception.captions import CaptionRequest, has_sentence, read_caption
from grace.perception.pretrained import load_pretrained, read_model_config

_UNTILED = {"do_image_splitting": False, "do_resize": False}  # One view of the photo, not 17.


class Captioner:
    """A SmolVLM or Idefics3 model. The constructor raises `ModelError` for any other."""

    def __init__(self, files: ModelFiles, config: PerceptionConfig, device: str) -> None:
        model_config = read_model_config(files, ["idefics3", "smolvlm"], "perception.captioner")
        self._model = model = load_pretrained(AutoModelForImageTextToText, files, model_config, device)
        if config.bfloat16 and has_bfloat16(model.device):
            model.model.vision_model.to(torch.bfloat16)
            model.model.connector.to(torch.bfloat16)
        accelerate_linears(model)
        with translate_load_errors(files):
            self._processor = AutoProcessor.from_pretrained(files.path, trust_remote_code=False)
            self._tokenizer = self._processor.tokenizer
            self._size = (model.config.vision_config.image_size,) * 2
            self._before, self._after = self._tokenize_template()
        self._decoding = GenerationConfig(
            do_sample=False,
            max_new_tokens=config.caption_tokens,
            eos_token_id=model.generation_config.eos_token_id,
            pad_token_id=self._tokenizer.pad_token_id,
        )

    @torch.inference_mode()
    def caption(self, requests: Sequence[CaptionRequest]) -> list[str]:
        """The vision tower encodes each distinct photo once, and alone; the decoder takes the whole batch."""
        image_features = {
            photo: self._encode_photo(photo) for photo in {request.photo for request in requests}
        }
        rows = [self._embed_prompt(request, image_features[request.photo]) for request in requests]
        ones = [row.new_ones(len(row), dtype=torch.long) for row in rows]
        pad = torch.nn.utils.rnn.pad_sequence
        replies = self._model.generate(
            inputs_embeds=pad(rows, batch_first=True, padding_side="left"),
            attention_mask=pad(ones, batch_first=True, padding_side="left"),
            generation_config=self._decoding,
            stopping_criteria=StoppingCriteriaList([self._find_ended_sentences]),
        )
        special = set(self._tokenizer.all_special_ids)
        return [
            read_caption(text, finished=last in special)
            for text, last in zip(self._decode_replies(replies), replies[:, -1].tolist(), strict=True)
        ]

    def _tokenize_template(self) -> tuple[list[int], list[int]]:
        """The chat template's tokens before and after the request, with the photo's placeholders."""
        content = [{"type": "image"}, {"type": "text", "text": "\0"}]
        chat = self._processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        before, after = chat.split("\0")
        inputs = self._processor(text=before, images=[Image.new("RGB", self._size)], **_UNTILED)
        return list(inputs["input_ids"][0]), self._tokenizer.encode(after, add_special_tokens=False)

    def _encode_photo(self, path: Path) -> Tensor:
        """[image tokens, d]"""
        photo = open_photo(path).resize(self._size, Image.Resampling.LANCZOS)
        pixels = self._processor.image_processor([photo], return_tensors="pt", **_UNTILED)["pixel_values"]
        return self._model.get_image_features(pixels.to(self._model.device)).pooler_output[0].float()

    def _embed_prompt(self, request: CaptionRequest, photo: Tensor) -> Tensor:
        """[tokens, d]. `<image>` in a question stays text."""
        text, opening = (
            self._tokenizer.encode(part, add_special_tokens=False, split_special_tokens=True)
            for part in (request.text, f" {request.opening}".rstrip())
        )
        ids = torch.tensor([*self._before, *text, *self._after, *opening], device=photo.device)
        embedded = self._model.get_input_embeddings()(ids)
        embedded[ids == self._model.config.image_token_id] = photo
        return embedded

    def _decode_replies(self, replies: Tensor) -> list[str]:
        return self._tokenizer.batch_decode(replies, skip_special_tokens=True)

    def _find_ended_sentences(self, replies: Tensor, scores: Any, **_: Any) -> Tensor:
        return replies.new_tensor(
            [has_sentence(text) for text in self._decode_replies(replies)], dtype=torch.bool
        )
