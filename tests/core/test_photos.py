import struct

import numpy as np
import pytest
from PIL import Image

from grace.core import photos
from grace.core.errors import InputError
from grace.core.photos import open_photo


def make_transparent_palette_image():
    image = Image.new("P", (4, 4), 0)
    image.putpalette([10, 20, 30])
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("RGB", (4, 4), (200, 10, 30)), "a.webp", (200, 10, 30)),
        (Image.new("RGB", (64, 64), (200, 10, 30)), "a.heic", (200, 10, 30)),
        (Image.new("L", (4, 4), 90), "a.jpg", (90, 90, 90)),
        (Image.new("1", (4, 4), 1), "a.bmp", (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "a.jpg", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "a.png", (255, 255, 255)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "a.png", (255, 127, 127)),
        (Image.new("LA", (4, 4), (0, 0)), "a.png", (255, 255, 255)),
        (make_transparent_palette_image(), "a.png", (255, 255, 255)),
        (Image.new("I;16", (4, 4), 32_896), "a.png", (128, 128, 128)),
        (Image.new("I", (4, 4), 32_896), "a.tiff", (128, 128, 128)),
        (Image.new("F", (4, 4), 0.2), "a.tiff", (51, 51, 51)),
    ],
)
@pytest.mark.parametrize("side", [1024, 2])
def test_every_mode_converts_to_its_displayed_colour(tmp_path, image, name, colour, side):
    image.save(tmp_path / name)
    photo = open_photo(tmp_path / name, side)
    assert (photo.mode, photo.width) == ("RGB", min(side, image.width))
    assert np.abs(np.asarray(photo, int) - colour).max() <= 2


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tiff", "żółw 写真.HEIC"])
@pytest.mark.parametrize("side", [1024, 20])
def test_exif_rotation_is_applied_once(tmp_path, name, side):
    image = Image.new("RGB", (160, 80))
    image.paste("white", (0, 0, 80, 80))
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise: the left half goes to the top.
    image.save(tmp_path / name, exif=exif.tobytes())
    photo = open_photo(tmp_path / name, side)
    assert photo.size == (min(side, 80), 2 * min(side, 80))
    assert photo.getpixel((10, 5))[0] > 240 and photo.getpixel((10, photo.height - 5))[0] < 15


def encode_exif(*tags):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in [(0x0112, 3, 1, b"\6"), *tags])
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 1 + len(tags)) + entries + bytes(4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(
    ("exif", "sizes"),
    [
        (encode_exif((0x011A, 2, 3, b"72")), {(4, 8)}),  # The resolution as text.
        (
            encode_exif((0x0128, 3, 1, b"\2"))[:-10],
            {(4, 8), (8, 4)},
        ),  # Cut short: not every Pillow reads any.
        (b"Exif\0\0not a TIFF header", {(8, 4)}),
    ],
)
def test_malformed_exif_is_ignored(tmp_path, name, exif, sizes):
    Image.new("RGB", (8, 4)).save(tmp_path / name, exif=exif)
    assert open_photo(tmp_path / name).size in sizes


def test_bad_files_are_named_with_their_cause(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1500])
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    (tmp_path / "empty.png").touch()
    (tmp_path / "directory.jpg").mkdir()
    causes = {
        "cut.jpg": "truncated",
        "page.jpg": "not a photo",
        "empty.png": "not a photo",
        "directory.jpg": "directory",
        "gone.jpg": "No such file",
        "https://example.invalid/far.jpg": "web address",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name[-7:]}.*{cause}.*Check the path"):
            open_photo(tmp_path / name)


def test_pixel_limit_is_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_PIXELS", 99)
    Image.new("1", (10, 10)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="more than 99 pixels"):
        open_photo(tmp_path / "a.png")
