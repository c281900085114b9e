"""Finds the pool rows that must not inform a question's answer: those on its own photo."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from grace.core.records import Record, hash_description
from grace.debias.priors import tokenize_question
from grace.graphs.split import Split
from grace.perception.fingerprints import FingerprintIndex
from grace.text.answers import fold_answer

type _Identity = tuple[object, ...]

_MAX_COPY_FILES = 3  # More files with one fingerprint are distinct photos from a fixed camera.


def _list_identities(record: Record, photo: str | None) -> list[_Identity]:
    optional = [("image", record.image_id), ("photo", photo), ("path", record.image)]
    # Ids may be row numbers, and photos without captions have one description, so the photo must agree too.
    itself = ("question", record.id, record.question, hash_description(record), photo)
    return [itself, *(identity for identity in optional if identity[1] is not None)]


class LeakageFilter:
    """Matches records by `image_id`, file hash, path and perceptual fingerprint.

    A record that was given no `image_id` has the hash of its description there, so each side's id is also
    compared with the other side's description hash. Photos from a fixed camera share a fingerprint, so a
    query's fingerprint matches are ignored if they span over `_MAX_COPY_FILES` files, or files that disagree.
    """

    def __init__(self, pool: Split) -> None:
        self._pool = pool
        self._rows: dict[_Identity, list[int]] = defaultdict(list)
        for row, (record, photo) in enumerate(zip(pool.records, pool.photos, strict=True)):
            for identity in (*_list_identities(record, photo), ("described", hash_description(record))):
                self._rows[identity].append(row)
        rows_by_file: dict[str, list[int]] = defaultdict(list)
        for row in np.flatnonzero(pool.has_photo).tolist():
            rows_by_file[pool.photos[row] or str(pool.records[row].image)].append(row)
        self._file_rows = list(rows_by_file.values())
        self._index = FingerprintIndex(pool.fingerprints[[rows[0] for rows in self._file_rows]])

    def find_own_rows(self, questions: Split) -> list[np.ndarray]:
        """Returns, for each question, the sorted pool rows on its photo or on a copy of it."""
        copies = map(self._list_copy_rows, self._index.find_copies(questions.fingerprints))
        own_rows = []
        for record, photo, copy_rows in zip(questions.records, questions.photos, copies, strict=True):
            crossed = [("described", record.image_id), ("image", hash_description(record))]
            identities = (*_list_identities(record, photo), *crossed)
            rows = {row for identity in identities for row in self._rows.get(identity, ())}
            own_rows.append(np.array(sorted(rows.union(copy_rows)), np.int64))
        return own_rows

    def filter_repeats(self, record: Record, own_rows: np.ndarray) -> list[int]:
        """Returns those of `own_rows` that ask the record's question, and so give its answer away."""
        words = tokenize_question(record.question)
        return [row for row in own_rows if tokenize_question(self._pool.records[row].question) == words]

    def find_repeated_rows(self, questions: Split) -> set[int]:
        """Returns the pool rows that have the photo and the question of one of `questions`."""
        pairs = zip(questions.records, self.find_own_rows(questions), strict=True)
        return {row for record, own_rows in pairs for row in self.filter_repeats(record, own_rows)}

    def _list_copy_rows(self, file_indices: np.ndarray) -> list[int]:
        """Returns the rows of the files that match one fingerprint, unless they are from a fixed camera."""
        if len(file_indices) > _MAX_COPY_FILES:
            return []
        file_rows = [self._file_rows[index] for index in file_indices]
        answers = map(self._collect_answers, file_rows if len(file_rows) > 1 else ())
        for first, second in combinations(answers, 2):
            if any(first[question].isdisjoint(second[question]) for question in first.keys() & second.keys()):
                return []
        return [row for rows in file_rows for row in rows]

    def _collect_answers(self, rows: list[int]) -> dict[tuple[str, ...], set[str]]:
        """Returns the folded references of `rows`, by the question's tokens."""
        answers: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for record in (self._pool.records[row] for row in rows):
            answers[tuple(tokenize_question(record.question))].update(map(fold_answer, record.answers or ()))
        return answers
