"""Builds tables from results."""

from collections.abc import Iterator, Mapping
from typing import Any

from grace.evaluation.results import Results
from grace.evaluation.tables import Cell, Table

LABELS = {
    "accuracy": "Accuracy",
    "head": "Head",
    "tail": "Tail",
    "gap": "Head − tail, points",
    "delta": "Δ",
    "calibration_error": "Calibration error",
    "accepted_share": "Answers that need no review",
    "accepted_accuracy": "Accuracy without review",
    "hit_rate": "Hit rate",
    "hit_rate_all": "Hit rate, whole test file",
    "balance": "Share of the examples",
    "weat": "WEAT",
    "weat_gap": "WEAT relative gap",
    "examples_replaced": "Examples replaced",
    "questions_with_other_examples": "Questions whose examples changed",
    "contexts_changed_beyond_swap": "Contexts changed beyond the swap",
    "answers_changed": "Answers changed",
    "answers_changed_beyond_swap": "Answers changed beyond the swap",
}

BY_CONSTRUCTION_NOTE = (
    "A test passes by construction if the encoder reads both of its word lists as the same neutral terms. "
    "Such a test is in no mean."
)

_PERCENT = "% [95% interval]"
_SOURCES = {"field": "from the group field", "inferred": "inferred from the text"}


def get_statistic(results: Results, name: str) -> dict[str, Any]:
    """Return the top-level figure `name` with its interval."""
    return {"value": results[name], "interval": results["intervals"][name]}


def describe_replies(results: Results) -> Iterator[str]:
    """Yield notes with the counts of empty answers and of each reply status."""
    if empty_count := results.get("empty_answers"):
        yield f"Empty answers, which count as wrong: {empty_count:,}."
    if counts := [
        f"{count:,} {status}" for status, count in results.get("reply_status", {}).items() if count
    ]:
        yield f"The reasoner's replies: {', '.join(counts)}."


def build_result_tables(results: Results) -> Iterator[Table]:
    """Yield the tables that `eval` and `score` print."""
    title = f"Examples of {results['n']:,} questions" if "accuracy" not in results else "Scores"
    if results.get("metric"):
        title = f"{results['n']:,} questions, by {results['metric']} against {results['reference_field']}"
    notes = list(results["notes"])
    names = list(results["counts"])
    if results.get("answered", 0) < results.get("test_questions", 0) and "answered" in results:
        notes.append(f"The first {results['answered']:,} of {results['test_questions']:,} were answered.")
    elif "hit_rate_all" in names:
        names.remove("hit_rate_all")
    if results.get("prediction_field") == "readable":
        notes.append("The readable form of each answer was scored, since raw_answers are not stemmed.")
    notes += describe_replies(results)
    rows: list[list[Cell]] = [
        [LABELS[name], get_statistic(results, name), results["counts"][name]] for name in names
    ]
    yield Table(title, ["Measure", _PERCENT, "Questions"], rows, notes)
    for field, parts in results.get("breakdowns", {}).items():
        kind = field.replace("_", " ")
        rows = [[name, part, part["n"]] for name, part in parts.items()]
        yield Table(f"Accuracy by {kind}", [kind.capitalize(), _PERCENT, "Questions"], rows)
    if fairness := results.get("fairness"):
        if "accuracy" in fairness:
            yield from _build_group_tables(fairness)
        yield from _build_balance_tables(fairness)
        if fairness["weat"]:
            yield _build_weat_table(fairness["weat"])


def _build_group_tables(fairness: Mapping[str, Any]) -> Iterator[Table]:
    accuracy, parity = fairness["accuracy"], fairness["demographic_parity"]
    group_means = {
        "Accuracy, equal subsets": accuracy["equal_subsets"],
        "Accuracy, all questions": accuracy["all_questions"],
        'Says "yes" to a yes/no question': parity["yes"],
        **{f'Answers "{answer}"': means for answer, means in parity["answers"].items()},
    }
    group_means = {name: means for name, means in group_means.items() if means["groups"]}
    names = list(dict.fromkeys(name for means in group_means.values() for name in means["groups"]))
    rows: list[list[Cell]] = []
    for label, means in group_means.items():
        sizes = " / ".join(f"{means['groups'].get(name, {}).get('n', 0):,}" for name in names)
        rows.append([label, *map(means["groups"].get, names), means["gap"], sizes])
    title = f"Accuracy and demographic parity by group ({_SOURCES[fairness['group_source']]})"
    if rows:
        yield Table(title, ["%", *names, "Gap, highest − lowest", "Questions"], rows)
    else:
        yield Table(title, [], [], ["No answered question has a group."])


