"""How each run was made, and what its figures exclude."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from grace.evaluation.layouts import describe_replies
from grace.report.privacy import get_file_name, redact_setting, strip_directory
from grace.report.view import Overview


def summarize_run(run: Overview) -> list[str]:
    """Return short labels for the method and the number of answers."""
    results, settings = run.results, run.settings
    if results.get("retriever"):
        model = settings["reasoner.model"] or settings["reasoner.name"]
        method = [f"{results['retriever']} retriever", f"{results['shots']} shots", strip_directory(model)]
    else:
        method = [f"{settings['vqa.model']} model", f"{settings['vqa.loss']} loss"]
        method += ["CSS"] if settings["vqa.css"] else []
    return [*method, f"{results['answered']:,} answered"]


def list_run_notes(run: Overview) -> Iterator[str]:
    """Yield notes on what the run's figures exclude."""
    results = run.results
    yield from results["notes"]
    answered, total = results["answered"], results["test_questions"]
    if answered < total:
        yield f"Only the first {answered:,} of {total:,} questions were answered."
    if results["empty_answers"] or sum(results["reply_status"].values()) > results["reply_status"]["ok"]:
        yield from describe_replies(results)


def build_setup_tables(runs: Sequence[Overview]) -> list[dict[str, Any]]:
    """Tables with a row for each name, and a column for each run."""
    parts: dict[str, Callable[[Overview], dict[str, Any]]] = {
        "Data and scoring": _describe_data,
        "Model revisions": lambda run: run.models,
        "Settings": lambda run: run.settings,
        "Package versions": lambda run: run.packages,
    }
    tables = []
    for title, part in parts.items():
        columns = [part(run) for run in runs]
        names = dict.fromkeys(name for column in columns for name in column)
        rows = [
            [strip_directory(name), *(redact_setting(name, column.get(name)) for column in columns)]
            for name in names
        ]
        if rows:
            tables.append({"title": title, "rows": rows})
    return tables


def _describe_data(run: Overview) -> dict[str, Any]:
    results, knowledge = run.results, Counter[str]()
    for path, count in run.built.get("knowledge", {}).items():
        knowledge[get_file_name(path)] += count
    facts = {
        "Pool records": run.built.get("pool"),
        "Test questions": results["test_questions"],
        "Answered": results["answered"],
        "Scored": results["n"],
        **{f"Bad {split} rows skipped": n for split, n in results.get("skipped", {}).items() if n},
        **{f"Replies with status {status}": n for status, n in results.get("reply_status", {}).items() if n},
        "Benchmark": results["benchmark"],
        "Metric": results["metric"],
        "Scorers": ", ".join(results.get("scorers") or ()) or None,
        "Reference field": results["reference_field"],
        **{f"Knowledge items from {name}": count for name, count in knowledge.items()},
    }
    return {name: f"{v:,}" if isinstance(v, int) else v for name, v in facts.items() if v is not None}
