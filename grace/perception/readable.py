"""Finds the photos that cannot be read, before any model loads."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from grace.core.cache import Cache
from grace.core.photos import decode_photo
from grace.core.progress import track_progress
from grace.core.records import Record

_BATCH_SIZE = 256  # Photos between two writes to the cache.


def needs_photo(record: Record) -> bool:
    """Returns whether the photo must be readable: the record has one, and lacks a caption or objects."""
    return record.image is not None and (record.objects is None or record.caption is None)


def find_unreadable_photos(
    photos: Iterable[Path], hashes: Mapping[Path, str], cache: Cache
) -> dict[Path, str]:
    """Decodes each photo that the cache does not list as readable.

    Args:
        photos: The paths to check.
        hashes: Their content hashes, where known.
        cache: Stores the hashes of readable photos.

    Returns:
        The cause of the failure for each unreadable photo.
    """
    distinct = list(dict.fromkeys(photos))
    if not distinct:
        return {}
    table = cache.get_table("photo-checks")
    readable = table.get_many(hashes[photo] for photo in distinct if photo in hashes)
    unchecked = [photo for photo in distinct if hashes.get(photo) not in readable]
    causes: dict[Path, str] = {}
    with track_progress(label="Checking photos", unit="photo", total=len(unchecked)) as progress:
        for start in range(0, len(unchecked), _BATCH_SIZE):
            batch = unchecked[start : start + _BATCH_SIZE]
            for photo in batch:
                try:
                    decode_photo(photo)
                except ValueError as error:
                    causes[photo] = str(error)
                progress.update()
            table.put_many({hashes[p]: b"" for p in batch if p in hashes and p not in causes})
    return causes
