"""Runs GRACE's default and its peers on every photo set in a directory, and prints a table.

A set is a directory with `train.jsonl` and `test.jsonl`. Features, replies and fitted models are stored, so
an interrupted run resumes, and a larger `--photos` computes only the new photos.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import format_markdown_table
from PIL import Image
from suite_methods import KNOWLEDGE_METHODS, METHODS, Prediction, Predictor

from grace.compute.hub import ModelCache
from grace.core.config import Config
from grace.core.files import hash_file, write_json
from grace.core.photos import open_photo
from grace.core.records import Record, read_records, remove_labels
from grace.evaluation.accuracy import score_answers
from grace.evaluation.calibration import bootstrap_calibration_error
from grace.evaluation.intervals import Statistic, create_bootstrap

PEERS = ("vlm", "probe")
QUICK = {"photos": 24, "methods": ["grace", "vlm", "probe", "knn"], "sets": ["okvqa", "trash", "rice"]}


def sample_photos(
    records: Sequence[Record], photo_count: int | None, question_count: int | None = None
) -> list[Record]:
    """Returns the questions about the first photos, in the order of the files' hashes, within both limits."""
    counts = Counter(record.image for record in records if record.image)
    photos = sorted(counts, key=hash_file)[:photo_count]
    totals = accumulate(counts[photo] for photo in photos)
    selected = {
        photo for photo, total in zip(photos, totals, strict=True) if total <= (question_count or total)
    }
    return [record for record in records if record.image in selected]


def predict_missing(
    get_predictor: Callable[[], Predictor], records: Sequence[Record], path: Path
) -> list[Prediction]:
    """Returns the predictions for `records`. Those that `path` lacks are computed and added to it."""
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    if missing := [remove_labels(record) for record in records if record.id not in stored]:
        stored.update(zip((record.id for record in missing), get_predictor()(missing), strict=True))
        write_json(path, stored)
    return [Prediction(*stored[record.id]) for record in records]


def measure_cpu_seconds(predict: Predictor, records: Sequence[Record], photo_count: int) -> float:
    """Returns the CPU seconds for a question about a photo that no cache holds, with the models loaded."""
    with TemporaryDirectory() as directory:

        def copy_photos(originals: Sequence[Record]) -> list[Record]:
            copies = {}
            for path in {record.image for record in originals if record.image}:
                pixels = np.array(open_photo(path))
                pixels[0, :4] = np.random.default_rng().integers(256, size=(4, 3))  # Gives it a new hash.
                copies[path] = Path(directory, f"{time.time_ns()}.png")
                Image.fromarray(pixels).save(copies[path])
            return [replace(remove_labels(r), image=r.image and copies[r.image]) for r in originals]

        predict(copy_photos(records[:1]))
        timed = copy_photos(sample_photos(records, photo_count))
        start = time.process_time()
        predict(timed)
        return (time.process_time() - start) / len(timed)


def format_statistic(statistic: Statistic, *, signed: bool = False) -> str:
    summary, sign = statistic.summary(), "+" * signed
    interval = "[{:.1f}, {:.1f}]".format(*summary["interval"]) if summary["interval"] else ""
    return f"{summary['value']:{sign}.1f} {interval}".replace("-", "−").strip()


def average_statistics(statistics: Sequence[Statistic]) -> Statistic:
    """Returns the unweighted mean over sets, whose resamples are independent."""
    values = np.mean([statistic.value for statistic in statistics])
    return Statistic(
        float(values), np.mean([s.draws for s in statistics], axis=0), sum(s.n for s in statistics)
    )


