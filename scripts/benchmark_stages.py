"""Times the stages before the reasoner: through the CLI and the API, cold and warm, small and large.

The peers run in the same invocation: a bare FAISS flat search, and default transformers pipelines.
"Cold" is an empty cache but for the knowledge vectors, which are a one-time cost; "warm" is a new run
directory on the cache that the cold run left; "rerun" is the same commands on the finished run.
"""

import argparse
import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import Result, describe_hardware, format_markdown_table, measure_command, measure_part

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.records import read_records, write_records
from grace.datasets.sampling import sample_records
from grace.knowledge.base import KnowledgeBase
from grace.text.embeddings import TextEncoder

STAGES = ("build-graphs", "retrieve", "eval")


def time_cli(train: Path, test: Path, knowledge: list[str], run: Path) -> tuple[Result, float]:
    options = {
        "build-graphs": [
            f"--train={train}",
            f"--test={test}",
            *(f"--knowledge={path}" for path in knowledge),
        ],
        "retrieve": [],
        "eval": ["--examples-only"],
    }
    results = {s: measure_command(["-m", "grace", s, "--json", f"--run={run}", *options[s]]) for s in STAGES}
    return {stage: seconds for stage, (_, seconds, _) in results.items()}, max(
        peak for *_, peak in results.values()
    )


def time_api(train: Path, test: Path, knowledge: list[str], run: Path) -> tuple[Result, float]:
    seconds, _, peak = measure_part(
        "api", train=str(train), test=str(test), knowledge=knowledge, run=str(run)
    )
    return seconds, peak


def create_empty_cache(path: Path, shared: Cache) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if (shared.root / "knowledge").exists():
        shutil.copytree(shared.root / "knowledge", path / "knowledge")
    os.environ["GRACE_CACHE"] = str(path)


def run_benchmark(args: argparse.Namespace, scratch: Path) -> None:
    shared, config = Cache(), Config()
    KnowledgeBase.from_files(args.knowledge, TextEncoder(config.encoder, shared), shared, config.knowledge)
    small = (scratch / "train.jsonl", scratch / "test.jsonl")
    for source, target in zip((args.train, args.test), small, strict=True):
        write_records(target, sample_records(read_records(source, "references"), args.small, 0))

    rows = [["Input", "Through", "State", *(f"`{stage}`, s" for stage in STAGES), "Peak GB"]]
    run = scratch / "run"
    for size, (train, test) in {
        f"{args.small} + {args.small}": small,
        "All": (args.train, args.test),
    }.items():
        for name, through in {"CLI": time_cli, "API": time_api}.items():
            create_empty_cache(scratch / "cache", shared)
            for state in ("cold", "warm", "rerun"):
                if state != "rerun":
                    shutil.rmtree(run, ignore_errors=True)
                seconds, peak = through(train, test, args.knowledge, run)
                rows.append([size, name, state, *(f"{seconds[s]:.1f}" for s in STAGES), f"{peak:.1f}"])
    print(format_markdown_table(rows), flush=True)

    create_empty_cache(scratch / "cache", shared)
    results = {"hardware": describe_hardware(), "questions": measure_part("questions", run=str(run))[0]}
    if args.keep_run:
        shutil.copytree(run, args.keep_run, dirs_exist_ok=True)
    if args.photo_records:
        paths = (str(record.image) for record in read_records(args.photo_records, "test") if record.image)
        photos = list(dict.fromkeys(paths))[: args.photos]
        for name in ("grace", "pipelines"):
            result, _, peak = measure_part("perception", photos=photos, peer=name == "pipelines")
            results[f"perception_{name}"] = result | {"peak_gb": peak}
    print(json.dumps(results, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--knowledge", action="append", default=[], metavar="PATH")
    parser.add_argument("--small", type=int, default=100, metavar="N", help="records in each small file")
    parser.add_argument("--photo-records", metavar="FILE", help="time perception on these records' photos")
    parser.add_argument("--photos", type=int, default=4, metavar="N", help="how many of those")
    parser.add_argument("--keep-run", type=Path, metavar="DIR", help="copy the large run here, to answer it")
    with TemporaryDirectory() as scratch:
        run_benchmark(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
