"""The LPF paper's Fig. 3 and Fig. 4, for `lpf_tables.py`."""

import random
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from lpf_study import Method, Study
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from grace.core.records import Record
from grace.text.answers import get_majority_answer

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9")
_STYLE: dict[str, Any] = {"fontsize": 8, "parse_math": False}


def plot_answer_distributions(study: Study, methods: dict[str, Method], path: Path) -> None:
    """For the most frequent test question types: the answers in training, in the test and of each method."""
    test = study.splits["test"]
    sources = {
        name: (records, [get_majority_answer(r.answers or ()) for r in records])
        for name, records in (("Train", study.train), ("Test", test))
    }
    sources |= {name: (test, study.predict_answers(method)["test"]) for name, method in methods.items()}
    kinds = [kind for kind, _ in Counter(record.question_type for record in test).most_common(4)]
    figure = Figure(figsize=(3 * len(kinds), 3.4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0], kinds, strict=True):
        counts = [
            Counter(answer for r, answer in zip(*source, strict=True) if r.question_type == kind)
            for source in sources.values()
        ]
        totals = np.array([max(count.total(), 1) for count in counts])
        both = {a: counts[0][a] / totals[0] + counts[1][a] / totals[1] for a in counts[0] + counts[1]}
        bottom = np.zeros(len(counts))
        for answer, colour in zip(sorted(both, key=lambda a: -both[a]), _COLOURS, strict=False):
            shares = 100 * np.array([count[answer] for count in counts]) / totals
            axes.bar(list(sources), shares, bottom=bottom, color=colour, label=answer)
            bottom += shares
        axes.bar(list(sources), 100 - bottom, bottom=bottom, color="#dddddd", label="the rest")
        axes.set_title(f"“{kind} …”", **_STYLE | {"fontsize": 10})
        axes.tick_params(labelsize=8)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3, fontsize=8, frameon=False)
    figure.axes[0].set_ylabel("% of the answers", **_STYLE)
    figure.savefig(path, dpi=90)


def plot_attention(study: Study, methods: dict[str, Method], path: Path) -> None:
    """Test questions drawn at random: three that only the second method gets right, and one the reverse."""
    test = study.splits["test"]
    first, second = (
        study.compute_scores("test", study.predict_answers(method)) for method in methods.values()
    )
    legible = np.array([_is_legible(record) for record in test])
    rng, chosen = random.Random(study.config.seed), []
    for right, wrong, count in ((second, first, 3), (first, second, 1)):
        indices = np.flatnonzero(legible & (right == 1) & (wrong == 0)).tolist()
        chosen += [test[index] for index in rng.sample(indices, min(count, len(indices)))]
    figure = Figure(figsize=(3 * max(len(chosen), 1), 5.6), layout="constrained")
    if chosen:
        grid = figure.subplots(2, len(chosen), squeeze=False)
        for row, (name, method) in zip(grid, methods.items(), strict=True):
            model = study.fit_model(method)
            predictions = model.predict(chosen, top=1)
            for axes, record, best, attention in zip(
                row, chosen, predictions.best, predictions.attention, strict=True
            ):
                _draw_boxes(axes, record, attention)
                axes.set_xlabel(f"{name}: {model.answers[best[0]]}", **_STYLE | {"fontsize": 10})
        for axes, record in zip(grid[0], chosen, strict=True):
            question = textwrap.fill(record.question, 40)
            axes.set_title(f"{question}\nReference: {get_majority_answer(record.answers or ())}", **_STYLE)
    figure.savefig(path, dpi=90)


def _is_legible(record: Record) -> bool:
    objects = record.objects or ()
    return 2 <= len({item.label for item in objects}) <= len(objects) <= 6 and all(o.box for o in objects)


def _draw_boxes(axes: Axes, record: Record, attention: np.ndarray) -> None:
    for item, share in zip(record.objects or (), attention.tolist(), strict=False):
        assert item.box
        x0, y0, x1, y1 = item.box
        fill = (0.84, 0.37, 0, 0.7 * min(share, 1))
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, facecolor=fill, edgecolor="#555555"))
        if share >= 0.1 or (x1 - x0) * (y1 - y0) >= 0.05:  # Labels of small boxes would overlap.
            axes.text(min(x0, 0.7) + 0.01, y0 + 0.01, f"{item.label} {share:.2f}", va="top", **_STYLE)
    axes.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[])
