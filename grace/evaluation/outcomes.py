"""What a run produced for each test question, beside that question's labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grace.core.config import Config
from grace.core.records import Record
from grace.evaluation.accuracy import Scores, score_answers
from grace.evaluation.examples import compute_example_hits
from grace.evaluation.membership import Membership, assign_groups
from grace.text.answers import find_case_sensitive_answers
from grace.text.groups import Lexicon


class ScoredFields(NamedTuple):
    """The fields of a row of `answers.jsonl` that evaluation reads."""

    answer: str
    readable: str
    status: str | None
    confidence: float | None
    needs_review: bool | None


@dataclass(frozen=True)
class Outcomes:
    """A run's answers and examples, and how to score them."""

    name: str
    config: Config
    lexicon: Lexicon
    benchmark: str | None
    reference_field: str
    records: list[Record]  # Every test question, with its labels.
    pool: list[Record]
    examples: list[list[str]] | None  # The pool ids for each of `records`; `None` if nothing was retrieved.
    rows: list[ScoredFields] | None  # For the first of `records`; `None` if only the examples are measured.

    @cached_property
    def answered(self) -> list[Record]:
        """The questions that have an answer: the first N, after `answer --limit N`."""
        return self.records if self.rows is None else self.records[: len(self.rows)]

    @cached_property
    def case_sensitive(self) -> frozenset[str]:
        """The answers that the pool or the test file distinguishes by letter case alone."""
        pool, test = (
            find_case_sensitive_answers(record.answers or () for record in records)
            for records in (self.pool, self.records)
        )
        return pool | test

    @cached_property
    def groups(self) -> Membership:
        """The group of each of `records`."""
        return assign_groups(self.records, self.lexicon, infer=self.config.evaluation.infer_groups)

    @cached_property
    def hits(self) -> np.ndarray | None:
        """`compute_example_hits` for `records`, or `None` without examples."""
        if self.examples is None:
            return None
        return compute_example_hits(self.records, self.examples, self.pool, self.case_sensitive)

    @property
    def prediction_field(self) -> str:
        """`answer` is stemmed where the pool's `answers` are. `readable`, like `raw_answers`, is not."""
        return "readable" if self.reference_field == "raw_answers" else "answer"

    @cached_property
    def predictions(self) -> list[str]:
        """The text that is scored, for each of `answered`."""
        return [getattr(row, self.prediction_field) for row in self.rows or ()]

    @cached_property
    def scores(self) -> Scores:
        """The scores of `answered`. An empty answer is wrong, even where a reference is blank too."""
        scores = score_answers(
            self.answered, self.predictions, self.benchmark, self.reference_field, self.case_sensitive
        )
        return replace(scores, values=scores.values * np.array([bool(p.strip()) for p in self.predictions]))
