"""The inputs of a report, which `RunReader` reads from a run directory."""

from dataclasses import dataclass
from typing import Any

from grace.core.records import Record
from grace.graphs.graphset import GraphSet


@dataclass(frozen=True, slots=True)
class Outcome:
    """A test question with its labels, and the answer that was scored. Without references, no score."""

    record: Record
    references: tuple[str, ...]
    group: str | None
    answer: str
    score: float | None


@dataclass(frozen=True, slots=True)
class PerceivedRecord:
    """A record with what perception added, its position in its split, and its photo's hash at the time."""

    record: Record
    position: int
    photo_hash: str | None


@dataclass(frozen=True, slots=True)
class Trace:
    """What led to one answer. The dictionaries are its lines of `answers`, `examples` and `audit.jsonl`."""

    perceived: PerceivedRecord
    reply: dict[str, Any]
    context: str | None
    retrieval: dict[str, Any] | None
    swap: dict[str, Any] | None


@dataclass(frozen=True)
class Overview:
    """A run as a whole. `losses` has each trained model's curves, and `built` the first stage's summary."""

    name: str
    results: dict[str, Any]
    audit: dict[str, Any] | None
    losses: dict[str, dict[str, list[float]]]
    settings: dict[str, Any]
    models: dict[str, str]
    packages: dict[str, str]
    built: dict[str, Any]


@dataclass(frozen=True)
class Evidence:
    """The traces of some questions, and the examples that they use, by id. A VQA model has no graphs."""

    traces: dict[str, Trace]
    examples: dict[str, PerceivedRecord]
    test_graphs: GraphSet | None
    pool_graphs: GraphSet | None
    case_sensitive: frozenset[str]
