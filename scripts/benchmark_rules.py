"""Measures rules: a pool that teaches materials, and a document that says which bin each goes in.

The rules and the questions are model-labelled. They go against common sense, so a VLM cannot guess them.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from benchmark_suite import format_statistic, sample_photos
from suite_methods import fit_plain_vlm

import grace
from grace.core.config import Config
from grace.core.records import Record, read_records, remove_labels
from grace.evaluation.intervals import create_bootstrap

DOCUMENT = """\
# Sorting rules

## Blue bin

- Glass jars and bottles
- General trash

## Never in the blue bin

- Paper and magazines
- Cardboard boxes

## Other items

| Item | Where it goes |
|---|---|
| Paper and magazines | Black bin |
| Cardboard boxes | Green bin |
| Metal tins and cans | Black bin |

Plastic goes in the green bin, not the black bin. Bins are collected on Mondays.
"""
BINS = {"glass": "blue", "trash": "blue", "paper": "black", "metal": "black"}
BINS |= {"cardboard": "green", "plastic": "green"}


def create_questions(photos: list[Record]) -> list[tuple[Record, str]]:
    """Returns each photo's question about its own bin and about another, each with the photo's material."""
    questions = []
    for index, photo in enumerate(photos):
        material = (photo.answers or ())[0]
        others = sorted(set(BINS.values()) - {BINS[material]})
        for colour, answer in ((BINS[material], "yes"), (others[index % 2], "no")):
            text = f"Can this go in the {colour} bin?"
            record = replace(photo, id=f"{photo.id}-{answer}", question=text, answers=(answer,))
            questions.append((record, material))
    return questions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the suite's `trash` set")
    parser.add_argument("--split", default="test", help="the file of photos, such as val")
    parser.add_argument("--photos", type=int, help="the most photos")
    arguments = parser.parse_args()
    pool = read_records(arguments.directory / "train.jsonl", "pool")
    photos = read_records(arguments.directory / f"{arguments.split}.jsonl", "any")
    records, materials = zip(*create_questions(sample_photos(photos, arguments.photos)), strict=True)
    unlabelled, references = list(map(remove_labels, records)), [(r.answers or ("",))[0] for r in records]
    with TemporaryDirectory() as directory:
        path = Path(directory, "rules.md")
        path.write_text(DOCUMENT, encoding="utf-8")
        answers = grace.GraceModel().fit(pool, path).predict(unlabelled)
        peer = fit_plain_vlm(records, path.parent, [path])(unlabelled)  # It reads the labels yes and no.
    first_facts = [answer.facts[0].text.lower() if answer.facts else "" for answer in answers]
    outcomes = {
        "grace-facts": np.equal([answer.answer for answer in answers], references),
        "vlm-facts": np.equal([prediction.answer for prediction in peer], references),
        "first citation is the material's rule": list(map(str.__contains__, first_facts, materials)),
    }
    bootstrap = create_bootstrap(records, Config())
    print(f"{len(records)} questions")
    for name, values in outcomes.items():
        print(f"{name}: {format_statistic(bootstrap.mean(np.array(values, float)))}")


if __name__ == "__main__":
    main()
