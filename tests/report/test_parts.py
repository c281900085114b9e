"""The pieces that turn a run into the page's data."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from grace.core.records import Record
from grace.report.charts import Chart, merge_charts
from grace.report.curves import MAX_POINTS, downsample_losses
from grace.report.graphs import select_strongest_edges
from grace.report.photos import ThumbnailStore, encode_thumbnail
from grace.report.privacy import redact_setting, strip_directory
from grace.report.setup import build_setup_tables
from grace.report.view import Overview, PerceivedRecord
from tests.report.runs import SECRET, save_photo


@pytest.mark.parametrize(
    "directory",
    ["/home/u/", "C:\\Users\\u\\", "d:/u/", "\\\\host\\share\\u\\", "~/u/", "~u/", "../u/", "file:///u/"],
)
def test_the_directory_is_stripped_from_a_path(directory):
    assert strip_directory(f"{directory}model") == "model"
    assert redact_setting("any.key", [f"{directory}model", 3]) == ["model", 3]


def test_model_names_are_kept_and_server_urls_redacted():
    assert [strip_directory(name) for name in ("org/model", "7", ".5", "a:b")] == [
        "org/model",
        "7",
        ".5",
        "a:b",
    ]
    assert redact_setting("reasoner.base_url", "http://inside/v1") == "(not shown)"
    assert redact_setting("reasoner.base_url", None) is None


def test_relative_files_lose_their_directories_and_no_knowledge_goes_uncounted():
    results = dict.fromkeys(["test_questions", "answered", "n", "benchmark", "metric", "reference_field"])
    built = {"knowledge": {"a.txt": 1, "private/a.txt": 2, "/home/u/a.txt": 4}}
    run = Overview("run", results, None, {}, {"groups": "private/mine.yaml"}, {}, {}, built)
    rows = [row for table in build_setup_tables([run]) for row in table["rows"]]
    assert rows == [["Knowledge items from a.txt", "7"], ["groups", "mine.yaml"]]


def test_each_node_keeps_its_two_strongest_edges_in_either_direction():
    matrix = np.array([[1, 0.9, 0.1, 0], [0, 1, 0.5, 0.4], [0.8, 0, 1, 0.3], [0.2, 0, 0, 1]], np.float16)
    assert select_strongest_edges(matrix) == [(0, 1, 90), (0, 2, 80), (1, 2, 50), (1, 3, 40), (2, 3, 30)]
    assert select_strongest_edges(np.ones((1, 1))) == []


def test_a_long_curve_is_averaged_up_to_its_last_step():
    assert downsample_losses([3.0, float("nan"), 1.0]) == [(1, 3.0), (3, 1.0)] and downsample_losses([]) == []
    points = downsample_losses(list(range(1, 2 * MAX_POINTS)))
    assert len(points) == MAX_POINTS and points[:2] == [(1, 1.0), (3, 2.5)]
    assert points[-1] == (2 * MAX_POINTS - 1, 2 * MAX_POINTS - 1.5)


def test_two_runs_charts_share_their_rows():
    one, two, three = ({"value": value} for value in (1, 2, 3))
    first = [Chart("A", "", {("h", "x"): one, ("i", "x"): two}), Chart("Empty", "", {})]
    (chart,) = merge_charts([first, [Chart("A", "", {("h", "y"): three, ("h", "x"): two})]])
    rows = [(row["heading"], row["label"], row["figures"]) for row in chart["rows"]]
    assert rows == [("h", "x", [one, two]), ("h", "y", [None, three]), ("i", "x", [two, None])]


def test_a_thumbnail_is_upright_and_has_no_metadata(tmp_path):
    save_photo(tmp_path / "a.jpg", 0)
    assert SECRET.encode() in (tmp_path / "a.jpg").read_bytes()
    content = base64.b64decode(encode_thumbnail(tmp_path / "a.jpg", 30).partition(",")[2])
    image = Image.open(io.BytesIO(content))
    assert image.size == (20, 30) and not image.getexif() and SECRET.encode() not in content


def test_a_photo_that_the_run_did_not_see_is_left_out(tmp_path):
    save_photo(tmp_path / "a.jpg", 0)
    other = PerceivedRecord(Record(id="1", question="Why?", image=tmp_path / "a.jpg"), 0, "another hash")
    thumbnails = ThumbnailStore([other], [])
    assert (thumbnails.images, thumbnails.get_index(other), thumbnails.missing_count) == ([], None, 1)
