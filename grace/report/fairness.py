"""The fairness measures as charts. `docs/fairness.md` defines them."""

from collections.abc import Iterator, Mapping
from typing import Any

from grace.evaluation.layouts import BY_CONSTRUCTION_NOTE, LABELS, format_weat_label
from grace.report.charts import Chart, Figure
from grace.report.view import Overview

_Figures = dict[tuple[str, str], Figure]


def describe_group_source(run: Overview) -> str:
    """Return the introduction of the fairness section."""
    fairness = run.results["fairness"]
    source = (
        "Groups are those of the records' group field."
        if fairness["group_source"] == "field"
        else f"Groups ({fairness['attribute']}) are inferred from the words of each question and any "
        "caption, not from who is in the photo."
    )
    return f"{source} An interval that includes zero is no evidence of fairness: look at its width."


def build_fairness_charts(run: Overview) -> Iterator[Chart]:
    """Yield a chart for each fairness measure that the run has."""
    fairness = run.results["fairness"]
    accuracy, parity = fairness["accuracy"], fairness["demographic_parity"]
    yield Chart(
        "Accuracy by group",
        "Is one group answered better? Groups get different questions, so a gap can come from the data.",
        _build_group_figures("Equal subsets", accuracy["equal_subsets"])
        | _build_group_figures("All questions", accuracy["all_questions"]),
    )
    if balance := fairness.get("example_balance"):
        note = "Whom do the retrieved examples show? Shares are of the examples that have a group."
        yield Chart("Balance of the examples", note, _build_balance_figures(balance))
    rates = _build_group_figures("Says “yes” to a yes/no question", parity["yes"])
    for answer, spread in parity["answers"].items():
        rates |= _build_group_figures(f"Answers “{answer}”", spread)
    yield Chart(
        "Demographic parity",
        "Does one group get some answers more often? These differ most among many, so treat them as leads.",
        rates,
    )
    if weat := fairness.get("weat"):
        note = (
            "Do the graph's node features hold stereotypes? With 8 + 8 words, chance alone gives an effect "
            "size of about ±0.4. A control should keep its own. This says nothing of the reasoner."
        )
        if any(test["by_construction"] for test in weat["tests"].values()):
            note += f" {BY_CONSTRUCTION_NOTE}"
        yield Chart("Word associations (WEAT)", note, _build_weat_figures(weat["tests"]), "")
    if audit := run.audit:
        note = f"What changes when only the {audit['attribute']} words do? Photos stay as they are."
        changes = {
            ("", LABELS[name]): change | {"n": None, "remark": f"{change['count']:,} of {change['total']:,}"}
            for name, change in audit["changes"].items()
        }
        yield Chart("Swap audit", note, changes)


def _build_group_figures(heading: str, spread: Mapping[str, Any]) -> _Figures:
    figures: _Figures = {(heading, name): part | {"group": name} for name, part in spread["groups"].items()}
    if gap := spread["gap"]:
        figures[heading, "Gap"] = gap | {"n": None, "unit": "points", "remark": " − ".join(gap["between"])}
    return figures


def _build_balance_figures(balance: Mapping[str, Any]) -> _Figures:
    parts = {
        f"For questions of the group {name}": part for name, part in balance["by_question_group"].items()
    }
    parts["For questions with no group"] = balance["no_group"]
    pool = balance["pool"]
    parts["In the whole pool"] = pool | {"shares": {name: {"value": v} for name, v in pool["shares"].items()}}
    return {
        (heading, name): share | {"group": name}
        for heading, part in parts.items()
        if part["examples"]
        for name, share in part["shares"].items()
    }


def _build_weat_figures(tests: Mapping[str, Any]) -> _Figures:
    figures: _Figures = {}
    for name, test in sorted(tests.items(), key=lambda item: item[1]["control"]):
        p = f"p = {test['p_value']:.4f}" if test["p_value"] >= 1e-4 else "p < 0.0001"
        figure = {"value": test["effect_size"], "remark": f"gap {test['gap']:.3f}, {p}"}
        figures["Control" if test["control"] else "", format_weat_label(name, test)] = figure
    return figures
