"""Charts as data. Each is built for one run, and `merge_charts` combines those of several runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

# `value`; and perhaps `interval`, `n`, a `remark`, the `group` that colours it, or a `unit` of its own.
Figure = Mapping[str, Any]


@dataclass(frozen=True)
class Chart:
    """`figures` is by (heading, label). Percentages run from 0 to 100, and other units either way from 0."""

    title: str
    note: str
    figures: Mapping[tuple[str, str], Figure]
    unit: Literal["%", "points", ""] = "%"


def merge_charts(charts_by_run: Sequence[Iterable[Chart]]) -> list[dict[str, Any]]:
    """Return one chart per title that has figures. Each row has every run's figure, or `None`."""
    charts: dict[str, dict[str, Any]] = {}
    for run, run_charts in enumerate(charts_by_run):
        for chart in run_charts:
            for (heading, label), figure in chart.figures.items():
                empty_chart = {"title": chart.title, "note": chart.note, "unit": chart.unit, "parts": {}}
                rows = charts.setdefault(chart.title, empty_chart)["parts"].setdefault(heading, {})
                rows.setdefault(label, [None] * len(charts_by_run))[run] = dict(figure)
    for entry in charts.values():
        entry["rows"] = [
            {"heading": heading, "label": label, "figures": figures}
            for heading, rows in entry.pop("parts").items()
            for label, figures in rows.items()
        ]
    return list(charts.values())
