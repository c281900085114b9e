"""Times answering, exact and fast, by command and from Python, against plain transformers loops.

Each part has its own process, its own copy of the run and an empty reply cache. A plain loop is timed
without its imports and model loading; GRACE is timed with them, as a whole command or a whole call. Its
warm time is that of the same work in another copy of the run, once the cache has the replies.

A plain loop's run has no vote, so compare its accuracy with GRACE's at `prompt.vote_weight=0`.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from measuring import Result, describe_hardware, format_markdown_table, measure_command

from grace.compute.device import choose_device, has_bfloat16
from grace.core.config import load_config
from grace.core.errors import ConfigError, GraceError
from grace.core.files import hash_values, write_json, write_jsonl
from grace.core.prompt import Prompt
from grace.model import GraceModel
from grace.pipeline.answer import answer, read_queries
from grace.reasoners.backends.causal import CausalReasoner
from grace.reasoners.base import Reasoner, Reply
from grace.runs.directory import REPLIES, RunDirectory

FEW_SHOT_COUNT = 4
PARTS = {  # Each part's title, and how many questions it takes by default.
    "plain": ("Plain loop, float32", 100),
    "plain-bfloat16": ("Plain loop, bfloat16", 40),
    "plain-few": (f"Plain loop, float32, best {FEW_SHOT_COUNT} examples", 100),
    "exact": ("`grace answer`", 100),
    "fast": ("`grace answer --fast`", None),
    "exact-api": ("`grace.answer()`", 100),
    "fast-api": ("`grace.answer(fast=True)`", None),
}


class ReplayReasoner(Reasoner):
    """Puts a plain loop's replies into a run, so that they are cleaned and scored like the others."""

    free = True

    def __init__(self, name: str, replies: dict[str, str]) -> None:
        self.name, self._replies = name, replies

    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        return [Reply(self._replies[prompt.query]) for prompt in prompts]


def copy_run(source: Path, target: Path, shots: int | None) -> RunDirectory:
    """The run without its answers, and with only each question's best `shots` examples."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns(f"{REPLIES}*", "answers.jsonl", ".lock"))
    run_directory = RunDirectory(target)
    if shots:
        record = run_directory.require_stage("retrieve")
        rows = [
            {"id": row["id"], "examples": row["examples"][:shots]}
            for row in run_directory.read_rows("examples.jsonl")
        ]
        write_jsonl(run_directory / "examples.jsonl", rows)
        config = load_config(settings={"retrieval.shots": shots}, base=record.config)
        run_directory.finish_stage("retrieve", config, files=list(record.files), summary=record.summary)
    return run_directory


def time_plain(run_directory: RunDirectory, part: str, limit: int | None, args: argparse.Namespace) -> Result:
    config = run_directory.resolve_config("answer", None, build_settings(args))
    answerer = GraceModel.from_run(run_directory, config).answering.get_answerer(has_photo=False)
    reasoner = answerer.client.reasoner
    if not isinstance(reasoner, CausalReasoner):
        raise ConfigError(
            "This benchmark needs a local language model. Use a run made with --reasoner local."
        )
    prompts = [prompt for (prompt,) in answerer.build_prompts(read_queries(run_directory, limit))]
    task = {
        "model": str(reasoner.files.path),
        "device": str(reasoner.device),
        "dtype": "bfloat16" if part == "plain-bfloat16" else "float32",
        "prompts": [prompt.text for prompt in prompts],
        "max_new_tokens": answerer.client.max_new_tokens,
        "batch_sizes": [size for size in args.batch_sizes if size <= len(prompts)] or [1],
    }
    result, _, peak = measure_command([str(Path(__file__).with_name("plain_loop.py"))], json.dumps(task))
    replies = dict(zip((prompt.query for prompt in prompts), result.pop("replies"), strict=True))
    replay = ReplayReasoner(f"{reasoner.name} ({part})", replies)
    summary = answer(run=run_directory.path, reasoner=replay, limit=limit, settings=build_settings(args))
    assert isinstance(summary, dict)
    return result | {"n": summary["n"], "peak_gb": peak, "model": reasoner.name}


def time_grace(run_directory: RunDirectory, part: str, limit: int | None, args: argparse.Namespace) -> Result:
    exact = part.startswith("exact")
    overrides = build_settings(args) | ({"reasoner.dtype": "float32"} if exact else {"reasoner.fast": True})
    time_part = time_call if part.endswith("api") else time_command
    summary, seconds, peak = time_part(run_directory, limit, overrides)
    with TemporaryDirectory() as temp_directory:
        _, warm, _ = time_part(copy_run(args.run, Path(temp_directory) / "run", None), limit, overrides)
    return {"seconds": seconds, "warm_seconds": warm, "peak_gb": peak} | {
        k: summary[k] for k in ("n", "model")
    }


def time_command(
    run_directory: RunDirectory, limit: int | None, overrides: dict[str, Any]
) -> tuple[Result, float, float]:
    command = ["-m", "grace", "answer", "--json", "--run", str(run_directory.path)]
    command += [f"--set={key}={value}" for key, value in overrides.items()]
    return measure_command([*command, *([f"--limit={limit}"] if limit else [])])


def time_call(
    run_directory: RunDirectory, limit: int | None, overrides: dict[str, Any]
) -> tuple[Result, float, float]:
    options = {"run": str(run_directory.path), "limit": limit, "settings": overrides}
    summary, _, peak = measure_command(
        [str(Path(__file__).with_name("timed_answer.py"))], json.dumps(options)
    )
    return summary, summary["seconds"], peak


def build_settings(args: argparse.Namespace) -> dict[str, Any]:
    fixed = {"prompt.ensemble": 1, "reasoner.chat": False, "reasoner.fast": False}
    fixed["prompt.fit_photos"] = 0  # The plain loop makes no calls to fit the reasoner's weight.
    fixed["reasoner.length_retries"] = 0  # The plain loop does not retry a truncated reply.
    return fixed | ({"reasoner.model": args.model} if args.model else {})


def compare_results(results: dict[str, Result], out: Path) -> None:
    """Adds each part's speed as a multiple of the plain loops', and how many replies equal the first's."""
    replies = {
        part: [row["raw"] for row in RunDirectory(out / part).read_rows("answers.jsonl")] for part in results
    }
    for result in results.values():
        result["seconds_each"] = result["seconds"] / result["n"]
    for part, result in results.items():
        baselines = [baseline for baseline in ("plain", "plain-bfloat16") if baseline in results]
        result["ratios"] = {
            baseline: results[baseline]["seconds_each"] / result["seconds_each"] for baseline in baselines
        }
        same = [
            actual == expected
            for actual, expected in zip(replies[part], replies.get("plain", []), strict=False)
        ]
        result |= {"same_replies": sum(same), "compared": len(same)}


