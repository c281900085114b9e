"""One scorer for each benchmark: a prediction and its references give a score in 0..1."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from grace.core.errors import ConfigError
from grace.evaluation.vqa_normalisation import normalise_answer
from grace.text.answers import VQA_REFERENCES, compute_vqa_accuracy, fold_answer, strip_answer


def score_vqa_accuracy(prediction: str, references: Sequence[str]) -> float:
    """The official VQA accuracy. As there, nothing is normalised if all the references are the same."""
    clean = normalise_answer if len(set(map(strip_answer, set(references)))) > 1 else strip_answer
    return compute_vqa_accuracy(list(map(clean, references)).count(clean(prediction)), len(references))


def score_direct_answer(prediction: str, references: Sequence[str]) -> float:
    """A-OKVQA's: a third for each reference that is the same string, up to 1."""
    return min(references.count(prediction) / 3, 1.0)


def score_exact_match(prediction: str, references: Sequence[str]) -> float:
    """GQA's: the same string, letter case included."""
    return float(prediction in references)


def score_normalised_match(
    prediction: str, references: Sequence[str], case_sensitive: frozenset[str] = frozenset()
) -> float:
    """Return 1 if `fold_answer` makes the prediction equal to a reference. A blank prediction scores 0."""
    return float(_count_matches(prediction, references, case_sensitive) > 0)


def score_normalised_vqa_accuracy(
    prediction: str, references: Sequence[str], case_sensitive: frozenset[str] = frozenset()
) -> float:
    """Apply the VQA accuracy formula to matches by `fold_answer`, which keeps "B+" apart from "B-"."""
    return compute_vqa_accuracy(_count_matches(prediction, references, case_sensitive), len(references))


def _count_matches(prediction: str, references: Sequence[str], case_sensitive: frozenset[str]) -> int:
    key = fold_answer(prediction, case_sensitive)
    return sum(fold_answer(reference, case_sensitive) == key for reference in references) if key else 0


@dataclass(frozen=True, slots=True)
class Scorer:
    """A metric, and the range of reference counts for which a correct answer can score 1."""

    metric: str
    score: Callable[[str, Sequence[str]], float]
    min_references: int = 1
    max_references: float = math.inf


_VQA = Scorer("VQA accuracy", score_vqa_accuracy, min_references=4)

SCORERS = {
    "okvqa": _VQA,
    "vqacp": _VQA,
    "vqav2": _VQA,
    "gqa-ood": Scorer("exact match", score_exact_match, max_references=1),
    "aokvqa": Scorer("direct-answer accuracy", score_direct_answer, min_references=3),
}
REFERENCE_FIELDS = ("answers", "raw_answers")


def validate_scoring_options(benchmark: str | None, reference_field: str) -> None:
    """Raise `ConfigError` for an unknown benchmark or reference field. Call it before any long work."""
    if benchmark is not None and benchmark not in SCORERS:
        raise ConfigError(f"Unknown benchmark {benchmark!r}. Choose one of: {', '.join(SCORERS)}.")
    if reference_field not in REFERENCE_FIELDS:
        raise ConfigError(
            f"Unknown reference field {reference_field!r}. Choose {' or '.join(REFERENCE_FIELDS)}."
        )


def select_scorer(
    benchmark: str | None, references: Sequence[str], case_sensitive: frozenset[str] = frozenset()
) -> Scorer:
    """Select the scorer for one question.

    Args:
        benchmark: A key of `SCORERS`, or `None` for a user's own data.
        references: The question's references.
        case_sensitive: As for `fold_answer`. Official scorers ignore it.

    Returns:
        The benchmark's official scorer or, without a benchmark, the one that suits the reference count.
    """
    if benchmark is not None:
        return SCORERS[benchmark]
    if len(references) == VQA_REFERENCES:
        return Scorer(
            "normalised VQA accuracy", partial(score_normalised_vqa_accuracy, case_sensitive=case_sensitive)
        )
    return Scorer("normalised exact match", partial(score_normalised_match, case_sensitive=case_sensitive))
