"""Decodes photos to upright RGB, and stores in-memory photos as files."""

import hashlib
import io
import struct
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from grace.core.errors import InputError, StorageError
from grace.core.files import write_atomically, write_bytes

register_heif_opener()

MAX_PIXELS = 120_000_000
MAX_JPEG_PIXELS = 210_000_000  # Phones reach 200 million, and a large JPEG is decoded at reduced size.
if Image.MAX_IMAGE_PIXELS:  # Pillow raises at twice this value.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_JPEG_PIXELS // 2)
DEFAULT_MIN_SIDE = 1_024
# Only formats with an in-process decoder: EPS, for example, would start Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000")
_PNG_MODES = ("L", "LA", "RGB", "RGBA", "I;16")
PHOTO_REMEDY = "Check the path, or save the photo again as a JPEG or PNG."


def open_photo(path: Path, min_side: int = DEFAULT_MIN_SIDE) -> Image.Image:
    """Decode a photo to upright 8-bit RGB, compositing transparency over white.

    Args:
        path: The image file.
        min_side: A large photo is downscaled by the largest integer factor that leaves its shorter side at
            least this many pixels.

    Returns:
        The decoded image.

    Raises:
        InputError: The file is missing, damaged, too large or in an unsupported format.
    """
    try:
        return decode_photo(path, min_side)
    except ValueError as error:
        raise InputError(f"{error} {PHOTO_REMEDY}") from error


def decode_photo(path: Path, min_side: int = DEFAULT_MIN_SIDE) -> Image.Image:
    """Decode a photo as `open_photo` does, for callers that collect errors.

    Args:
        path: The image file.
        min_side: As in `open_photo`.

    Returns:
        The decoded image.

    Raises:
        ValueError: The file cannot be decoded. The message has the cause but no remedy.
    """
    if {"http:", "https:"}.intersection(path.parts):
        raise ValueError(f"{path.name} is given as a web address; download it, and give the file's path.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # Warnings about size or damaged metadata.
            with Image.open(path, formats=FORMATS) as image:
                max_pixels = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_PIXELS
                if image.width * image.height > max_pixels:
                    raise Image.DecompressionBombError
                image.draft(
                    None, (min_side, min_side)
                )  # A JPEG then decodes at down to an eighth of its size.
                _apply_exif_orientation(image)
                return _convert_to_rgb(image, max(min(image.size) // min_side, 1))
    except Image.DecompressionBombError as error:
        raise ValueError(
            f"{path} has more than {MAX_PIXELS:,} pixels ({MAX_JPEG_PIXELS:,} for a JPEG); scale it down."
        ) from error
    except UnidentifiedImageError as error:
        raise ValueError(f"{path} is not a photo in a known format ({', '.join(FORMATS)}).") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        cause = str(getattr(error, "strerror", None) or error).strip() or type(error).__name__
        raise ValueError(f"Cannot read {path}: {cause}.") from error


def store_photo(photo: Image.Image | bytes | bytearray | memoryview, directory: Path) -> Path:
    """Write an in-memory photo to a file named by its content hash, unless that file exists.

    Encoded bytes are written unchanged, so that they have the hash of the file that they came from;
    `open_photo` applies their EXIF orientation. A PIL image is written as an upright PNG without metadata.

    Args:
        photo: A PIL image, which is not modified, or the bytes of an image file.
        directory: Where to write.

    Returns:
        The absolute path of the file.

    Raises:
        ValueError: `photo` is not a readable image.
        StorageError: The file cannot be written.
    """
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            if isinstance(photo, Image.Image):
                return _store_pixels(photo.copy(), directory.absolute())
            suffix = str(Image.open(io.BytesIO(photo), formats=FORMATS).format).lower()
    except StorageError:
        raise
    except UnidentifiedImageError as error:
        raise ValueError(f"image: the bytes are not in a known format ({', '.join(FORMATS)})") from error
    except Exception as error:  # Pillow raises many error types on a truncated or closed image.
        raise ValueError(
            f"image: cannot be decoded ({error or type(error).__name__}); load it again"
        ) from error
    path = directory.absolute() / f"{hashlib.sha256(photo).hexdigest()}.{suffix}"
    if not path.exists():
        write_bytes(path, bytes(photo))
    return path


def _store_pixels(image: Image.Image, directory: Path) -> Path:
    _apply_exif_orientation(image)
    if image.mode not in _PNG_MODES or "transparency" in image.info:
        image = _convert_to_rgb(image, 1)
    image.info = {}
    checksum = hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes())
    path = directory / f"{checksum.hexdigest()}.png"
    if not path.exists():
        with write_atomically(path) as temporary_path:
            image.save(temporary_path, "PNG", compress_level=1)
    return path


def _apply_exif_orientation(image: Image.Image) -> None:
    """Rotate `image` in place. Malformed EXIF data, which editors often write, is ignored."""
    image.load()
    with suppress(SyntaxError, ValueError, struct.error):
        image.getexif()
        for key in ("exif", "Raw profile type exif"):  # Pillow would re-encode these, and fail on a bad tag.
            image.info.pop(key, None)
        ImageOps.exif_transpose(image, in_place=True)


def _convert_to_rgb(image: Image.Image, factor: int) -> Image.Image:
    """Convert to RGB, downscaling by `factor` as early as the mode allows: each step makes a copy."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 0..255, not scale them.
        white_level = 1.0 if image.mode == "F" else 65_535.0
        resized = image.resize((image.width // factor, image.height // factor), Image.Resampling.NEAREST)
        levels = np.nan_to_num(np.asarray(resized, np.float32), posinf=0).clip(0)
        grey = (levels * (255 / max(white_level, float(levels.max())))).round().astype(np.uint8)
        return Image.fromarray(grey).convert("RGB")
    if not image.has_transparency_data:
        return (image.convert("RGB") if image.mode in ("1", "P") else image).reduce(factor).convert("RGB")
    rgba = (image if image.mode == "RGBA" else image.convert("RGBA")).reduce(factor)
    return Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
