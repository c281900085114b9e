"""The cache and the bookkeeping, with models that read a photo's colour."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from grace.compute.hub import ModelFiles
from grace.core.cache import Cache
from grace.core.config.perception import PerceptionConfig
from grace.core.errors import InputError
from grace.core.photos import open_photo
from grace.core.records import Record, SceneObject
from grace.perception.detections import Detections
from grace.perception.fingerprints import FingerprintIndex
from grace.perception.perceive import perceive_records


def read_red_level(path):
    return open_photo(path).getpixel((0, 0))[0]


@pytest.fixture
def calls(monkeypatch):
    log = []

    class Model:
        def __init__(self, files, config, device):
            log.append("load")

        def detect(self, photos):
            log.extend(f"detect {read_red_level(p)}" for p in photos)
            objects = [
                (SceneObject(f"thing {read_red_level(p)}", (0, 0.25, 0.5, 1)),) if read_red_level(p) else ()
                for p in photos
            ]
            return [
                Detections(o, np.full((len(o), 3), read_red_level(p)))
                for o, p in zip(objects, photos, strict=True)
            ]

        def caption(self, requests):
            if "stop" in log and sum(entry.startswith("caption") for entry in log):
                raise KeyboardInterrupt
            log.extend(f"caption {read_red_level(r.photo)}" for r in requests)
            return [f"{read_red_level(r.photo)}: {r.text}" for r in requests]

    monkeypatch.setattr("grace.perception.detector.Detector", Model)
    monkeypatch.setattr("grace.perception.captioner.Captioner", Model)
    monkeypatch.setattr("grace.perception.perceive.locate_model", lambda n: ModelFiles(n, Path(), f"{n}@1"))
    return log


@pytest.fixture
def record(tmp_path):
    def make(colour, name=None, question="What is it?", **fields):
        path = tmp_path / f"{name or colour}.png"
        Image.new("RGB", (8, 8), (colour, 0, 0)).save(path)
        return Record(id="1", question=question, image=path, **fields)

    return make


def perceive(records, **config):
    return perceive_records(records, PerceptionConfig(**config), Cache(), device="cpu", photo_hashes={})


def test_only_missing_fields_are_computed(calls, record):
    records = [
        record(1),
        record(2, caption="Mine."),
        record(3, objects=()),
        record(4, features=Path("4.npy")),
        Record(id="5", question="Why?", caption="No photo."),
        Record(id="6", question="Why?", image=Path("gone.jpg"), caption="Both.", objects=("cat",)),
        record(0),
    ]
    seen = perceive(records)
    assert seen.records[0].objects == (SceneObject("thing 1", (0, 0.25, 0.5, 1)),)
    assert [r.caption[:2] for r in seen.records] == ["1:", "Mi", "3:", "4:", "No", "Bo", "0:"]
    assert seen.records[2].objects == seen.records[6].objects == ()
    assert seen.records[4:6] == records[4:6]
    assert {index: r.tolist() for index, r in seen.regions.items()} == {0: [[1] * 3], 1: [[2] * 3], 6: []}
    assert seen.regions[6].shape == (0, 3) and seen.regions[0].dtype == np.float16
    assert [index for index, r in enumerate(seen.records) if not r.features_aligned] == [3]
    assert "caption 2" not in calls and "detect 3" not in calls


def test_described_records_without_encoders_load_no_model(calls, record):
    assert perceive([record(1, caption="Mine.", objects=())], image_encoders=[]).models == {}
    assert not calls


def test_cache_key_is_the_photos_content(calls, record):
    first = perceive([record(1), record(1, "copy", "Another question?")])
    assert calls == ["load", "detect 1", "load", "caption 1"]
    calls.clear()
    again = perceive([record(1, "moved")], batch_size=3)
    assert not calls
    assert (again.records[0].caption, again.models) == (first.records[0].caption, first.models)
    assert perceive([record(9, "moved")]).records[0].objects[0].label == "thing 9"


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"detector": "other"}, "detect"),
        ({"short_side": 800}, "detect"),
        ({"min_score": 0.5}, "detect"),
        ({"max_objects": 5}, "detect"),
        ({"captioner": "other"}, "caption"),
        ({"caption_tokens": 9}, "caption"),
        ({"bfloat16": False}, "caption"),
        ({"question_aware": True}, "caption"),
    ],
)
def test_changed_setting_invalidates_only_its_own_model(calls, record, change, redone):
    perceive([record(1)])
    calls.clear()
    perceive([record(1)], **change)
    assert calls == ["load", f"{redone} 1"]


def test_question_aware_captions_follow_the_question(calls, record):
    records = [record(1, question=q) for q in ("Who {{ 7 }}?", "Where?", "Where?")]
    captions = [r.caption for r in perceive(records, question_aware=True).records]
    assert "Who {{ 7 }}?" in captions[0] and "Where?" in captions[1] and captions[1] == captions[2]
    assert (calls.count("detect 1"), calls.count("caption 1")) == (1, 2)


def test_an_interrupted_run_resumes(calls, record):
    records = [record(colour) for colour in (1, 2, 3)]
    calls.append("stop")
    with pytest.raises(KeyboardInterrupt):
        perceive(records, batch_size=2)
    calls.clear()
    assert [r.caption[0] for r in perceive(records).records] == ["1", "2", "3"]
    assert len(calls) == 2


def test_a_damaged_cache_is_rebuilt(calls, record):
    first = perceive([record(1)])
    for kind in ("objects", "captions"):
        Cache().get_table(kind).path.write_bytes(b"junk" * 500)
    assert perceive([record(1)]).records == first.records


def test_all_bad_photos_are_reported_before_a_model_loads(calls, record):
    records = [record(1), record(2, "gone"), record(3, "broken"), record(4, "also-broken")]
    records[1].image.unlink()
    for bad in records[2:]:
        bad.image.write_text("not a photo")
    with pytest.raises(InputError) as error:
        perceive(records)
    assert all(f"/{name}.png" in str(error.value) for name in ("gone", "broken", "also-broken"))
    assert not calls


def test_embeddings_and_fingerprints_need_no_detector_or_captioner(calls, record):
    records = [
        record(255),
        Record(id="2", question="Why?", caption="No photo."),
        record(0),
        record(255, "copy"),
    ]
    result = perceive_records(records, PerceptionConfig(image_encoders=["a", "b"]), Cache(), describe=False)
    assert (result.records, result.regions, calls) == (records, {}, [])
    assert result.models == {"a": "fake-a", "b": "fake-b"}
    for matrix in result.embeddings.values():
        assert matrix.dtype == np.float32
        np.testing.assert_allclose(matrix @ matrix[0], [1, 0, 0, 1], atol=0.01)
        np.testing.assert_allclose(np.linalg.norm(matrix, axis=1), [1, 0, 1, 1], atol=1e-6)
    copies = FingerprintIndex(result.fingerprints).find_copies(result.fingerprints)
    assert [rows.tolist() for rows in copies] == [[0, 3], [], [2], [0, 3]]


def test_no_encoder_is_located_without_a_readable_photo(monkeypatch, caplog):
    monkeypatch.setattr("grace.perception.embeddings.locate_model", None)
    result = perceive([Record(id="1", question="Why?", image=Path("gone.jpg"), caption="Given.", objects=())])
    assert (result.embeddings, result.models, result.fingerprints.any()) == ({}, {}, False)
    assert "gone.jpg" in caplog.text
