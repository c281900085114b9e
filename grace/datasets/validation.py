"""Loads the user's records and reports every validation error before any model runs."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from grace.core.cache import Cache
from grace.core.errors import InputError
from grace.core.progress import track_progress
from grace.core.records import Record, Role, format_problems, get_photo_hash, has_answer, hash_description
from grace.core.sources import SourceFiles
from grace.datasets.holdout import select_holdout
from grace.datasets.tables.memory import RecordSource
from grace.datasets.tables.reading import read_sheet
from grace.datasets.tables.sheet import BadRow, Sheet
from grace.perception.features import check_features
from grace.perception.readable import find_unreadable_photos, needs_photo

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ValidatedSplit:
    """One split after validation.

    Attributes:
        records: The valid records. They keep their labels unless the role was `test`.
        skipped: The rows that were left out.
        ignores_choices: True if the source's `choices` column does not list allowed answers.
    """

    records: list[Record]
    skipped: list[BadRow]
    ignores_choices: bool = False


def load_records(
    source: RecordSource,
    role: Role,
    cache: Cache,
    sources: SourceFiles,
    *,
    skip_bad: bool,
    image_directory: Path,
    first_id: int = 1,
    read_choices: bool = True,
    requires_photo: Callable[[Record], bool] = needs_photo,
) -> ValidatedSplit:
    """Load and validate one split.

    Args:
        source: A table's path, a list of dicts or `Record`s, or a pandas DataFrame. It is not modified.
            In memory, `image` is a path, the bytes of an image file or a PIL image.
        role: `pool` requires an answer in each row, `test` drops the labels, and `any` keeps them.
        cache: Remembers which photos are readable.
        sources: Receives the hash of each photo and feature file.
        skip_bad: Leave out bad rows instead of raising, provided that a valid row remains.
        image_directory: Where in-memory images are written.
        first_id: The id of the first row if it has none. Later rows count up from it.
        read_choices: False ignores a `choices` column. For questions, pass `not pool.ignores_choices`.
        requires_photo: Selects the records whose photo must be readable.

    Returns:
        The records, with absolute paths, and the skipped rows.

    Raises:
        InputError: `source` is unreadable or has bad rows. The message lists each with its row number.
    """
    sheet = read_sheet(
        source, role, image_directory=image_directory, first_id=first_id, read_choices=read_choices
    )
    return _validate_sheets([sheet], [], cache, sources, skip_bad, requires_photo)[0]


def validate_splits(
    train: RecordSource,
    test: RecordSource | None,
    cache: Cache,
    sources: SourceFiles,
    *,
    skip_bad: bool,
    seed: int,
    image_directory: Path | None = None,
    requires_photo: Callable[[Record], bool] = needs_photo,
) -> tuple[ValidatedSplit, ValidatedSplit]:
    """Load and validate the pool and the questions together, as `load_records` does for one split.

    Args:
        train: The pool.
        test: The questions. With `None`, they are the rows of `train` that have no answer or, if every
            row has one, a held-out fraction of its photos.
        cache: Remembers which photos are readable.
        sources: Receives the hash of each photo and feature file.
        skip_bad: Leave out bad rows instead of raising.
        seed: Seeds the choice of held-out photos.
        image_directory: Where in-memory images are written. With `None` they are bad rows.
        requires_photo: Selects the records whose photo must be readable.

    Returns:
        The pool and the questions, both with their labels.

    Raises:
        InputError: A source is unreadable or has bad rows. One message lists the errors of both.
    """
    read = partial(read_sheet, image_directory=image_directory)
    sheets: list[Sheet] = []
    file_errors = []
    try:
        sheets.append(read(train, "any" if test is None else "pool", is_pool=True))
    except InputError as error:
        file_errors.append(str(error))
    try:
        if test is not None:
            sheets.append(read(test, "any", read_choices=not (sheets and sheets[0].ignores_choices)))
    except InputError as error:
        file_errors.append(str(error))
    pool, *rest = _validate_sheets(sheets, file_errors, cache, sources, skip_bad, requires_photo)
    return (pool, rest[0]) if rest else _split_records(sheets[0].path, pool, sources.hashes, seed)


def _validate_sheets(
    sheets: Sequence[Sheet],
    file_errors: list[str],
    cache: Cache,
    sources: SourceFiles,
    skip_bad: bool,
    requires_photo: Callable[[Record], bool],
) -> list[ValidatedSplit]:
    _check_files(sheets, cache, sources, requires_photo)
    bad_row_count = sum(len(sheet.bad_rows) for sheet in sheets)
    can_skip = not file_errors and all(sheet.records for sheet in sheets)
    if file_errors or (bad_row_count and not (skip_bad and can_skip)):
        lines = [*file_errors, *(line for sheet in sheets for line in format_problems(sheet.bad_rows))]
        if bad_row_count:
            rows = "this row" if bad_row_count == 1 else f"these {bad_row_count:,} rows"
            lines.append(f"Correct or remove {rows}{', or add --skip-bad' if can_skip else ''}.")
        raise InputError("\n".join(lines))
    if bad_row_count:
        log.warning(
            "Skipping %s bad row(s). The run's skipped.jsonl gives each one's cause.", f"{bad_row_count:,}"
        )
    return [
        ValidatedSplit(list(sheet.records.values()), sheet.bad_rows, sheet.ignores_choices)
        for sheet in sheets
    ]


def _check_files(
    sheets: Sequence[Sheet], cache: Cache, sources: SourceFiles, requires_photo: Callable[[Record], bool]
) -> None:
    """Hash the photos and feature files, and reject the rows that require an unreadable one."""
    records = [record for sheet in sheets for record in sheet.records.values()]
    files = dict.fromkeys(path for r in records for path in (r.image, r.features) if path)
    for path in track_progress(files, label="Hashing files", unit="file"):
        if os.path.isfile(path):  # noqa: PTH113 (never raises)
            with suppress(InputError):  # If the file is required, it is reported below.
                sources.add([path])
    region_counts, feature_errors = check_features(record.features for record in records if record.features)
    photo_errors = find_unreadable_photos(
        (r.image for r in records if r.image and requires_photo(r)), sources.hashes, cache
    )
    for sheet in sheets:
        for row_number, record in list(sheet.records.items()):
            if record.image in photo_errors and requires_photo(record):
                sheet.reject_row(row_number, photo_errors[record.image])
            elif record.features in feature_errors:
                sheet.reject_row(row_number, feature_errors[record.features])
        _check_feature_alignment(sheet, region_counts)


def _check_feature_alignment(sheet: Sheet, region_counts: Mapping[Path, int]) -> None:
    """Clear `features_aligned` in every row if any has unequal counts: the others then agree by chance."""
    aligned = {row: r for row, r in sheet.records.items() if r.features and r.objects and r.features_aligned}
    unequal_rows = (
        row for row, r in aligned.items() if r.features and region_counts[r.features] != len(r.objects or ())
    )
    if first_row := next(unequal_rows, None):
        log.info(
            "%s, row %d does not have one row of features for each object, so in this file none are paired.",
            *(sheet.path, first_row),
        )
        sheet.records.update({row: replace(r, features_aligned=False) for row, r in aligned.items()})


def _split_records(
    path: Path, combined: ValidatedSplit, hashes: Mapping[Path, str], seed: int
) -> tuple[ValidatedSplit, ValidatedSplit]:
    """Use the unanswered rows as the questions or, if there are none, hold out some photos."""
    records = combined.records
    question_mask = [not has_answer(record) for record in records]
    if all(question_mask):
        raise InputError(
            f"No row of {path} has an answer, so there are no examples to learn from. "
            "Answer some in a column named answer, or give this file as --test beside another --train."
        )
    if any(question_mask):
        log.info(
            "With no --test, the %s row(s) without an answer are the questions. The other %s are the pool.",
            *(f"{question_mask.count(value):,}" for value in (True, False)),
        )
    else:
        photos = [get_photo_hash(r, hashes) or r.image_id or r.image or hash_description(r) for r in records]
        question_mask = select_holdout(photos, seed)
        if not any(question_mask):
            raise InputError(
                f"All of {path} is about one photo, so none can be held out. "
                "Add rows without an answer, or give the questions as --test."
            )
        log.info(
            "With no --test and an answer in every row, %s question(s) on a fifth of the photos are held out "
            "and scored (seed %d). The other %s are the pool.",
            *(f"{question_mask.count(True):,}", seed, f"{question_mask.count(False):,}"),
        )
    pool, questions = (
        ValidatedSplit(
            [
                record
                for record, is_question in zip(records, question_mask, strict=True)
                if is_question == selected
            ],
            [row for row in combined.skipped if row.answered != selected],
            combined.ignores_choices,
        )
        for selected in (False, True)
    )
    return pool, questions
