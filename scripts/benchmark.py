"""Runs the benchmarks in turn, with their peers, and writes what they print to DIR/benchmark.md.

Give further options to a part as one argument with an equals sign: --answering="--plain 20 --fast 200".
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

PARTS = ("stages", "answering", "perception", "scale")


def build_commands(args: argparse.Namespace) -> dict[str, list[str]]:
    """Each part's arguments. Perception's accuracy needs `--photo-records`."""
    knowledge = [f"--knowledge={path}" for path in args.knowledge]
    run = str(args.out / "run")
    parts = {
        "stages": [args.train, args.test, *knowledge, f"--keep-run={run}"],
        "answering": [run, f"--out={args.out / 'answering'}"],
        "perception": [*(args.photo_records or ()), *knowledge, f"--out={args.out / 'perception'}"],
        "scale": [args.train, f"--out={args.out / 'scale'}"],
    }
    if args.photo_records:
        parts["stages"] += [f"--photo-records={args.photo_records[1]}"]
    else:
        del parts["perception"]
    return {
        part: [*own, *shlex.split(getattr(args, part))]
        for part, own in parts.items()
        if part not in args.skip
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a pool with captions or objects")
    parser.add_argument("test")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--knowledge", action="append", default=[], metavar="PATH")
    parser.add_argument(
        "--photo-records", nargs=2, metavar=("TRAIN", "TEST"), help="records with photos and no captions"
    )
    parser.add_argument(
        "--skip", nargs="+", choices=PARTS, default=[], help="answering needs the stages' run"
    )
    for part in PARTS:
        parser.add_argument(f"--{part}", default="", metavar="OPTIONS", help=f"for benchmark_{part}.py")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for part, arguments in build_commands(args).items():
        script = Path(__file__).with_name(f"benchmark_{part}.py")
        done = subprocess.run([sys.executable, script, *arguments], stdout=subprocess.PIPE, text=True)
        section = f"## {part.capitalize()}\n\n`{shlex.join([script.name, *arguments])}`\n\n{done.stdout}\n"
        print(section, flush=True)
        with (args.out / "benchmark.md").open("a", encoding="utf-8") as report:
            report.write(section)
        if done.returncode:
            sys.exit(
                f"{script.name} failed; its own message is above. To continue, --skip the parts before it."
            )


if __name__ == "__main__":
    main()
