"""The data, the trained models and the scores behind `lpf_tables.py`."""

import json
import random
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from grace.core.cache import Cache
from grace.core.config import Config, load_config
from grace.core.errors import InputError
from grace.core.files import hash_file, hash_values, write_json
from grace.core.records import LABEL_FIELDS, Record, read_records
from grace.debias.trained_vqa import TrainedVqa, fit_vqa
from grace.evaluation.accuracy import score_answers
from grace.evaluation.intervals import Statistic, create_bootstrap
from grace.text.answers import compute_soft_scores
from grace.text.embeddings import TextEncoder

HELD_OUT_SHARE = 0.05
ANSWER_TYPES = ("yes/no", "number", "other")
_NO_LABELS: dict[str, Any] = dict.fromkeys(LABEL_FIELDS)

Answers = dict[str, list[str]]  # By split.
Figures = dict[str, dict[str, Statistic]]  # By split, then "overall" or an answer type.


@dataclass(frozen=True)
class Method:
    model: str = "updn"
    loss: str = "ce"
    gamma: float = 0
    css: bool = False


def shuffle_images(records: list[Record], seed: int) -> list[Record]:
    """The questions, each with what is known of another image. Those that shared an image still do."""
    images = list({record.image_id: record for record in records}.values())
    random.Random(seed).shuffle(images)
    others = {one.image_id: other for one, other in zip(images, images[1:] + images[:1], strict=True)}
    visual_fields = ("objects", "caption", "features")
    return [
        replace(r, **{field: getattr(others[r.image_id], field) for field in visual_fields}) for r in records
    ]


class Study:
    """Trains each method once, on the training file less some held-out images, and keeps its answers."""

    def __init__(self, data: Path, out: Path, config: Config) -> None:
        self.out, self.config = out, config
        files = [_find_record_file(data, name) for name in ("train", "val", "test")]
        self._data_key = [hash_file(path) for path in files]
        train, val, test = (read_records(path, "pool") for path in files)
        if not all(r.image_id and r.answer_type and r.question_type for r in train + val + test):
            raise InputError(f"Every record in {data} needs image_id, answer_type and question_type.")
        images = list(dict.fromkeys(record.image_id for record in train))
        held_out_images = set(
            random.Random(config.seed).sample(images, max(1, round(HELD_OUT_SHARE * len(images))))
        )
        self.train = [record for record in train if record.image_id not in held_out_images]
        self.splits = {
            "val": val,
            "test": test,
            "shuffled": shuffle_images(test, config.seed),
            "held-out": [record for record in train if record.image_id in held_out_images],
        }
        self._bootstraps = {name: create_bootstrap(records, config) for name, records in self.splits.items()}
        self._encoder = TextEncoder(config.encoder, Cache(), device=config.device)
        self._figures: dict[Method, Figures] = {}

    def _get_config(self, method: Method) -> Config:
        return load_config(settings={"vqa": vars(method)}, base=self.config)

    def fit_model(self, method: Method) -> TrainedVqa:
        config = self._get_config(method)
        return fit_vqa(self.train, config.vqa, self._encoder, Cache(), device=config.device, seed=config.seed)

    def predict_answers(self, method: Method) -> Answers:
        settings = self._get_config(method).model_dump(include={"seed", "encoder", "vqa"})
        path = (
            self.out
            / "answers"
            / f"{method.model}-{method.loss}-{hash_values(settings, self._data_key)[:16]}.json"
        )
        if not path.exists():
            model = self.fit_model(method)
            unlabelled = [replace(r, **_NO_LABELS) for records in self.splits.values() for r in records]
            best = iter(model.predict(unlabelled, top=1).best[:, 0])
            write_json(
                path, {name: [model.answers[next(best)] for _ in rs] for name, rs in self.splits.items()}
            )
        return json.loads(path.read_bytes())

    def evaluate(self, method: Method) -> Figures:
        if method not in self._figures:
            self._figures[method] = self.compute_figures(self.predict_answers(method))
            val = ", ".join(f"{kind} {own.value:.2f}" for kind, own in self._figures[method]["val"].items())
            print(f"{method}, on val: {val}", file=sys.stderr)
        return self._figures[method]

    def evaluate_prior(self, rank: int) -> Figures:
        """Of giving the training answer of that rank, from 0, for the record's own `question_type`."""
        totals: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for record in self.train:
            totals[record.question_type].update(compute_soft_scores(record.answers or ()))
        chosen = {kind: total.most_common(rank + 1)[-1][0] for kind, total in totals.items() if total}
        return self.compute_figures(
            {name: [chosen.get(r.question_type, "") for r in rs] for name, rs in self.splits.items()}
        )

    def compute_scores(self, split: str, answers: Answers) -> np.ndarray:
        return score_answers(self.splits[split], answers[split], None, "answers").values

    def compute_figures(self, answers: Answers) -> Figures:
        figures = {}
        for name, records in self.splits.items():
            scores, mean = self.compute_scores(name, answers), self._bootstraps[name].mean
            figures[name] = {"overall": mean(scores)}
            figures[name] |= {
                kind: mean(scores, [r.answer_type == kind for r in records]) for kind in ANSWER_TYPES
            }
        return figures


def _find_record_file(directory: Path, name: str) -> Path:
    compressed = directory / f"{name}.jsonl.gz"
    return compressed if compressed.exists() else directory / f"{name}.jsonl"
