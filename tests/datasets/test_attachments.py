import base64
import codecs
import gzip
import io
import json

import numpy as np
import pytest

from grace.core.errors import ConfigError, InputError
from grace.core.records import SceneObject
from grace.datasets.attachments import Attachments
from tests.datasets.official import build_tar, build_zip, encode_json, write_files

REGIONS = np.arange(15, dtype=np.float32).reshape(3, 5)


def load_attachment(tmp_path, option, files, image_ids=("7", "8"), collection="coco", file_names=None):
    directory = write_files(tmp_path / "mine", files)
    paths = [directory / name for name in file_names] if file_names else directory
    fields = Attachments(collection, **{option: paths}).load_fields(set(image_ids), tmp_path / "features")
    return fields[{"captions": "caption", "features": "features"}.get(option, "objects")]


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def encode_npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def encode_tsv_row(name, array, extra_cells=()):
    encoded = [base64.b64encode(a.tobytes()).decode() for a in (np.zeros((len(array), 4), np.float32), array)]
    return "\t".join([name, "640", "480", *extra_cells, str(len(array)), *encoded]).encode() + b"\r\n"


CAPTIONS = [{"image_id": 7, "caption": " A man\n rides. "}, {"image_id": 7, "caption": "A second one."}]
COCO = encode_json({"images": [{"id": 7, "coco_url": "x"}], "annotations": CAPTIONS})
PICA = b'7\t[{"caption": "A man rides.", "conf": 0.7}]\n9\t[{"caption": "Another photo.", "conf": 0.7}]\n'


@pytest.mark.parametrize(
    "files",
    [
        {"captions_val2014.json": COCO},
        {"caption_results.json": encode_json([{"image_id": 7, "caption": ""}, *CAPTIONS])},
        {
            "captions.json": encode_json(
                [{"image_id": "COCO_val2014_000000000007.jpg", "caption": "A man rides."}]
            )
        },
        {"annotations.zip": build_zip({"a/captions_val2014.json": COCO, "a/instances_val2014.json": b"{}"})},
        {"VinVL_base_val2014.tsv": PICA, "val.score.json.tsv": b'7\t[{"class": "man"}]'},
        {"spreadsheet.tsv": b'7\t"[{""caption"": ""A man rides."", ""conf"": 0.7}]"\r\n'},
        {"data_frame_captions.json": encode_json([{"image_id": 7.0, "caption": "A man rides."}])},
        {"saved.tsv": codecs.BOM_UTF8 + PICA.replace(b"\n", b"\t\r\n\r\n")},
    ],
)
def test_each_caption_format_is_read(tmp_path, files):
    assert load_attachment(tmp_path, "captions", files) == {"7": "A man rides."}


def test_first_caption_file_takes_precedence(tmp_path):
    files = {"z.tsv": PICA, "a.json": encode_json([{"image_id": i, "caption": "Later."} for i in (7, 8)])}
    assert load_attachment(tmp_path, "captions", files, file_names=list(files)) == {
        "7": "A man rides.",
        "8": "Later.",
    }


def test_tags_become_objects(tmp_path):
    files = {"val.score.json.tsv": b'8\t[{"class": "cow", "conf": 0.5}, {"class": "farm", "conf": 0.6}]'}
    assert load_attachment(tmp_path, "tags", files) == {"8": (SceneObject("cow"), SceneObject("farm"))}


def test_scene_graph_boxes_are_clipped(tmp_path):
    objects = {
        "1": {"name": "dog", "x": 50, "y": 25, "w": 100, "h": 50, "attributes": ["brown"], "relations": []},
        "2": {"name": "sky", "x": -10, "y": 50, "w": 300, "h": 80, "attributes": []},
        "3": {"name": "kite", "x": 210, "y": 0, "w": 10, "h": 10, "attributes": []},
    }
    graphs = {key: {"width": 200, "height": 100, "objects": o} for key, o in (("7", objects), ("8", {}))}
    files = {"sceneGraphs.zip": build_zip({"train_sceneGraphs.json": encode_json(graphs)})}
    assert load_attachment(tmp_path, "scene_graphs", files, collection="gqa") == {
        "7": (
            SceneObject("dog", (0.25, 0.25, 0.75, 0.75), ("brown",)),
            SceneObject("sky", (0, 0.5, 1, 1)),
            SceneObject("kite"),
        )
    }


