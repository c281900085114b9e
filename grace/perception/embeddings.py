"""Image embeddings: the pooled output of a pretrained image encoder, as a unit vector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from grace.compute.hub import ModelFiles, locate_model
from grace.core.photos import open_photo
from grace.perception.extraction import BatchFunction
from grace.perception.pretrained import load_on_worker, load_pretrained, load_quietly, read_model_config
from grace.text.embeddings import l2_normalize

# For each `model_type` with a text tower: the transformers classes that load each tower alone.
TOWER_CLASSES = {
    "clip": {"vision": "CLIPVisionModelWithProjection", "text": "CLIPTextModelWithProjection"},
    "siglip": {"vision": "SiglipVisionModel", "text": "SiglipTextModel"},
    "siglip2": {"vision": "Siglip2VisionModel", "text": "Siglip2TextModel"},
}


def load_tower(files: ModelFiles, tower: str, device: str) -> Any:
    """Loads the `vision` or `text` tower of a model in `TOWER_CLASSES`, or the whole of any other model."""
    import transformers

    from grace.compute.onednn import accelerate_linears

    config, class_name = read_model_config(files), "AutoModel"
    if config.model_type in TOWER_CLASSES:
        class_name, tower_config = TOWER_CLASSES[config.model_type][tower], getattr(config, f"{tower}_config")
        if config.model_type == "clip":  # The towers' own configs hold the default, whatever the weights are.
            tower_config.projection_dim = config.projection_dim
        config = tower_config
    model = load_pretrained(getattr(transformers, class_name), files, config, device)
    accelerate_linears(model)
    return model


def pool_output(output: Any) -> np.ndarray:
    """Returns [batch, d] unit vectors: the projected output, else the pooled one, else the first token's."""
    name = next((name for name in ("image_embeds", "text_embeds", "pooler_output") if name in output), None)
    pooled = output[name] if name else output.last_hidden_state[:, 0]
    return l2_normalize(pooled.flatten(1).float().cpu().numpy())


class ImageEncoder:
    """A pretrained vision tower with its own image processor.

    Raises:
        ModelError: `files` is not an image encoder.
    """

    def __init__(self, files: ModelFiles, device: str) -> None:
        from transformers import AutoImageProcessor

        self._files = files
        with load_quietly(files):
            self._processor = AutoImageProcessor.from_pretrained(files.path, trust_remote_code=False)
        self._model = load_tower(files, "vision", device)

    def encode(self, photos: Sequence[Path]) -> np.ndarray:
        """Returns [len(photos), d] float32 unit vectors."""
        import torch

        inputs = self._processor(images=[open_photo(path) for path in photos], return_tensors="pt")
        forward = getattr(self._model, "get_image_features", self._model)  # Dual encoders that load whole.
        with torch.inference_mode():
            return pool_output(forward(**inputs.to(self._model.device)))


class EmbeddingExtractor:
    """The `Extractor` of the image encoder called `name`, a Hub name or a directory."""

    cache_kind = "image-embeddings"
    progress_label = "Embedding photos"

    def __init__(self, name: str, batch_size: int) -> None:
        self.files, self.batch_size = locate_model(name), batch_size
        self.settings = self.files.revision

    def load_model(self, device: str) -> BatchFunction[Path]:
        """Loads the vision tower."""
        encoder = load_on_worker(ImageEncoder, self.files, device)
        return lambda photos: [vector.tobytes() for vector in encoder.encode(photos)]

    def deserialize(self, data: bytes) -> np.ndarray:
        """Returns a [d] float32 unit vector."""
        return np.frombuffer(data, np.float32)
