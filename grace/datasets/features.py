"""Converts bottom-up region features from their published formats to one `.npy` file per photo."""

import base64
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from grace.core.errors import InputError
from grace.core.files import translate_read_errors, write_bytes
from grace.core.progress import track_progress
from grace.datasets.archives import ALWAYS_ALLOWED_BYTES, Entry, open_entries
from grace.datasets.benchmarks import Collection
from grace.datasets.image_ids import extract_image_id, parse_image_id
from grace.datasets.rows import iter_json_pairs, iter_tsv_rows, parse_rows

GQA_INDEX = "gqa_objects_info.json"

_TSV = re.compile(r"\.tsv(\.\d+)?$")  # The official adaptive features come as .tsv.0, .tsv.1...
_ARRAY = re.compile(r"\.np[yz]$")
FEATURE_FILES = re.compile(f"{_TSV.pattern}|{_ARRAY.pattern}|^{re.escape(GQA_INDEX)}$")

_NPZ_KEYS = ("x", "feat", "features")
_TSV_COLUMNS = (6, 10)  # Anderson et al.'s and LXMERT's. Both end with num_boxes, boxes and features.

_FeatureArrays = Iterator[tuple[str, np.ndarray]]


def _validate_array(array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or not array.size or array.dtype.kind != "f":
        raise ValueError(f"expected floats of shape [regions, width], not {array.dtype} {list(array.shape)}")
    if not np.isfinite(array).all():
        raise ValueError("some values are NaN or infinite")
    return array


def _decode_floats(cell: bytes) -> np.ndarray:
    return np.frombuffer(base64.b64decode(cell, validate=True), "<f4")


def _read_tsv(entry: Entry, pending_ids: set[str], collection: Collection) -> _FeatureArrays:
    def parse_row(cells: list[bytes]) -> tuple[str, np.ndarray] | None:
        if len(cells) not in _TSV_COLUMNS:
            raise ValueError(f"expected 6 or 10 cells with tabs between them, not {len(cells)}")
        image_id = parse_image_id(cells[0].decode(), collection)
        if image_id not in pending_ids:
            return None
        region_count = int(cells[-3])
        if _decode_floats(cells[-2]).size != 4 * region_count:
            raise ValueError(f"the boxes are not those of {region_count} regions")
        return image_id, _validate_array(_decode_floats(cells[-1]).reshape(region_count, -1))

    return filter(None, parse_rows(entry, iter_tsv_rows(entry), parse_row, "bottom-up features"))


def _read_npz(archive: Any) -> np.ndarray:
    if sum(member.file_size for member in archive.zip.infolist()) > ALWAYS_ALLOWED_BYTES:
        raise ValueError(f"it unpacks to more than {ALWAYS_ALLOWED_BYTES:,} bytes")
    key = next((key for key in _NPZ_KEYS if key in archive), None)
    if key is None:
        raise ValueError(f"it has no array called {' or '.join(_NPZ_KEYS)}")
    array = archive[key]
    boxes = archive["bbox"].shape if "bbox" in archive else ()
    transposed = len(boxes) == 2 and array.shape[1:] == boxes[:1] != array.shape[:1]  # As MCAN stores them.
    return array.T if transposed else array


def _read_array_files(entries: dict[Entry, str]) -> _FeatureArrays:
    for entry, stream in track_progress(
        open_entries(entries), label="Features", unit=" photos", total=len(entries)
    ):
        try:
            loaded = np.load(io.BytesIO(stream.read(ALWAYS_ALLOWED_BYTES)), allow_pickle=False)
            array = _validate_array(loaded if isinstance(loaded, np.ndarray) else _read_npz(loaded))
        except (
            ValueError,
            EOFError,
            MemoryError,
            SyntaxError,
            TokenError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = "it is no plain NumPy array" if "pickle" in str(error) else error
            raise InputError(
                f"Cannot read {entry} as region features: {cause}. Save a [regions, width] array of floats."
            ) from error
        yield entries[entry], array


def _read_hdf5(index: Entry, pending_ids: set[str]) -> _FeatureArrays:
    if index.member:
        raise InputError(f"HDF5 files cannot be read inside an archive. Unpack {index.path} first.")
    try:
        import h5py
    except ImportError as error:
        raise InputError("GQA's features are HDF5 files. Run `pip install h5py` to read them.") from error

    def parse_row(pair: tuple[str, dict[str, int]]) -> tuple[str, np.ndarray] | None:
        image_id, location = pair
        if image_id not in pending_ids:
            return None
        path = index.path.with_name(f"gqa_objects_{int(location['file'])}.h5")
        with translate_read_errors(path), h5py.File(path, "r") as file:
            return image_id, _validate_array(file["features"][location["idx"], : location["objectsNum"]])

    return filter(None, parse_rows(index, iter_json_pairs(index), parse_row, "GQA's object features"))


def _store_array(image_id: str, array: np.ndarray, output_directory: Path) -> Path:
    """Write to a content-addressed name, so that a file which other records use is never replaced."""
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array))
    path = output_directory / f"{image_id}-{hashlib.sha256(buffer.getbuffer()).hexdigest()[:12]}.npy"
    if not path.exists():
        write_bytes(path, buffer.getvalue())
    return path


def find_features(
    entries: Sequence[Entry], image_ids: set[str], collection: Collection, output_directory: Path
) -> dict[str, Path]:
    """Locate or extract a feature file for each photo.

    Args:
        entries: TSV, `.npy` or `.npz` files, or GQA's HDF5 index.
        image_ids: The photos.
        collection: The photo collection of the image ids.
        output_directory: Where features are written. Plain `.npy` files are used in place.

    Returns:
        The `.npy` file of each photo that `entries` cover, by image id.

    Raises:
        InputError: A file is malformed, or two files are for the same photo.
    """
    paths: dict[str, Path] = {}
    pending_ids = set(image_ids)

    def store_arrays(arrays: _FeatureArrays) -> None:
        for image_id, array in arrays:
            paths[image_id] = _store_array(image_id, array, output_directory)
            pending_ids.discard(image_id)

    entry_by_id: dict[str, Entry] = {}
    for entry in entries:
        if entry.name.endswith((".h5", ".hdf5")):
            raise InputError(f"{entry} cannot be read by itself. Give the directory that holds {GQA_INDEX}.")
        image_id = extract_image_id(entry.name, collection) if _ARRAY.search(entry.name) else None
        first = entry_by_id.setdefault(str(image_id), entry) if image_id in pending_ids else entry
        if first != entry and not (entry.member and entry.name == first.name):  # An archived copy is allowed.
            raise InputError(f"{first} and {entry} are for the same photo. Give one set of features.")
    plain_files = {key: e.path for key, e in entry_by_id.items() if e.is_plain and e.name.endswith(".npy")}
    paths |= plain_files
    pending_ids -= set(plain_files)
    store_arrays(_read_array_files({entry: key for key, entry in entry_by_id.items() if key in pending_ids}))
    for entry in entries:
        if pending_ids and not _ARRAY.search(entry.name):
            store_arrays(
                _read_hdf5(entry, pending_ids)
                if entry.name == GQA_INDEX
                else _read_tsv(entry, pending_ids, collection)
            )
    return paths