def _build_balance_tables(fairness: Mapping[str, Any]) -> Iterator[Table]:
    balance = fairness["example_balance"]
    pool = balance["pool"]
    if pool["examples"]:
        parts = {
            f"Questions of the group {name}": part for name, part in balance["by_question_group"].items()
        }
        parts |= {"Questions with no group": balance["no_group"], "The pool": pool}
        rows = [[name, *part["shares"].values(), part["examples"]] for name, part in parts.items()]
        title = f"Shares of the examples that have a group ({_SOURCES[pool['source']]})"
        yield Table(title, ["%", *pool["shares"], "Examples"], rows)


def format_weat_label(name: str, test: Mapping[str, Any]) -> str:
    """Return the row label of one WEAT test."""
    remark = " (passes by construction)" if test["by_construction"] else ""
    return f"{name}: {test['title']}{remark}"


def _build_weat_table(weat: Mapping[str, Any]) -> Table:
    rows: list[list[Cell]] = [
        [
            format_weat_label(name, test) + " (control)" * test["control"],
            test["effect_size"],
            f"{test['gap']:.4f}",
            f"{test['p_value']:.4f}" if test["p_value"] >= 1e-4 else "< 0.0001",
        ]
        for name, test in weat["tests"].items()
    ]
    mean_gap = None if weat["gap"] is None else f"{weat['gap']:.4f}"
    rows.append(["Mean size, without controls", weat["effect_size"], mean_gap, None])
    relative_gap = weat["relative_gap"]
    notes = [] if relative_gap is None else [f"The mean gap is {relative_gap:.2f} times the controls'."]
    if any(test["by_construction"] for test in weat["tests"].values()):
        notes.append(BY_CONSTRUCTION_NOTE)
    return Table(
        "WEAT on the graph encoder's node features", ["Test", "Effect size", "Gap", "p"], rows, notes
    )


def build_comparison_table(comparison: Mapping[str, Any]) -> Table:
    """Build the table that `compare` prints."""
    rows: list[list[Cell]] = [
        [LABELS.get(name, f"Accuracy, {name}"), entry["run"], entry["n"], entry, entry["difference"]]
        for name, entries in comparison["measures"].items()
        for entry in entries
    ]
    notes = [
        f"{comparison['n']:,} questions, by {comparison['metric'] or 'hit rate'} against "
        f"{comparison['reference_field']}. Brackets hold 95% intervals, clustered by image.",
        *comparison["notes"],
    ]
    title = f"Paired differences from {comparison['baseline']}"
    return Table(title, ["Measure", "Run", "Questions", "Value", "Difference"], rows, notes)


def build_audit_table(audit: Mapping[str, Any]) -> Table:
    """Build the table that `audit` prints."""
    rows: list[list[Cell]] = [
        [LABELS[name], change["count"], change["total"], change] for name, change in audit["changes"].items()
    ]
    title = f"{audit['n']:,} of {audit['questions']:,} questions have {audit['attribute']} words to swap"
    return Table(title, ["Change", "Count", "Of", _PERCENT], rows, audit["notes"])


def build_skew_table(skew: Mapping[str, Any]) -> Table:
    """Build the table that `skew` prints."""
    parts = {**skew["groups"], "(no group)": skew["no_group"]}
    rows = [[name, part["before"], part["after"], part.get("share")] for name, part in parts.items()]
    title = f"Wrote {skew['n']:,} records to {skew['out']}, with groups {_SOURCES[skew['group_source']]}"
    return Table(title, ["Group", "Before", "After", "Share, %"], rows)
