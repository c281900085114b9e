import numpy as np
import pytest
import skimage.data
from PIL import Image

from grace.core.cache import Cache
from grace.core.config.perception import PerceptionConfig
from grace.core.records import Record
from grace.perception import detections
from grace.perception.perceive import perceive_records
from tests.clusters import two_workers  # noqa: F401

CONFIG = PerceptionConfig(
    short_side=160, batch_size=1, min_score=0.3, image_encoders=["facebook/dinov2-small"]
)


@pytest.fixture
def records(tmp_path):
    photos = {"cat": skimage.data.chelsea(), "person": skimage.data.astronaut()}
    for name, array in photos.items():
        Image.fromarray(array).save(tmp_path / f"{name}.png")
    return [
        Record(id=name, question="?", image=tmp_path / f"{name}.png", caption="Given.") for name in photos
    ]


@pytest.mark.models
def test_detections_on_two_ray_workers_match_one_process(records, tmp_path, monkeypatch, two_workers):  # noqa: F811
    monkeypatch.setattr(detections, "_LOOKAHEAD_BATCHES", 1)
    alone, shared = (
        perceive_records(records, CONFIG, Cache(tmp_path / str(n)), device="cpu", workers=n) for n in (0, 2)
    )
    np.testing.assert_allclose(
        *(result.embeddings["facebook/dinov2-small"] for result in (alone, shared)), atol=1e-4
    )
    assert all(record.objects for record in alone.records)
    for index, (ours, theirs) in enumerate(zip(alone.records, shared.records, strict=True)):
        assert [item.label for item in theirs.objects] == [item.label for item in ours.objects]
        np.testing.assert_allclose(shared.regions[index], alone.regions[index], atol=0.01)
