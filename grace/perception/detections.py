"""The objects detected in a photo, their cache format, and their extractor."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from grace.compute.hub import ModelFiles
from grace.core.config.perception import PerceptionConfig
from grace.core.records import SceneObject
from grace.perception.extraction import BatchFunction
from grace.perception.pretrained import load_on_worker

_LOOKAHEAD_BATCHES = 4  # The detector groups photos of equal size within this many batches.


@dataclass(frozen=True, eq=False)
class Detections:
    """`regions` is [len(objects), d] float16: a row for each object."""

    objects: tuple[SceneObject, ...]
    regions: np.ndarray

    def to_bytes(self) -> bytes:
        """Returns a line of JSON for the objects, followed by the raw region features."""
        header = {"objects": [(item.label, item.box) for item in self.objects], "shape": self.regions.shape}
        return json.dumps(header).encode() + b"\n" + self.regions.astype(np.float16).tobytes()


class DetectionExtractor:
    """The `Extractor` of the object detector in `files`."""

    cache_kind = "objects"
    progress_label = "Detecting objects"

    def __init__(self, files: ModelFiles, config: PerceptionConfig) -> None:
        self._files, self._config = files, config
        self.batch_size = _LOOKAHEAD_BATCHES * config.batch_size
        self.settings = (files.revision, config.short_side, config.min_score, config.max_objects)

    def load_model(self, device: str) -> BatchFunction[Path]:
        """Loads the detector."""
        from grace.perception.detector import Detector

        detector = load_on_worker(Detector, self._files, self._config, device)
        return lambda photos: [detections.to_bytes() for detections in detector.detect(photos)]

    def deserialize(self, data: bytes) -> Detections:
        """Parses the result of `Detections.to_bytes`."""
        header_line, _, features = data.partition(b"\n")
        header = json.loads(header_line)
        objects = tuple(SceneObject(label, box) for label, box in header["objects"])
        return Detections(objects, np.frombuffer(features, np.float16).reshape(header["shape"]))