def format_report(results: dict[str, tuple[list[Record], dict[str, list[Prediction]]]]) -> str:
    """Returns the tables of accuracy and of calibration error, from each set's records and predictions."""
    methods = list(next(iter(results.values()))[1])
    columns: dict[str, list[Statistic]] = {}
    scores: dict[str, list[np.ndarray]] = {method: [] for method in methods}
    for seed, (records, predictions) in enumerate(results.values()):
        bootstrap, row = create_bootstrap(records, Config(seed=seed)), {}
        for method in methods:
            scores[method].append(
                score_answers(records, [p.answer for p in predictions[method]], None, "answers").values
            )
            row[method] = bootstrap.mean(scores[method][-1])
        if "grace" in row and (peers := [row[name] for name in PEERS if name in row]):
            row["grace − better peer"] = row["grace"].subtract(
                max(peers, key=lambda peer: peer.value), len(records)
            )
        for name, statistic in row.items():
            columns.setdefault(name, []).append(statistic)
    means = {name: average_statistics(column) for name, column in columns.items()}
    table = [["Set", "Questions / photos", *columns]]
    for index, (name, (records, _)) in enumerate(results.items()):
        cells = [format_statistic(column[index], signed="−" in title) for title, column in columns.items()]
        table.append([f"`{name}`", f"{len(records):,} / {len({r.image for r in records})}", *cells])
    table.append(["Mean", "", *(format_statistic(mean, signed="−" in name) for name, mean in means.items())])
    lines = [format_markdown_table(table), ""]
    subject = "grace-facts" if "grace-facts" in means else "grace"
    for peer in (name for name in methods if name != subject and subject in means):
        difference = format_statistic(means[subject].subtract(means[peer], 1), signed=True)
        lines.append(f"Mean of {subject} − {peer}: {difference}")
    bootstrap = create_bootstrap([record for records, _ in results.values() for record in records], Config())
    for method in methods:
        confidences = [p.confidence or 0 for _, predictions in results.values() for p in predictions[method]]
        error = bootstrap_calibration_error(confidences, np.concatenate(scores[method]), bootstrap)
        lines.append(f"Calibration error of {method}, pooled over the sets: {format_statistic(error)}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the directory of photo sets")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/suite"), help="where models and predictions go"
    )
    parser.add_argument("--split", default="test", help="the file of questions, such as val")
    parser.add_argument("--sets", nargs="+", help="by default, every set that has a pool")
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, *KNOWLEDGE_METHODS])
    parser.add_argument(
        "--knowledge", type=Path, help=f"a file of facts for {' and '.join(KNOWLEDGE_METHODS)}"
    )
    parser.add_argument("--photos", type=int, help="the most photos of each set")
    parser.add_argument("--questions", type=int, help="the most questions of each set")
    parser.add_argument(
        "--timed-photos", type=int, default=3, help="uncached photos to time; 0 times nothing"
    )
    parser.add_argument("--quick", action="store_true", help=f"use the defaults {QUICK}")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    arguments = parser.parse_args()
    available = METHODS | {
        name: partial(fit, knowledge=[arguments.knowledge])
        for name, fit in KNOWLEDGE_METHODS.items()
        if arguments.knowledge
    }
    arguments.methods = arguments.methods or list(available)
    if missing := [method for method in arguments.methods if method not in available]:
        parser.error(f"the method {missing[0]} needs --knowledge")
    results, seconds = {}, [["CPU seconds a question", *arguments.methods]]
    for name in arguments.sets or sorted(path.parent.name for path in arguments.suite.glob("*/train.jsonl")):
        pool = read_records(arguments.suite / name / "train.jsonl", "pool")
        records = read_records(arguments.suite / name / f"{arguments.split}.jsonl", "any")
        records, predictions = sample_photos(records, arguments.photos, arguments.questions), {}
        seconds.append([f"`{name}`"])
        for method in arguments.methods:
            stem = f"{method}-{arguments.knowledge.name}" if method in KNOWLEDGE_METHODS else method
            get_predictor = cache(partial(available[method], pool, arguments.out / name / stem))
            with ModelCache({}).activate():
                path = arguments.out / name / f"{stem}-{arguments.split}.json"
                predictions[method] = predict_missing(get_predictor, records, path)
                if arguments.timed_photos:
                    seconds[-1].append(
                        f"{measure_cpu_seconds(get_predictor(), records, arguments.timed_photos):.2f}"
                    )
        results[name] = records, predictions
    print(format_report(results))
    if arguments.timed_photos:
        print(f"\n{format_markdown_table(seconds)}")


if __name__ == "__main__":
    main()
