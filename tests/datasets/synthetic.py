"""Writes synthetic files of VQA-CP v2's size and layout: `python -m tests.datasets.synthetic DIRECTORY`."""

import json
import random
import sys
from pathlib import Path

from grace.datasets.benchmarks import find_benchmark


def write_vqacp(directory, sizes):
    """Each question is distinct and has ten answer objects, drawn from 150,000 answers; 120,000 photos."""
    rng = random.Random(0)
    directory.mkdir(parents=True, exist_ok=True)
    for offset, (split, size) in enumerate(sizes.items()):
        with (
            (directory / f"vqacp_v2_{split}_questions.json").open("w") as questions,
            (directory / f"vqacp_v2_{split}_annotations.json").open("w") as annotations,
        ):
            for number in range(size):
                ids = {"question_id": 10 * number + offset, "image_id": number % 120_000}
                ids["coco_split"] = "val2014" if ids["image_id"] % 3 else "train2014"
                answers = [
                    {"answer": f"answer {answer}", "answer_confidence": "yes", "answer_id": i}
                    for i, answer in enumerate(rng.choices(range(150_000), k=10), 1)
                ]
                labels = {
                    "question_type": f"what is {number % 65}",
                    "answer_type": "other",
                    "answers": answers,
                }
                separator = ", " if number else "["
                questions.write(
                    separator + json.dumps(ids | {"question": f"What is the {split} thing {number}?"})
                )
                annotations.write(separator + json.dumps(ids | labels))
            questions.write("]")
            annotations.write("]")


if __name__ == "__main__":
    splits = find_benchmark("vqacp").splits
    write_vqacp(Path(sys.argv[1]), {name: split.size for name, split in splits.items()})
