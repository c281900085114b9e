"""Runs an experiment's rows on a benchmark, and makes its table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from grace.core.config import Settings, load_config
from grace.core.errors import ConfigError
from grace.core.files import PathLike, write_bytes
from grace.datasets.benchmarks import find_benchmark
from grace.evaluation.experiments import Experiment, get_benchmark_defaults
from grace.evaluation.results import Results
from grace.evaluation.scorers import validate_scoring_options
from grace.evaluation.splits import prepare_splits
from grace.evaluation.tables import Cell, Table
from grace.inference.components import parse_arguments
from grace.pipeline.build import build_graphs
from grace.pipeline.compare import compare
from grace.pipeline.evaluate import evaluate
from grace.pipeline.retrieve import retrieve
from grace.pipeline.run import check_settings, run_all
from grace.reasoners.base import Reasoner
from grace.reasoners.client.budget import Budget, Estimate

log = logging.getLogger(__name__)

_TABLE_FILES = {"table.md": "markdown", "table.tex": "latex", "table.csv": "csv"}


@dataclass(frozen=True)
class ExperimentResult:
    table: Table
    results: dict[str, Results]  # What `evaluate` returned for each row, by id.


def run_experiment(
    experiment: PathLike,
    benchmark: str,
    folder: PathLike,
    *,
    out: PathLike | None = None,
    rows: Sequence[str] = (),
    sample: int | None = None,
    pool_sample: int | None = None,
    split: str = "test",
    knowledge: Sequence[PathLike] = (),
    reasoner: str | Reasoner | None = None,
    model: str | None = None,
    base_url: str | None = None,
    limit: int | None = None,
    fast: bool | None = None,
    reference_field: str = "answers",
    examples_only: bool = False,
    dry_run: bool = False,
    max_cost: float | None = None,
    config: PathLike | None = None,
    settings: Settings | None = None,
) -> ExperimentResult | Estimate:
    """Run each row of an experiment on a benchmark, and write its table.

    Args:
        experiment: The name of a file in `configs/ablations/`, or a YAML file.
        benchmark: The benchmark's name. "vqacp" and "gqa-ood" default to `retrieval.grace.gamma=1`.
        folder: A directory of official files or record files.
        out: The directory for the table and for one run directory per row.
        rows: The ids of the rows to run; by default, all that are not optional.
        sample: The sample size of each split.
        pool_sample: Another sample size for the pool.
        split: "test" or "val".
        knowledge, reasoner, model, base_url, limit, fast, reference_field: As for `run_all`, in every row.
        examples_only: Report only the measures that need no reasoner.
        dry_run: Estimate the calls of all rows, and make none.
        max_cost: The spending limit of all rows together.
        config: A config file, or the name of a shipped config.
        settings: Config overrides.

    Returns:
        The table and each row's results, or the estimate for a dry run.

    Raises:
        GraceError: If an option or a row is invalid, or a run fails.
    """
    validate_scoring_options(benchmark, reference_field)
    spec = Experiment.load(experiment)
    if examples_only:
        spec = spec.drop_answer_measures()
    settings, components = parse_arguments(
        settings, reasoner=reasoner, model=model, base_url=base_url, fast=fast, max_cost=max_cost
    )
    plan = spec.plan(rows, settings, get_benchmark_defaults(benchmark, config))
    configs = [
        load_config(config, row_settings) for row_settings in plan.values()
    ]  # Validates every row before any runs.
    if spec.needs_answers:
        for row_config in configs:
            check_settings(row_config, components)
    elif limit is not None:
        raise ConfigError("--limit is for answers, and this experiment needs none. Use --sample instead.")
    shared_config = load_config(config, settings)
    limits = [row.reasoner.max_cost for row in configs if row.reasoner.max_cost is not None]
    budget = Budget(min(limits, default=None))
    out = Path("runs", benchmark, Path(experiment).stem) if out is None else Path(out)
    train, test = prepare_splits(
        benchmark,
        Path(folder),
        out / "_records",
        split=split,
        sample=sample,
        pool_sample=pool_sample,
        seed=shared_config.seed,
        skip_bad=shared_config.skip_bad,
    )

    results: dict[str, Results] = {}
    estimate = Estimate()
    scoring: dict[str, Any] = {"benchmark": benchmark, "reference_field": reference_field}
    for row_number, (id_, row_settings) in enumerate(plan.items(), 1):
        log.info("Row %d of %d: %s.", row_number, len(plan), id_)
        run = out / id_
        options: dict[str, Any] = {
            "reasoner": components.reasoner,
            "budget": budget,
            "dry_run": dry_run,
            "config": config,
        }
        if spec.needs_answers:
            result = run_all(
                train, test, knowledge, run=run, limit=limit, settings=row_settings, **options, **scoring
            )
        else:
            result = build_graphs(train, test, knowledge, run=run, settings=row_settings, **options)
            if not dry_run:
                retrieve(run=run)
                result = evaluate(run=run, examples_only=True)
        if isinstance(result, Estimate):
            estimate += result
        else:
            results[id_] = result
    if dry_run:
        return estimate

    table = spec.build_table(benchmark, results, _compute_paired_differences(spec, out, results, scoring))
    gamma_notes = spec.describe_gamma(dict(zip(plan, configs, strict=True)))
    source = (
        f"{find_benchmark(benchmark).title}'s scorer on the {split} split of {Path(folder).resolve().name}"
    )
    table = replace(
        table, notes=[f"{source}{', sampled' if sample or pool_sample else ''}.", *table.notes, *gamma_notes]
    )
    for file, table_format in _TABLE_FILES.items():
        write_bytes(out / file, f"{table.render(table_format)}\n".encode())
    log.info("The runs and %s are in %s.", ", ".join(_TABLE_FILES), out)
    return ExperimentResult(table, results)


def _compute_paired_differences(
    spec: Experiment, out: Path, results: dict[str, Results], scoring: dict[str, Any]
) -> dict[str, dict[str, Cell]]:
    """Each row's paired difference from the first, in accuracy or, without answers, in hit rate."""
    ids = list(results)
    if len(ids) < 2 or not results[ids[0]]["n"]:
        return {}
    measure = "accuracy" if spec.needs_answers else "hit_rate"
    comparison = compare([out / id_ for id_ in ids], examples_only=not spec.needs_answers, **scoring)
    return {
        measure: {id_: e["difference"] for id_, e in zip(ids, comparison["measures"][measure], strict=True)}
    }
