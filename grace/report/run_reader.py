"""Reads what a report shows from a run directory."""

import json
import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

from grace.core.config.load import flatten_settings
from grace.core.files import read_jsonl
from grace.core.records import Record
from grace.evaluation.accuracy import get_references
from grace.graphs.graphset import GraphSet
from grace.report.view import Evidence, Outcome, Overview, PerceivedRecord, Trace
from grace.runs.directory import RunDirectory, SplitName
from grace.runs.manifest import SECTIONS
from grace.runs.outcomes import get_reply_status, list_run_files, load_outcomes

_LOSSES = "-losses.json"


class RunReader:
    """The caller has locked the run directory, and has checked that its scores are current.

    Only files that `run.json` lists are read: others may be left over from an earlier retriever or model.
    """

    def __init__(self, run_directory: RunDirectory) -> None:
        self.run_directory = run_directory
        self._stages = run_directory.read_manifest().stages
        self._files = list_run_files(run_directory)
        self.config = self._stages["eval"].config
        self.results: dict[str, Any] = self._read_json("results.json")
        self.outcomes = load_outcomes(
            run_directory, self.config, self.results["benchmark"], self.results["reference_field"]
        )

    def _read_json(self, name: str) -> Any:
        return json.loads((self.run_directory / name).read_bytes())

    @cached_property
    def _audit(self) -> dict[str, Any] | None:
        """The audit, if it is of the answers or the examples that the run has now."""
        try:
            audit = self._read_json("audit.json")
        except (OSError, ValueError):
            return None
        return audit if audit.get("upstream") in {s.fingerprint for s in self._stages.values()} else None

    def read_overview(self, name: str) -> Overview:
        """Return the run's results, settings and losses, under the display `name`."""
        stages = self._stages.values()
        used = {section for stage in self._stages for section in SECTIONS[stage]}
        unused = {section for sections in SECTIONS.values() for section in sections} - used
        return Overview(
            name=name,
            results=self.results,
            audit=self._audit,
            losses={f.removesuffix(_LOSSES): self._read_json(f) for f in self._files if f.endswith(_LOSSES)},
            settings=dict(flatten_settings(self.config.model_dump(mode="json", exclude=unused))),
            models={model: revision for stage in stages for model, revision in stage.models.items()},
            packages=self._stages["eval"].packages,
            built=self.run_directory.read_manifest().first.summary,
        )

    def read_outcomes(self) -> dict[str, Outcome]:
        """Return the answered questions by id, in order."""
        outcomes = self.outcomes
        columns = zip(
            outcomes.answered,
            outcomes.groups.truncate(len(outcomes.answered)).labels,
            outcomes.predictions,
            outcomes.scores.values.tolist(),
            strict=True,
        )
        return {
            record.id: Outcome(
                record,
                get_references(record, outcomes.reference_field),
                group,
                answer,
                None if math.isnan(score) else score,
            )
            for record, group, answer, score in columns
        }

    def read_evidence(self, ids: Collection[str]) -> Evidence:
        """Return the inputs, examples and replies behind the answers to the questions `ids`."""
        perceived = self._select_records("test", self.run_directory.read_records("test"), ids)
        replies, contexts, retrieved = (
            self._read_rows(name, ids) if name in self._files else {}
            for name in ("answers.jsonl", "test-contexts.jsonl", "examples.jsonl")
        )
        swaps = (
            self._read_rows("audit.jsonl", ids)
            if self._audit and (self.run_directory / "audit.jsonl").exists()
            else {}
        )
        traces = {
            id_: Trace(
                perceived[id_],
                replies[id_] | {"status": get_reply_status(replies[id_], self.results["reasoner"])},
                (contexts.get(id_, {}) | retrieved.get(id_, {})).get("context"),
                retrieved.get(id_),
                swaps.get(id_),
            )
            for id_ in ids
        }
        used = {id_ for row in retrieved.values() for id_ in row["examples"]}
        examples = self._select_records("pool", self.outcomes.pool, used) if used else {}
        return Evidence(
            traces,
            examples,
            self._load_graphs("test"),
            self._load_graphs("pool"),
            self.outcomes.case_sensitive,
        )

    def _read_rows(self, name: str, ids: Collection[str]) -> dict[str, dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}
        for _, row in read_jsonl(self.run_directory / name):
            if len(rows) == len(ids):
                break
            if row["id"] in ids:
                rows[row["id"]] = row
        return rows

    def _select_records(
        self, split: SplitName, records: list[Record], ids: Collection[str]
    ) -> dict[str, PerceivedRecord]:
        if f"{split}-contexts.jsonl" not in self._files:
            source_hashes = self.run_directory.read_sources().hashes
            hashes = [source_hashes.get(record.image) if record.image else None for record in records]
        else:
            hashes = self.run_directory.read_photo_hashes(split)
        return {
            r.id: PerceivedRecord(r, index, hashes[index]) for index, r in enumerate(records) if r.id in ids
        }

    def _load_graphs(self, split: SplitName) -> GraphSet | None:
        name = f"{split}-graphs"
        return GraphSet.load(self.run_directory.path, name) if f"{name}.json" in self._files else None
