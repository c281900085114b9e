"""The headline figures, and accuracy by kind of question."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from grace.evaluation.layouts import LABELS, get_statistic
from grace.evaluation.results import Results
from grace.report.charts import Chart, Figure

Comparison = Mapping[str, Any]  # What `compare` gives for the other run and then the report's own.

_TILES = {  # The unit and the meaning of each.
    "accuracy": ("%", "The answers' mean score, with its 95% interval."),
    "head": ("%", "Accuracy where the right answer is a common one."),
    "tail": ("%", "Accuracy where the right answer is a rare one."),
    "delta": ("%", "100 × (head − tail) / tail. Lower is better."),
    "calibration_error": ("points", "How far confidence is from accuracy. Lower is better."),
    "accepted_share": ("%", "Answers confident enough to use without a check."),
    "accepted_accuracy": ("%", "The mean score of the answers that need no review."),
    "hit_rate": ("%", "Questions with a right answer among their examples."),
    "group_gap": ("points", "From the group answered best to the one answered worst."),
    "weat": ("", "Stereotypes in the graph's features. Lower is better."),
}
_NAMES = LABELS | {"group_gap": "Accuracy gap between groups", "weat": "WEAT effect size"}


def build_tiles(runs: Sequence[Results], comparison: Comparison | None) -> list[dict[str, Any]]:
    """Each run's headline figures. Those that the `comparison` has are on the questions that both share."""
    headlines = [_collect_headline_figures(results) for results in runs]
    tiles = []
    for name, (unit, meaning) in _TILES.items():
        figures, difference = [each.get(name) for each in headlines], None
        if comparison and name in comparison["measures"]:
            other, this = comparison["measures"][name]
            figures, difference = [_extract_figure(this), _extract_figure(other)], this["difference"]
        if any(each and each["value"] is not None for each in figures):
            tile = {"label": _NAMES[name], "unit": unit, "meaning": meaning}
            tiles.append(tile | {"figures": figures, "difference": difference})
    return tiles


def _extract_figure(entry: Figure) -> Figure:
    return {key: entry[key] for key in ("value", "interval", "n")}


def _collect_headline_figures(results: Results) -> dict[str, Figure | None]:
    figures: dict[str, Figure | None] = {
        name: get_statistic(results, name) | {"n": n} for name, n in results["counts"].items()
    }
    if not results["shots"]:
        figures.pop("hit_rate", None)
    fairness = results["fairness"]
    if gap := fairness["accuracy"]["equal_subsets"]["gap"]:
        figures["group_gap"] = gap | {"remark": " − ".join(gap["between"])}
    if weat := fairness.get("weat"):
        figures["weat"] = {"value": weat["effect_size"]}
    return figures


def build_score_charts(results: Results) -> Iterator[Chart]:
    """Yield a chart of accuracy for each breakdown."""
    for field, parts in results["breakdowns"].items():
        largest_first = sorted(parts.items(), key=lambda part: -part[1]["n"])
        figures = {("", name): part for name, part in largest_first}
        yield Chart(f"Accuracy by {field.replace('_', ' ')}", "The commonest type comes first.", figures)


def build_difference_chart(comparison: Comparison, names: Sequence[str]) -> Chart:
    """Build the chart of paired differences between the two runs `names`."""
    figures = {
        ("", LABELS.get(name, f"Accuracy, {name}")): this["difference"]
        for name, (_, this) in comparison["measures"].items()
    }
    note = (
        f"{names[0]} minus {names[1]}, paired on the {comparison['n']:,} questions that both answered. "
        "Where an interval crosses zero, the difference may be chance."
    )
    return Chart("Differences between the runs", note, figures, "points")
