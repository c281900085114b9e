"""DETR (Carion et al. 2020): labelled boxes, with the decoder's state for each as its region feature."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from grace.compute.hub import ModelFiles, translate_load_errors
from grace.compute.onednn import accelerate_linears
from grace.core.config.perception import PerceptionConfig
from grace.core.photos import DEFAULT_MIN_SIDE, open_photo
from grace.core.records import SceneObject
from grace.perception.detections import Detections
from grace.perception.pretrained import load_pretrained, read_model_config

_LONGEST_RATIO = 1333 / 800  # DETR's own cap on the long side, for panoramas.
_STRIDE = 32  # The backbone's: a thinner photo would give no feature.


def compute_scaled_size(width: int, height: int, short_side: int) -> tuple[int, int]:
    """Returns the width and height at which the detector reads a photo."""
    scale = short_side * min(1 / min(width, height), _LONGEST_RATIO / max(width, height))
    return max(round(width * scale), _STRIDE), max(round(height * scale), _STRIDE)


class Detector:
    """A DETR model. The constructor raises `ModelError` for any other."""

    def __init__(self, files: ModelFiles, config: PerceptionConfig, device: str) -> None:
        self._config = config
        model_config = read_model_config(files, ["detr"], "perception.detector")
        self._model = load_pretrained(AutoModelForObjectDetection, files, model_config, device)
        accelerate_linears(self._model)
        with translate_load_errors(files):
            self._processor = AutoImageProcessor.from_pretrained(files.path, trust_remote_code=False)

    def detect(self, photos: Sequence[Path]) -> list[Detections]:
        """Only photos of one size share a batch, because padding changes what DETR finds."""
        images = [self._load_scaled(path) for path in photos]
        by_size = defaultdict(list)
        for index, image in enumerate(images):
            by_size[image.size].append(index)
        detections: dict[int, Detections] = {}
        for indices in by_size.values():
            for start in range(0, len(indices), self._config.batch_size):
                batch = indices[start : start + self._config.batch_size]
                detections.update(zip(batch, self._detect_batch([images[p] for p in batch]), strict=True))
        return [detections[index] for index in range(len(photos))]

    def _load_scaled(self, path: Path) -> Image.Image:
        photo = open_photo(path, max(DEFAULT_MIN_SIDE, self._config.short_side))
        return photo.resize(
            compute_scaled_size(*photo.size, self._config.short_side), Image.Resampling.BILINEAR
        )

    def _detect_batch(self, images: list[Image.Image]) -> Iterator[Detections]:
        pixels = self._processor(images=images, do_resize=False, return_tensors="pt")["pixel_values"]
        with torch.inference_mode():
            output = self._model(pixels.to(self._model.device, memory_format=torch.channels_last))
        return map(
            self._parse_queries, output.logits.cpu(), output.pred_boxes.cpu(), output.last_hidden_state.cpu()
        )

    def _parse_queries(self, logits: Tensor, boxes: Tensor, states: Tensor) -> Detections:
        """One photo's queries: [q, classes + 1], [q, 4] as centre and size, and [q, d]."""
        scores, classes = logits.softmax(-1)[:, :-1].max(-1)  # The last class is "no object".
        labels = [self._model.config.id2label[number] for number in classes.tolist()]
        ranked = scores.argsort(descending=True, stable=True).tolist()
        selected = [q for q in ranked if scores[q] >= self._config.min_score and labels[q] != "N/A"]
        selected = selected[: self._config.max_objects]
        centres, halves = boxes[:, :2], boxes[:, 2:] / 2
        corners = torch.cat([centres - halves, centres + halves], -1).clamp(0, 1).double().round(decimals=3)
        objects = tuple(SceneObject(labels[q], tuple(corners[q].tolist())) for q in selected)
        return Detections(objects, states[selected].half().numpy())
