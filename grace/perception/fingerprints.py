"""Perceptual fingerprints, which identify a resized or re-encoded copy of a photo without a model.

A fingerprint is a uint8 vector: a 16 x 16 greyscale thumbnail, a 4 x 4 RGB thumbnail, and a final 1 that
distinguishes a black photo from the zero row of a record with no photo.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from grace.core.photos import open_photo
from grace.perception.extraction import BatchFunction

_GREY_SIDE, _COLOUR_SIDE = 16, 4
_GREY_SIZE = _GREY_SIDE**2
FINGERPRINT_SIZE = _GREY_SIZE + 3 * _COLOUR_SIDE**2 + 1
_DECODE_SIDE = 256

# A copy's RMS error is at most this fraction of the thumbnail's standard deviation. A fixed limit would
# merge distinct photos of low contrast.
_MAX_RELATIVE_ERROR = 0.2
# No value of a copy differs by more levels than this, so a small local change makes another photo.
_MAX_GREY_ERROR, _MAX_COLOUR_ERROR = 18, 12
_BLOCK_PAIRS = 2**24  # Query-pool distances in memory at once.


def compute_fingerprint(path: Path) -> np.ndarray:
    """Returns the [FINGERPRINT_SIZE] uint8 fingerprint of the photo at `path`."""
    photo = open_photo(path, _DECODE_SIDE).resize((2 * _GREY_SIDE,) * 2, Image.Resampling.BILINEAR)
    grey, colour = photo.convert("L").reduce(2), photo.reduce(2 * _GREY_SIDE // _COLOUR_SIDE)
    return np.frombuffer(grey.tobytes() + colour.tobytes() + b"\1", np.uint8)


class FingerprintExtractor:
    """The `Extractor` of fingerprints."""

    cache_kind = "fingerprints"
    progress_label = "Fingerprinting photos"
    batch_size = 256
    settings = (_GREY_SIDE, _COLOUR_SIDE, _DECODE_SIDE)

    def load_model(self, device: str) -> BatchFunction[Path]:
        """Returns the batch function; there is no model."""
        return lambda photos: [compute_fingerprint(path).tobytes() for path in photos]

    def deserialize(self, data: bytes) -> np.ndarray:
        """Returns the fingerprint."""
        return np.frombuffer(data, np.uint8)


class FingerprintIndex:
    """Finds the fingerprints that show the same photo as a query, up to resizing and compression.

    Args:
        fingerprints: [P, FINGERPRINT_SIZE] uint8.
    """

    def __init__(self, fingerprints: np.ndarray) -> None:
        self._fingerprints = fingerprints
        self._rows = np.flatnonzero(fingerprints[:, -1:])
        # Centred on 128, every sum in a distance is an integer under 2**24, and so is exact in float32.
        self._grey = fingerprints[self._rows, :_GREY_SIZE] - np.float32(128)
        self._norms = np.einsum("pd,pd->p", self._grey, self._grey)

    def find_copies(self, query_fingerprints: np.ndarray) -> list[np.ndarray]:
        """Matches each query. The tolerance scales with contrast, so a flat colour matches only itself.

        Args:
            query_fingerprints: [Q, FINGERPRINT_SIZE] uint8, or [Q, 0] if no query has a photo.

        Returns:
            For each query, the matching row indices in ascending order. A zero row matches nothing.
        """
        matches = [np.empty(0, np.int64)] * len(query_fingerprints)
        query_rows = np.flatnonzero(query_fingerprints[:, -1:])
        if not (len(query_rows) and len(self._rows)):
            return matches
        block_size = max(_BLOCK_PAIRS // len(self._rows), 1)
        for rows in np.split(query_rows, range(block_size, len(query_rows), block_size)):
            queries = query_fingerprints[rows, :_GREY_SIZE] - np.float32(128)
            query_norms = np.square(queries).sum(axis=1, keepdims=True)
            squared_errors = query_norms + self._norms - 2 * queries @ self._grey.T
            for row, errors, contrast in zip(rows, squared_errors, queries.std(axis=1), strict=True):
                near = self._rows[errors <= _GREY_SIZE * (_MAX_RELATIVE_ERROR * contrast) ** 2]
                differences = np.abs(self._fingerprints[near].astype(np.int16) - query_fingerprints[row])
                grey_matches = differences[:, :_GREY_SIZE].max(axis=1) <= min(_MAX_GREY_ERROR, contrast)
                colour_matches = differences[:, _GREY_SIZE:].max(axis=1) <= min(_MAX_COLOUR_ERROR, contrast)
                matches[row] = near[grey_matches & colour_matches]
        return matches