def format_table(results: dict[str, Result]) -> str:
    speed = ["Seconds each", "× float32 loop", "× bfloat16 loop", "Warm, seconds in all"]
    rows = [["", "Questions", *speed, "Peak GB", "Same replies"]]
    for part, result in results.items():
        ratios = [result["ratios"].get(baseline) for baseline in ("plain", "plain-bfloat16")]
        rows.append(
            [
                PARTS[part][0] + (f", batch {result['batch_size']}" if "batch_size" in result else ""),
                f"{result['n']:,}",
                f"{result['seconds_each']:.3f}",
                *(f"{ratio:.2f}" if ratio else "" for ratio in ratios),
                f"{result['warm_seconds']:.1f}" if "warm_seconds" in result else "",
                f"{result['peak_gb']:.1f}",
                f"{result['same_replies']} of {result['compared']}" if result["compared"] else "",
            ]
        )
    return format_markdown_table(rows)


def run_benchmark(args: argparse.Namespace, temp_directory: Path) -> None:
    retrieved, out = RunDirectory(args.run).require_stage("retrieve"), args.out or temp_directory
    device, log = retrieved.config.device, out / "benchmark.json"
    parts = {part: limit for part in PARTS if (limit := getattr(args, part.replace("-", "_"))) != 0}
    if not has_bfloat16(
        choose_device(device)
    ):  # Emulated, that loop would take hours and inflate the speedup.
        parts.pop("plain-bfloat16", None)
    options = {
        "run": hash_values(retrieved.files),
        "model": args.model,
        "sizes": args.batch_sizes,
        "parts": parts,
    }
    state = {"hardware": describe_hardware(device), "given": options}
    previous_state = json.loads(log.read_bytes()) if log.exists() else {}
    if any((out / part).exists() for part in PARTS) and state != {
        key: previous_state.get(key) for key in state
    }:
        raise ConfigError(
            f"{out} holds other work. Repeat its options to resume, or give a new directory as --out."
        )
    results = {
        part: result for part, result in previous_state.get("parts", {}).items() if (out / part).exists()
    }
    for part, limit in parts.items():
        if part in results:
            continue
        write_json(log, state | {"parts": results}, indent=2)
        shutil.rmtree(out / part, ignore_errors=True)  # Left by an interrupted run.
        print(f"Timing {part}.", file=sys.stderr)
        os.environ["GRACE_CACHE"] = str(temp_directory / f"{part}-cache")
        run_directory = copy_run(args.run, out / part, FEW_SHOT_COUNT if part == "plain-few" else None)
        results[part] = (time_plain if part.startswith("plain") else time_grace)(
            run_directory, part, limit, args
        )
        compare_results(results, out)
        write_json(log, state | {"parts": results}, indent=2)
    print(format_table(results), json.dumps(state | {"parts": results}, indent=2), sep="\n\n")
    if any(r["same_replies"] < r["compared"] for part, r in results.items() if part.startswith("exact")):
        raise GraceError("Some exact replies differ from the plain loop's. Compare their answers.jsonl.")


def parse_count(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run directory in which `grace retrieve` has finished")
    parser.add_argument(
        "--out", type=Path, help="keep benchmark.json, and a run for each part, here; a rerun resumes"
    )
    parser.add_argument("--model", help="a local language model, if not the run's")
    parser.add_argument(
        "--batch-sizes",
        type=int,
        nargs="+",
        choices=range(1, 257),
        default=[1, 2, 4, 8],
        metavar="N",
        help="a plain loop tries each, on as many questions as the largest, and keeps the best",
    )
    for part, (title, default) in PARTS.items():
        text = f"{title}: questions to time (default {default or 'all'}; 0 skips it)"
        parser.add_argument(f"--{part}", type=parse_count, default=default, metavar="N", help=text)
    try:
        with TemporaryDirectory() as temp_directory:
            run_benchmark(parser.parse_args(), Path(temp_directory))
    except GraceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
