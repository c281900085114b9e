"""The benchmarks, and the official files that each split is made from."""

from dataclasses import dataclass
from typing import Literal

from grace.core.errors import ConfigError

Layout = Literal["vqa", "gqa", "aokvqa"]
Collection = Literal["coco", "gqa"]


@dataclass(frozen=True)
class Split:
    """The official files behind one record file."""

    labels: tuple[str, ...]  # The files that hold the answers.
    size: int | None  # How many questions they hold as published, for a split that scores depend on.
    questions: str | None = None  # The file of question texts, where there is a separate one.
    photo_directory: str | None = None  # COCO's directory, where the rows do not name it.

    @property
    def files(self) -> tuple[str, ...]:
        """The names of all the split's files."""
        return (*self.labels, self.questions) if self.questions else self.labels


@dataclass(frozen=True)
class Benchmark:
    """`splits` has the pool under `train`, the scored questions under `test`, and perhaps `val`."""

    name: str
    title: str
    layout: Layout
    splits: dict[str, Split]

    @property
    def collection(self) -> Collection:
        """The photo collection whose image ids the questions use."""
        return "gqa" if self.layout == "gqa" else "coco"


def _make_vqa_split(prefix: str, directory: str, size: int) -> Split:
    questions = f"{prefix}OpenEnded_mscoco_{directory}_questions.json"
    return Split((f"{prefix}mscoco_{directory}_annotations.json",), size, questions, directory)


def _make_vqacp_split(split: str, size: int) -> Split:
    return Split((f"vqacp_v2_{split}_annotations.json",), size, f"vqacp_v2_{split}_questions.json")


def _make_ood_split(split: str, size: int | None) -> Split:
    return Split((f"ood_{split}_head.json", f"ood_{split}_tail.json"), size)


def _make_aokvqa_split(split: str, size: int) -> Split:
    return Split((f"aokvqa_v1p0_{split}.json",), size, photo_directory=f"{split}2017")


_BENCHMARK_SPECS = (
    Benchmark(
        "okvqa",
        "OK-VQA",
        "vqa",
        {"train": _make_vqa_split("", "train2014", 9_009), "test": _make_vqa_split("", "val2014", 5_046)},
    ),
    Benchmark(
        "vqacp",
        "VQA-CP v2",
        "vqa",
        {"train": _make_vqacp_split("train", 438_183), "test": _make_vqacp_split("test", 219_928)},
    ),
    Benchmark(
        "vqav2",
        "VQA v2",
        "vqa",
        {
            "train": _make_vqa_split("v2_", "train2014", 443_757),
            "test": _make_vqa_split("v2_", "val2014", 214_354),
        },
    ),
    Benchmark(
        "gqa-ood",
        "GQA-OOD",
        "gqa",
        {
            "train": Split(("train_balanced_questions.json",), 943_000),
            "val": _make_ood_split("val", None),
            "test": _make_ood_split("testdev", 2_796),
        },
    ),
    Benchmark(
        "aokvqa",
        "A-OKVQA",
        "aokvqa",
        {"train": _make_aokvqa_split("train", 17_056), "test": _make_aokvqa_split("val", 1_145)},
    ),
)

BENCHMARKS = tuple(benchmark.name for benchmark in _BENCHMARK_SPECS)


def find_benchmark(name: str) -> Benchmark:
    """Return the benchmark called `name`. Raise `ConfigError` if there is none."""
    if name not in BENCHMARKS:
        raise ConfigError(f"{name!r} is not a benchmark. Choose one of: {', '.join(BENCHMARKS)}.")
    return _BENCHMARK_SPECS[BENCHMARKS.index(name)]
