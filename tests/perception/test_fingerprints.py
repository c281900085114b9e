from itertools import product

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw

from grace.perception import fingerprints
from grace.perception.fingerprints import FINGERPRINT_SIZE, FingerprintIndex, compute_fingerprint


@pytest.fixture
def fingerprint_images(tmp_path):
    def fingerprint(images, image_format="PNG", **options):
        rows = []
        for image in images:
            image.save(tmp_path / "image", image_format, **options)
            rows.append(compute_fingerprint(tmp_path / "image"))
        return np.stack(rows)

    return fingerprint


def list_matches(queries, pool):
    return [rows.tolist() for rows in FingerprintIndex(pool).find_copies(queries)]


@pytest.mark.parametrize(
    ("factor", "image_format", "quality"), [(1, "JPEG", 30), (4, "JPEG", 30), (4, "PNG", 0), (2, "WEBP", 50)]
)
def test_resized_and_reencoded_copy_matches_only_its_original(
    fingerprint_images, factor, image_format, quality
):
    cat = skimage.data.chelsea()
    photos = [Image.fromarray(a) for a in (cat, cat[:, ::-1], cat[..., ::-1], skimage.data.astronaut())]
    copies = [photo.resize((photo.width // factor, photo.height // factor)) for photo in photos]
    queries = fingerprint_images(copies, image_format, quality=quality)
    assert list_matches(queries, fingerprint_images(photos)) == [[0], [1], [2], [3]]


def test_flat_colours_match_only_the_same_colour(fingerprint_images):
    colours = list(product((0, 1, 255), (0, 1), (0, 1)))
    small, large = (fingerprint_images(Image.new("RGB", (n, n), c) for c in colours) for n in (8, 64))
    assert list_matches(small, large) == [[index] for index in range(len(colours))]


def test_small_local_change_is_another_photo(fingerprint_images):
    photo = Image.fromarray(skimage.data.astronaut())
    edited = photo.copy()
    ImageDraw.Draw(edited).rectangle((290, 30, 320, 60), fill="black")
    assert list_matches(fingerprint_images([edited]), fingerprint_images([photo])) == [[]]


def test_zero_rows_match_nothing_and_blocks_keep_indices(monkeypatch):
    monkeypatch.setattr(fingerprints, "_BLOCK_PAIRS", 1)
    rows = np.random.default_rng(0).integers(1, 256, (3, FINGERPRINT_SIZE), np.uint8)
    rows[0] = 0
    assert list_matches(rows, rows[[2, 0, 1, 2]]) == [[], [2], [0, 3]]
    assert list_matches(rows, rows[:0]) == [[], [], []]