def test_ids_of_one_collection_are_not_matched_to_the_other(tmp_path):
    with pytest.raises(ConfigError, match="not of COCO's photos"):
        Attachments("coco", scene_graphs=tmp_path)
    with pytest.raises(InputError, match="COCO's photos, whose ids name other photos in GQA"):
        load_attachment(tmp_path, "captions", {"captions_val2014.json": COCO}, collection="gqa")
    assert load_attachment(
        tmp_path / "own", "captions", {"captions.json": encode_json(CAPTIONS)}, collection="gqa"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"genome_36.tsv": encode_tsv_row("9", REGIONS + 1) + encode_tsv_row("7", REGIONS)},
        {"trainval.zip": build_zip({"trainval/karpathy_train.tsv.0": encode_tsv_row("7", REGIONS)})},
        {"val2014_obj36.tsv": encode_tsv_row("COCO_val2014_000000000007", REGIONS, extra_cells="AAAA")},
        {
            "COCO_val2014_000000000007.npy": encode_npy(REGIONS),
            "COCO_val2014_000000000007_info.npy": b"a pickle",
        },
        {"7.npz": encode_npz(feat=REGIONS)},
        {"7.npz": encode_npz(x=REGIONS, bbox=np.zeros(12))},
        {"7.npz": encode_npz(x=REGIONS, bbox=np.zeros((3, 4)))},
        {
            "val.tar.gz": build_tar(
                {"COCO_val2014_000000000007.jpg.npz": encode_npz(x=REGIONS.T, bbox=np.zeros((3, 4)))}
            )
        },
        {"7.npy": encode_npy(REGIONS), "same.zip": build_zip({"7.npy": encode_npy(REGIONS)})},
    ],
)
def test_each_feature_format_is_read(tmp_path, files):
    found = load_attachment(tmp_path, "features", files)
    assert list(found) == ["7"]
    np.testing.assert_array_equal(np.load(found["7"]), REGIONS)


def test_gqa_hdf5_padding_is_removed(tmp_path):
    h5py = pytest.importorskip("h5py")
    padded = np.zeros((2, 10, 5), np.float32)
    padded[1, :3] = REGIONS
    index = {"gqa_objects_info.json": encode_json({"n7": {"file": 4, "idx": 1, "objectsNum": 3, "width": 9}})}
    with pytest.raises(InputError, match=r"Cannot read .*gqa_objects_4\.h5"):
        load_attachment(tmp_path, "features", index, ["n7"], "gqa")
    with h5py.File(tmp_path / "mine" / "gqa_objects_4.h5", "w") as file:
        file["features"] = padded
    np.testing.assert_array_equal(
        np.load(load_attachment(tmp_path, "features", index, ["n7"], "gqa")["n7"]), REGIONS
    )


def test_new_features_do_not_overwrite_old_files(tmp_path):
    old = load_attachment(tmp_path, "features", {"a.tsv": encode_tsv_row("7", REGIONS)})["7"]
    new = load_attachment(tmp_path, "features", {"a.tsv": encode_tsv_row("7", REGIONS + 1)})["7"]
    assert (np.load(old)[0, 0], np.load(new)[0, 0]) == (0, 1)


@pytest.mark.parametrize(
    ("option", "files", "message"),
    [
        ("captions", {"notes.txt": b""}, r"holds no \*caption\*\.json or \.tsv file"),
        ("captions", {"a.tsv": PICA + b"8\ta bare caption"}, "row 3: .*a tab and a JSON list"),
        ("captions", {"a.tsv": PICA.replace(b"man", b"m\xe4n")}, "row 1: .*not UTF-8"),
        ("captions", {"a.tsv": PICA.replace(b"7\t", b"5\t")}, "Nothing in .* such as 7"),
        ("captions", {"captions.json": encode_json({"7": "A man."})}, "holds no captions in COCO's format"),
        (
            "captions",
            {"captions.json": encode_json([{"image_id": 7, "caption": "a" * 10_001}])},
            "at most 10000",
        ),
        ("captions", {"a.tsv": PICA.replace(b"7\t", b"7.001\t")}, "'7.001' is not a COCO image id"),
        ("tags", {"a.tsv": PICA}, "row 1: .*'class' is missing"),
        (
            "features",
            {"a.tsv": encode_tsv_row("7", REGIONS)[:-11]},
            "row 1: cannot be read as bottom-up features",
        ),
        ("features", {"a.tsv": encode_tsv_row("7", REGIONS * np.nan)}, "NaN or infinite"),
        ("features", {"a.tsv": b"7\t1\t2"}, "6 or 10 cells"),
        ("features", {"7.npz": encode_npz(other=REGIONS)}, "no array called x or feat or features"),
        ("features", {"7.npz": encode_npz(x=np.array([{}]))}, "no plain NumPy array"),
        ("features", {"7.npz": encode_npz(x=REGIONS[0])}, r"not float32 \[5\]"),
        ("features", {"7.npz": encode_npz(x=REGIONS)[:-30]}, "as region features"),
        (
            "features",
            {"att/7.npz": encode_npz(x=REGIONS), "box/7.npy": encode_npy(REGIONS)},
            "for the same photo",
        ),
    ],
)
def test_malformed_file_is_reported(tmp_path, option, files, message):
    with pytest.raises(InputError, match=message):
        load_attachment(tmp_path, option, files)


def test_real_scene_graphs_and_features(tmp_path, data):
    path = data / "formats" / "gqa-scene-graphs-100.json.gz"
    graphs = json.loads(gzip.decompress(path.read_bytes()))
    found = Attachments("gqa", scene_graphs=path).load_fields(set(graphs), tmp_path)["objects"]
    assert len(found) == 97
    assert sum(map(len, found.values())) == sum(len(graph["objects"]) for graph in graphs.values())
    features = Attachments("coco", features=data / "formats").load_fields({"1"}, tmp_path)["features"]
    assert np.load(features["1"]).shape == (34, 2048)
