"""Compares the accuracy of answers from GRACE's perception with that from default transformers pipelines.

Both runs have the same pool, which GRACE describes. Only the test photos are described in two ways.
The same command resumes after an interruption. `benchmark_stages.py` measures the speed.
"""

import argparse
import json
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from measuring import Result

import grace
from grace.cli.options import parse_settings
from grace.core.cache import CacheTable
from grace.core.config import load_config
from grace.core.config.perception import PerceptionConfig
from grace.core.files import hash_file, hash_values
from grace.core.progress import track_progress
from grace.core.records import Record, SceneObject, read_records, write_records


def describe_records(records: list[Record], config: PerceptionConfig, table: CacheTable) -> list[Record]:
    """The records with the pipelines' captions and objects in place of any that they had."""

    @cache
    def load_pipelines() -> Any:
        import torch
        from default_pipelines import DefaultPipelines

        from grace.compute.onednn import accelerate_linears

        loaded = DefaultPipelines(config)  # Nothing here is timed, so the same sums may be done faster.
        accelerate_linears(loaded.detector.model.to(memory_format=torch.channels_last))
        accelerate_linears(loaded.captioner.model)
        return loaded

    def describe_record(record: Record, photo: Path) -> Record:
        key = hash_values(hash_file(photo), config.detector, config.captioner, config.caption_tokens)
        if not (stored := table.get_many([key])):
            objects = [(item.label, item.box) for item in load_pipelines().detect_objects(photo)]
            stored = {key: json.dumps([load_pipelines().generate_caption(photo), objects]).encode()}
            table.put_many(stored)
        caption, objects = json.loads(stored[key])
        return replace(record, caption=caption, objects=tuple(SceneObject(*item) for item in objects))

    return [
        describe_record(record, record.image) if record.image else record
        for record in track_progress(records, label="Default pipelines", unit="photo")
    ]


def run_benchmark(args: argparse.Namespace) -> Result:
    records = read_records(args.test, "references")[: args.limit]
    config = load_config(None, parse_settings(args.set)).perception
    splits = {
        "pipelines": describe_records(records, config, CacheTable(args.out / "pipelines.sqlite")),
        "grace": records,
    }
    for name, split in splits.items():
        write_records(args.out / f"{name}.jsonl", split)
    if args.describe_only:
        return {"described": len(records)}
    for name in splits:
        test = args.out / f"{name}.jsonl"
        grace.run_all(
            args.train, test, args.knowledge, run=args.out / name, settings=parse_settings(args.set)
        )
    return grace.compare([args.out / name for name in splits])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a pool")
    parser.add_argument("test", type=Path, help="questions with answers and photos, and no captions")
    parser.add_argument(
        "--out", type=Path, required=True, help="a directory for the records and the two runs"
    )
    parser.add_argument("--knowledge", action="append", default=[], metavar="PATH")
    parser.add_argument("--limit", type=int, metavar="N", help="take the first N test records")
    parser.add_argument("--describe-only", action="store_true", help="stop before the runs")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    try:
        print(json.dumps(run_benchmark(parser.parse_args()), indent=2))
    except grace.GraceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
