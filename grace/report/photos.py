"""Thumbnails for the page: one for each photo, and smaller the more there are."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from grace.core.errors import InputError
from grace.core.files import hash_file
from grace.core.photos import open_photo
from grace.core.progress import track_progress
from grace.report.view import PerceivedRecord

MAX_SIDE, MIN_SIDE, EXAMPLE_SIDE = 640, 160, 96
MAX_EXAMPLE_PHOTOS = 2_000
_TOTAL_AREA_SIDE = 11_000  # All of the questions' photos together have the pixels of one photo this long.


def encode_thumbnail(path: Path, side: int) -> str:
    """Encode the upright photo as a `data:` URL. Only its pixels are copied, and no metadata."""
    photo = open_photo(path, side)
    photo.thumbnail((side, side))
    out = io.BytesIO()
    Image.frombytes("RGB", photo.size, photo.tobytes()).save(out, "WEBP", quality=65, method=2)
    return f"data:image/webp;base64,{base64.b64encode(out.getvalue()).decode()}"


class ThumbnailStore:
    """`images` holds the thumbnails. A photo that is missing, or has changed since the run, has none."""

    def __init__(self, questions: Iterable[PerceivedRecord], examples: Iterable[PerceivedRecord]) -> None:
        self.images: list[str] = []
        self._indices: dict[object, int] = {}
        large, small = _deduplicate_photos(questions), _deduplicate_photos(examples)
        side = int(min(MAX_SIDE, max(MIN_SIDE, _TOTAL_AREA_SIDE / max(1, len(large)) ** 0.5)))
        self.has_examples = len(small) <= MAX_EXAMPLE_PHOTOS
        requests = (
            {key: (perceived, EXAMPLE_SIDE) for key, perceived in small.items()} if self.has_examples else {}
        )
        requests |= {key: (perceived, side) for key, perceived in large.items()}
        for key, (perceived, size) in track_progress(
            requests.items(), label="Making thumbnails", unit="photo"
        ):
            assert perceived.record.image
            try:
                if perceived.photo_hash in (None, hash_file(perceived.record.image)):
                    self.images.append(encode_thumbnail(perceived.record.image, size))
                    self._indices[key] = len(self.images) - 1
            except InputError:
                continue
        self.missing_count = len(requests) - len(self.images)

    def get_index(self, perceived: PerceivedRecord) -> int | None:
        """Return the index of a record's thumbnail in `images`, if it has one."""
        return self._indices.get(_get_photo_key(perceived))


def _get_photo_key(perceived: PerceivedRecord) -> object:
    return perceived.photo_hash or perceived.record.image


def _deduplicate_photos(records: Iterable[PerceivedRecord]) -> dict[object, PerceivedRecord]:
    return {_get_photo_key(perceived): perceived for perceived in records if perceived.record.image}
