"""An experiment: rows of settings, the measures to show, and the paper's figures for them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from grace.core.config import Config, Settings
from grace.core.config.document import Document, StrictModel
from grace.core.config.load import flatten_settings, read_yaml
from grace.core.errors import ConfigError
from grace.core.files import PathLike
from grace.core.shipped import find_file
from grace.evaluation.layouts import LABELS, get_statistic
from grace.evaluation.results import Results
from grace.evaluation.tables import Cell, Table

Measure = Literal["accuracy", "head", "tail", "delta", "hit_rate", "balance", "weat", "weat_gap"]

# These benchmarks change the answers' priors between pool and test, which the default does not assume.
SHIFTED_PRIOR_BENCHMARKS = ("vqacp", "gqa-ood")
GAMMA_KEY = "retrieval.grace.gamma"

_NEED_ANSWERS = {"accuracy", "head", "tail", "delta"}
_WEAT_KEYS = {"weat": "effect_size", "weat_gap": "relative_gap"}


def get_benchmark_defaults(benchmark: str, config: PathLike | None) -> dict[str, Any]:
    """Return the settings that experiments on `benchmark` start from, unless the file `config` sets them."""
    configured = dict(flatten_settings(read_yaml(find_file(config, "configs", ".yaml")))) if config else {}
    return {GAMMA_KEY: 1} if benchmark in SHIFTED_PRIOR_BENCHMARKS and GAMMA_KEY not in configured else {}


class Row(StrictModel):
    id: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=100)]
    """Names the row in `--row`, and its run directory."""
    name: str
    settings: dict[str, Any] | None = None
    """What the row changes. Without it, the row is not run and only shows its published figures."""
    optional: bool = False
    """The row runs only when it is requested by name."""
    published: dict[str, dict[Measure, float]] = Field(default_factory=dict)
    """Figures by benchmark."""


class Experiment(Document):
    shipped_directory = "configs/ablations"
    docs_page = "docs/evaluation.md"

    title: str
    measures: tuple[Measure, ...] = Field(min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    """For every row; the user's own settings override these."""
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _validate_ids(self) -> Self:
        if len({row.id for row in self.rows}) < len(self.rows):
            raise ValueError("rows: an id is used twice")
        return self

    @property
    def needs_answers(self) -> bool:
        return not _NEED_ANSWERS.isdisjoint(self.measures)

    def drop_answer_measures(self) -> Self:
        """Return a copy with only the measures that need no reasoner. Raises `ConfigError` if none does."""
        measures = tuple(measure for measure in self.measures if measure not in _NEED_ANSWERS)
        if not measures:
            raise ConfigError("Every measure of this experiment needs answers. Leave out --examples-only.")
        return self.model_copy(update={"measures": measures})

    def plan(
        self, row_ids: Sequence[str], settings: Settings, defaults: Settings | None = None
    ) -> dict[str, dict[str, Any]]:
        """Resolve the settings of each row to run.

        Args:
            row_ids: The rows to run. If empty, all that are not optional.
            settings: The user's settings, which override the experiment's.
            defaults: Flat settings that all others override.

        Returns:
            Each row's flat settings, by id.

        Raises:
            ConfigError: If a row cannot run, or `settings` changes a key that defines it.
        """
        runnable = {row.id: row for row in self.rows if row.settings is not None}
        ids = list(row_ids) or [id_ for id_, row in runnable.items() if not row.optional]
        if not ids or not set(ids) <= runnable.keys():
            raise ConfigError(f"Choose --row from the rows that can run: {', '.join(runnable) or 'none'}.")
        user_settings = dict(flatten_settings(settings))
        plan = {}
        for id_, row in runnable.items():
            if id_ in ids:
                row_settings = dict(flatten_settings(row.settings or {}))
                if conflicts := [
                    key
                    for key in row_settings
                    if key in user_settings and str(user_settings[key]) != str(row_settings[key])
                ]:
                    raise ConfigError(
                        f"The row {id_} is defined by {conflicts[0]}={row_settings[conflicts[0]]}. "
                        f"Leave that setting out, or choose another --row from: {', '.join(runnable)}."
                    )
                plan[id_] = (
                    dict(defaults or {})
                    | dict(flatten_settings(self.settings))
                    | user_settings
                    | row_settings
                )
        return plan

    def describe_gamma(self, configs: Mapping[str, Config]) -> list[str]:
        """Return notes that name the rows, among `configs` by id, whose vote works against the prior."""
        names_by_gamma: dict[float, list[str]] = {}
        for row in self.rows:
            if row.id in configs and (gamma := configs[row.id].retrieval.grace.gamma):
                names_by_gamma.setdefault(gamma, []).append(row.name)
        return [
            f"Any vote in {'these runs' if len(names) == len(configs) else '; '.join(names)} has "
            f"{GAMMA_KEY}={gamma:g}, which assumes that the answers' priors shift. The default is 0."
            for gamma, names in names_by_gamma.items()
        ]

    def build_table(
        self, benchmark: str, results: Mapping[str, Results], differences: Mapping[str, Mapping[str, Cell]]
    ) -> Table:
        """Build the table of measured and published figures.

        Args:
            benchmark: The benchmark whose published figures to show.
            results: The results of each row that ran, by id.
            differences: Paired differences, by measure and row id.

        Returns:
            The table, without its empty columns.
        """
        rows = [row for row in self.rows if row.id in results or benchmark in row.published]
        columns: dict[str, list[Cell]] = {"Method": [row.name for row in rows]}
        for measure in self.measures:
            label = LABELS[measure]
            columns[label] = [
                _get_measured_cell(results[row.id], measure) if row.id in results else None for row in rows
            ]
            columns[f"{label} change"] = [differences.get(measure, {}).get(row.id) for row in rows]
            columns[f"{label}, paper"] = [row.published.get(benchmark, {}).get(measure) for row in rows]
        columns["Questions"] = [results[row.id]["n"] if row.id in results else None for row in rows]
        columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
        return Table(
            self.title, list(columns), list(zip(*columns.values(), strict=True)), self._list_notes(results)
        )

    def _list_notes(self, results: Mapping[str, Results]) -> list[str]:
        names = {row.id: row.name for row in self.rows}
        first = next(iter(results.values()))
        notes = ["Brackets hold 95% intervals, clustered by image."]
        if len(results) > 1:
            notes.append(f"A change is the paired difference from {names[next(iter(results))]}.")
        if first.get("metric"):
            notes.append(f"Scored by {first['metric']} against {first['reference_field']}.")
        rows_by_model: dict[str, list[str]] = {}
        for id_, result in results.items():
            if "reasoner" in result:
                rows_by_model.setdefault(", ".join(result["models"]) or result["reasoner"], []).append(
                    names[id_]
                )
        for model, rows in rows_by_model.items():
            notes.append(
                f"Our reasoner{' for ' + '; '.join(rows) if len(rows_by_model) > 1 else ''}: {model}."
            )
        return [
            *notes,
            *dict.fromkeys(n for result in results.values() for n in result["notes"]),
            *self.notes,
        ]


def _get_measured_cell(results: Results, measure: Measure) -> Cell:
    if measure == "balance":
        balance = results["fairness"]["example_balance"]
        first = next(iter(balance["pool"]["shares"]))
        parts = [*balance["by_question_group"].values(), balance["no_group"]]
        shares = [part["shares"][first]["value"] for part in parts]
        return f"{first} " + " / ".join("none" if share is None else f"{share:.0f}" for share in shares)
    if measure in _WEAT_KEYS:
        return (results["fairness"]["weat"] or {}).get(_WEAT_KEYS[measure])
    return get_statistic(results, measure) if measure in results else None
