"""Prints how often the question parser agrees with the gold `program`s of a GQA record file."""

import argparse
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from grace.core.records import read_records
from grace.evaluation.intervals import Bootstrap
from grace.retrieval.parser import parse_question
from grace.text.phrases import singularize_phrase

_MODULES = {
    "select": "Find",
    "filter": "Filter",
    "relate": "Relate",
    "verify rel": "Relate",
    "choose rel": "Relate",
}


def parse_gold_modules(program: str) -> tuple[str, ...]:
    """A GQA program in our four modules. Its query, verify, exist and logic steps make one last Describe."""
    operations = [step.partition(":")[0].strip() for step in program.split("->")]
    modules = [_MODULES.get(operation) or _MODULES.get(operation.split()[0]) for operation in operations]
    return (*filter(None, modules), "Describe")


def measure_agreement(questions: Sequence[str], programs: Sequence[str]) -> dict[str, list[bool]]:
    """For each question: do the module sequences match, and the first Find's head noun?

    `commonest sequence` is the baseline that gives every question the commonest gold sequence.
    """
    gold = [parse_gold_modules(program) for program in programs]
    commonest = Counter(gold).most_common(1)[0][0]
    parsed = [parse_question(question) for question in questions]
    anchors = [re.split(r"[(\[]|->", program.partition(":")[2])[0].split() for program in programs]
    return {
        "module sequence": [tuple(s.module for s in p) == g for p, g in zip(parsed, gold, strict=True)],
        "first Find's noun": [
            singularize_phrase(p[0].argument.split()[-1]) == singularize_phrase(a[-1])
            for p, a in zip(parsed, anchors, strict=True)
        ],
        "commonest sequence": [g == commonest for g in gold],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a record file whose rows have a `program`")
    records = [record for record in read_records(parser.parse_args().records, "references") if record.program]
    if not records:
        parser.error("no record in that file has a `program`")
    bootstrap = Bootstrap([record.image_id or record.id for record in records], resamples=2000, seed=0)
    agreement = measure_agreement(
        [record.question for record in records], [record.program or "" for record in records]
    )
    for name, matches in agreement.items():
        statistic = bootstrap.mean(np.array(matches, float)).summary()
        print(f"{name}: {statistic['value']:.1f}% {statistic['interval']} of {len(records):,} questions")


if __name__ == "__main__":
    main()
