"""Reads the allowed answers of a question from a `choices` column or the `--choices` option."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from grace.core.errors import ConfigError
from grace.core.records import Role, validate_choices
from grace.datasets.tables.columns import parse_cells
from grace.datasets.tables.sheet import Sheet

log = logging.getLogger(__name__)

# Mismatches beyond both limits are too frequent to be typing errors.
_MAX_TYPO_COUNT = 10
_MAX_TYPO_FRACTION = 0.05


def parse_choices(text: str) -> tuple[str, ...]:
    """Parse the value of `--choices`.

    Args:
        text: Answers separated by commas or, if they contain commas, by `|` or `;`; or a JSON list.

    Returns:
        The distinct answers, in order.

    Raises:
        ConfigError: `text` does not list at least two answers.
    """
    try:
        if choices := _parse_cell(text, verbatim=False):
            return choices
        raise ValueError("choices: is blank")
    except ValueError as error:
        raise ConfigError(f"--{error}. For example: --choices glass,metal,paper.") from error


def attach_choices(sheet: Sheet, cells: Mapping[int, Any], role: Role, *, verbatim: bool) -> None:
    """Set `choices` on the records of `sheet`, and reject the rows whose choices are invalid.

    Other data sets use the column name in another sense: a count, a mapping, or the options of a
    multiple-choice task next to free-text answers (A-OKVQA). If too many rows mismatch to be typing errors,
    the whole column is therefore ignored and `sheet.ignores_choices` is set.

    Args:
        sheet: The table, modified in place.
        cells: The `choices` cell of each record, by row number.
        role: Only `pool` compares answers with choices, so that test labels never affect a prediction.
            `references` rejects no row.
        verbatim: True if text cells must not be split into lists.
    """
    choices_by_row: dict[int, tuple[str, ...]] = {}
    causes: dict[int, str] = {}
    mismatch_count = 0
    for row_number, cell in cells.items():
        try:
            if not (choices := _parse_cell(cell, verbatim=verbatim)):
                continue
            answers = sheet.records[row_number].answers if role == "pool" else None
            distinct_answers = {answer.strip().casefold() for answer in answers or ()} - {""}
            unlisted_answers = distinct_answers.difference(map(str.casefold, choices))
            if answers and unlisted_answers and unlisted_answers == distinct_answers:
                listed = " | ".join(choices)[:120]
                raise ValueError(
                    f"the answer {answers[0][:40]!r} is not one of its choices ({listed}); "
                    "correct the answer, or add it to choices"
                )
            choices_by_row[row_number] = choices
            mismatch_count += bool(unlisted_answers)
        except (ValueError, RecursionError) as error:
            causes[row_number] = str(error)
    row_count, mismatch_count = len(choices_by_row) + len(causes), mismatch_count + len(causes)
    tolerance = min(max(_MAX_TYPO_COUNT, _MAX_TYPO_FRACTION * row_count), max(row_count / 2, 1))
    if mismatch_count > tolerance:
        sheet.ignores_choices = True
        if role != "references":
            log.warning(
                "The choices column of %s is ignored: in %s of %s rows it does not list every answer "
                "of the row. To restrict the answers, write the allowed ones in full, as in a | b.",
                *(sheet.path, f"{mismatch_count:,}", f"{row_count:,}"),
            )
        return
    for row_number, choices in choices_by_row.items():
        sheet.records[row_number] = replace(sheet.records[row_number], choices=choices)
    for row_number, cause in causes.items() if role != "references" else ():
        sheet.reject_row(row_number, f"{cause}. If the column does not list allowed answers, rename it")


def _parse_cell(cell: Any, *, verbatim: bool) -> tuple[str, ...] | None:
    if isinstance(cell, ValueError):
        raise ValueError(f"choices: {cell}")
    return validate_choices(parse_cells([("choices", cell)], verbatim=verbatim)["choices"])
