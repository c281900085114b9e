"""Measures the time and memory of each stage, but for the reasoner, on synthetic data up to VQA-CP's size.

The data is grown from a real record file. As in VQA, a scene has three questions. Each scene is a real
one with three more objects out of 30,000 made-up concepts, and each question names one, so no two are alike.
With --out, the same command skips the stages that it has measured, so the work can be interrupted.
"""

import argparse
import json
import os
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measuring import Result, describe_hardware, format_markdown_table, measure_command, measure_part

from grace.core.errors import ConfigError, GraceError
from grace.core.files import write_json, write_jsonl
from grace.core.records import Record, read_records, serialize_record

POOL, TEST, CONCEPTS, PER_SCENE = 438_183, 219_928, 30_000, 3
STAGES = {  # The estimate is for a server, because a local model's tokenizer would take most of the time.
    "build-graphs": [],
    "retrieve": [],
    "answer": ["--dry-run", "--reasoner=openai", "--model=any"],
    "eval": ["--examples-only"],
}


def synthesise_rows(real: list[Record], prefix: str, count: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(prefix)
    words = Counter(word for record in real for word in re.findall(r"[a-z]{4,}", record.question.lower()))
    common = [word for word, _ in words.most_common(600)[100:]]
    concepts = random.Random(0).sample([f"{a} {b}" for a, b in product(common, repeat=2)], CONCEPTS)
    for row in range(count):
        scene, offset = divmod(row, PER_SCENE)
        if offset == 0:
            extra, seen = chance.sample(concepts, PER_SCENE), serialize_record(chance.choice(real))
        asked = chance.choice(real)
        yield {
            "id": f"{prefix}{row}",
            "image_id": f"{prefix}-scene-{scene}",
            "question": f"{asked.question.rstrip('?')} near the {extra[offset]}?",
            "caption": seen.get("caption"),
            "objects": [*extra, *seen.get("objects", ())],
            "answers": asked.answers,
        }


def compute_sizes(share: float) -> dict[str, int]:
    return {"train": round(share * POOL), "test": round(share * TEST)}


def time_stage(stage: str, directory: Path, args: argparse.Namespace) -> Result:
    command = ["-m", "grace", stage, "--json", f"--run={directory / 'run'}", *STAGES[stage]]
    if stage == "build-graphs":
        command += [f"--{split}={directory / split}.jsonl" for split in ("train", "test")]
        command += [*(f"--knowledge={path}" for path in args.knowledge), *(f"--set={s}" for s in args.set)]
    before = os.times()
    result, seconds, peak = (
        measure_part("retrieve", run=str(directory / "run"))
        if stage == "retrieve"
        else measure_command(command)
    )
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return {"seconds": seconds, "cpu_seconds": cpu, "peak_gb": peak, "search": result.get("search")}


def measure_share(share: float, directory: Path, args: argparse.Namespace) -> dict[str, Result]:
    """Each stage's figures. They are saved incrementally, and an empty one marks a stage that has begun."""
    log = directory / "benchmark.json"
    given = {"records": args.records, "knowledge": args.knowledge, "set": args.set}
    state = json.loads(log.read_bytes()) if log.exists() else {"given": given, "stages": {}}
    if state["given"] != given:
        raise ConfigError(f"{directory} was begun with {state['given']}. Repeat those, or use another --out.")
    if not log.exists():
        real = read_records(args.records, "pool")
        for split, count in compute_sizes(share).items():
            write_jsonl(directory / f"{split}.jsonl", synthesise_rows(real, split, count))
    os.environ["GRACE_CACHE"] = str(directory / "cache")
    stages = state["stages"]
    for stage in (stage for stage in STAGES if stage in args.stages and not stages.get(stage)):
        resumed, stages[stage] = stage in stages, {}
        write_json(log, state, indent=2)
        stages[stage] = time_stage(stage, directory, args) | {"resumed": resumed}
        write_json(log, state, indent=2)
    return {stage: result for stage, result in stages.items() if result}


def iter_table_rows(share: float, directory: Path, stages: dict[str, Result]) -> Iterator[list[str]]:
    concepts = json.loads((directory / "run" / "pool-graphs.json").read_bytes())["concepts"]
    counts = [f"{count:,}" for count in (*compute_sizes(share).values(), len(concepts))]
    for stage, result in stages.items():
        name, search = f"`{' '.join([stage, *STAGES[stage][:1]])}`", result["search"]
        note = ", resumed from its cache" * result["resumed"]
        times = [result[key] - (search[key] if search else 0) for key in ("cpu_seconds", "seconds")]
        parts = {name + " less search" * bool(search) + note: times}
        if search:
            parts["Search"] = [search["cpu_seconds"], search["seconds"]]
        for part, times in parts.items():
            yield [*counts, part, *(f"{time:,.0f}" for time in times), f"{result['peak_gb']:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a real pool to grow the data from")
    parser.add_argument(
        "--shares", type=float, nargs="+", default=[0.125, 1], help="sizes, as shares of VQA-CP's"
    )
    parser.add_argument("--out", type=Path, help="keep the data, caches, runs and figures here")
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=list(STAGES), help="the default is all"
    )
    parser.add_argument("--knowledge", action="append", default=[], metavar="PATH")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    rows = [["Pool", "Test", "Concepts", "Stage", "CPU seconds", "Wall seconds", "Peak GB"]]
    try:
        for share in args.shares:
            with TemporaryDirectory() as scratch:
                directory = (args.out or Path(scratch)) / f"share-{share:g}"
                rows += iter_table_rows(share, directory, measure_share(share, directory, args))
    except GraceError as error:
        sys.exit(str(error))
    print(format_markdown_table(rows), json.dumps(describe_hardware(), indent=2), sep="\n\n")


if __name__ == "__main__":
    main()
