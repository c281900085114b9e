"""Seeded, stratified samples of records."""

import random
from collections.abc import Sequence

from grace.core.errors import ConfigError
from grace.core.records import Record


def _get_stratum(record: Record) -> tuple[str, str, str]:
    return record.subset or "", record.answer_type or "", record.question_type or ""


def check_sample_size(sample_size: int | None) -> int | None:
    """Return `sample_size` unchanged. Raise `ConfigError` if it is below 1."""
    if sample_size is not None and sample_size < 1:
        raise ConfigError(f"A sample of {sample_size} questions is empty. Ask for at least 1.")
    return sample_size


def sample_records(records: Sequence[Record], sample_size: int | None, seed: int = 0) -> list[Record]:
    """Draw a systematic sample from records that are shuffled within their strata.

    Every record has the same inclusion probability. Each subset, each answer type within it and each question
    type within that is represented proportionally, to within one record.

    Args:
        records: The population.
        sample_size: The number to draw. `None`, or more than there are, selects all.
        seed: Seeds the selection, which depends on the records' ids and not on their order.

    Returns:
        The sample, in the order of `records`.

    Raises:
        ConfigError: `sample_size` is below 1.
    """
    check_sample_size(sample_size)
    total = len(records)
    if sample_size is None or sample_size >= total:
        return list(records)
    rng = random.Random(seed)
    order = sorted(range(total), key=lambda index: records[index].id)
    rng.shuffle(order)
    order.sort(key=lambda index: _get_stratum(records[index]))
    start = rng.randrange(total)
    return [
        records[index]
        for index in sorted(order[(start + i * total) // sample_size] for i in range(sample_size))
    ]
