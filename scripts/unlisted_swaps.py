"""Prints how many of a run's examples change with a swap of gendered words that its lexicon lacks.

    python scripts/unlisted_swaps.py --run DIR [--limit N]

The run must have its examples. No reasoner is called. docs/fairness.md has the details.
"""

import argparse
import re
from collections.abc import Sequence
from functools import partial

from grace.core.errors import GraceError
from grace.core.records import Record
from grace.evaluation.intervals import create_bootstrap
from grace.evaluation.swaps import count_changes, rewrite_record, swap_record
from grace.evaluation.tables import Cell, Table
from grace.model import GraceModel
from grace.pipeline.answer import check_limit
from grace.pipeline.audit import retrieve_variants
from grace.runs.directory import DEFAULT_RUN, RunDirectory
from grace.text.groups import Lexicon

_NAME = "someone"  # The neutral term of a row of first names.
_NAMED = ("person", "child")  # The neutral terms of the words that a first name can stand for.


def build_unlisted_pairs(
    records: Sequence[Record], known: Lexicon, unlisted: Lexicon, *, names: bool
) -> list[tuple[Record, Record]]:
    """Records and their swaps, put in the words or the first `names` of `unlisted`, which `known` lacks.

    Few records have such words of their own. So "man" becomes "chap" in one and "dame" in the other, with the
    rows taken in turn. Records that have no word to replace are left out.
    """
    choices: dict[str, list[tuple[str, ...]]] = {}
    for *terms, neutral in unlisted.words:
        if names == (neutral == _NAME):
            for meaning in _NAMED if names else [neutral]:
                choices.setdefault(meaning, []).append((*terms, meaning))
    pairs: list[tuple[Record, Record]] = []
    for record in records:
        rows = [options[len(pairs) % len(options)] for options in choices.values()]
        reword = partial(_reword_text, known=known, rows=rows, names=names)
        if (reworded := rewrite_record(record, reword)) != record:
            pairs.append((reworded, rewrite_record(swap_record(record, known), reword)))
    return pairs


def _reword_text(text: str, *, known: Lexicon, rows: list[tuple[str, ...]], names: bool) -> str:
    reworded = known.reword(text, rows)
    if not names or reworded == text:
        return reworded
    terms = "|".join(re.escape(term) for row in rows for term in row[:-1])
    return re.sub(rf"\b(?:the|an?|this|that) (?=(?:{terms})\b)", "", reworded, flags=re.IGNORECASE)


def measure_unlisted_swaps(run_directory: RunDirectory, unlisted: Lexicon, limit: int | None) -> Table:
    config = run_directory.resolve_config("answer", None, None)
    model, records = GraceModel.from_run(run_directory, config), run_directory.read_records("test")[:limit]
    known, test_rows = model.featurizer.lexicon, {record.id: row for row, record in enumerate(records)}
    if unlisted.names != known.names:
        raise GraceError(f"The run's groups are {', '.join(known.names)}. Give --groups of the same.")
    rows: list[list[Cell]] = []
    for kind, names in (("Other words", False), ("First names", True)):
        statistic = None
        if pairs := build_unlisted_pairs(records, known, unlisted, names=names):
            indexes = [test_rows[record.id] for record, _ in pairs]
            before, after = (
                [
                    {"context": query.item.context, "examples": query.examples}
                    for query in retrieve_variants(model, run_directory, indexes, list(side))
                ]
                for side in zip(*pairs, strict=True)
            )
            bootstrap = create_bootstrap([record for record, _ in pairs], config)
            statistic = count_changes(before, after, unlisted, bootstrap)["examples_replaced"]
        rows.append([kind, len(pairs), statistic])
    return Table("Swaps of words that the lexicon lacks", ["Swapped", "Questions", "Examples replaced"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run", default=DEFAULT_RUN, help="the run directory")
    parser.add_argument("--groups", default="gender-unlisted", help="a lexicon of words that the run's lacks")
    parser.add_argument("--limit", type=int, help="use the first N test records")
    args = parser.parse_args()
    try:
        check_limit(args.limit)
        run_directory = RunDirectory(args.run)
        with run_directory.lock():
            print(
                measure_unlisted_swaps(run_directory, Lexicon.load(args.groups), args.limit).render(
                    "markdown"
                )
            )
    except GraceError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
