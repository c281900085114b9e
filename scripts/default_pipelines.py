"""Perception's peer: transformers' own pipelines over GRACE's models, with their default settings."""

from pathlib import Path

from PIL import Image
from transformers import pipeline

from grace.compute.hub import locate_model
from grace.core.config.perception import PerceptionConfig
from grace.core.records import SceneObject
from grace.text.templates import Template


class DefaultPipelines:
    """The captioner gets GRACE's request, and as many tokens for its reply."""

    def __init__(self, config: PerceptionConfig) -> None:
        self.detector = pipeline("object-detection", str(locate_model(config.detector).path))
        self.captioner = pipeline("image-text-to-text", str(locate_model(config.captioner).path))
        self._request = Template(config.caption_template).render_block("request", question=None).strip()
        self._tokens = config.caption_tokens

    def detect_objects(self, photo: Path) -> tuple[SceneObject, ...]:
        with Image.open(photo) as image:
            sides = image.size * 2

        def normalize_box(box: dict[str, int]) -> tuple[float, float, float, float]:
            x0, y0, x1, y1 = (
                min(max(value / side, 0), 1) for value, side in zip(box.values(), sides, strict=True)
            )
            return round(x0, 3), round(y0, 3), round(x1, 3), round(y1, 3)

        detections = sorted(self.detector(str(photo)), key=lambda item: -item["score"])
        return tuple(SceneObject(item["label"], normalize_box(item["box"])) for item in detections)

    def generate_caption(self, photo: Path) -> str:
        content = [{"type": "image", "url": str(photo)}, {"type": "text", "text": self._request}]
        (reply,) = self.captioner(
            text=[{"role": "user", "content": content}], max_new_tokens=self._tokens, return_full_text=False
        )
        return reply["generated_text"].strip()
