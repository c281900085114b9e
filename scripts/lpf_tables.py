"""Makes the LPF paper's Tables 1-3, a γ sweep, and its Fig. 3 and 4, on data whose answer priors shift.

Run again after an interruption, it goes on from the answers in --out and the weights in the cache.
"""

import argparse
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from lpf_figures import plot_answer_distributions, plot_attention
from lpf_study import ANSWER_TYPES, Figures, Method, Study

from grace.cli.options import parse_settings
from grace.core.config import load_config
from grace.core.errors import GraceError
from grace.core.files import write_bytes
from grace.evaluation.tables import Cell, Table

OTHER_LOSS = 1.0  # The most points that the chosen γ may lose on val's "other" questions.
_NAMES = {"updn": "UpDn", "ban": "BAN", "smrl": "S-MRL"}
_COLUMNS = ["Overall", "Yes/no", "Number", "Other"]


def choose_gamma(sweep: dict[float, Figures], baseline: Figures) -> float:
    """The best on val, overall, of those that keep "other"; if none does, the one that comes closest."""

    def rank_gamma(gamma: float) -> tuple[float, float]:
        val = sweep[gamma]["val"]
        return min(val["other"].value - baseline["val"]["other"].value + OTHER_LOSS, 0), val["overall"].value

    return max(sweep, key=rank_gamma)


def _format_answer_types(figures: Figures, split: str) -> list[Cell]:
    return [figures[split]["overall"].summary(), *(figures[split][kind].value for kind in ANSWER_TYPES)]


def _format_gap(figures: Figures, baseline: Figures, split: str, kind: str = "overall") -> Cell:
    result = figures[split][kind]
    return None if figures is baseline else result.subtract(baseline[split][kind], result.n).summary()


def _build_comparison(title: str, rows: list[tuple[str, Figures, Figures]]) -> Table:
    header = ["Model", *_COLUMNS, "Gap", "Gap on other", "Shuffled", "Shuffled, other"]
    return Table(
        title,
        header,
        [
            [
                name,
                *_format_answer_types(result, "test"),
                *(_format_gap(result, base, "test", kind) for kind in ("overall", "other")),
                *(result["shuffled"][kind].value for kind in ("overall", "other")),
            ]
            for name, result, base in rows
        ],
    )


def build_tables(study: Study, sweep: dict[float, Figures], gamma: float) -> Iterator[Table]:
    base, lpf = study.evaluate(Method()), f"+ LPF, γ = {gamma:g}"
    yield Table(
        f"γ sweep of UpDn + LPF; val chooses {gamma:g}",
        ["γ", "Val", "Val gap on other", *(f"Test {c.lower()}" for c in _COLUMNS), "Shuffled", "Held-out"],
        [
            [
                f"{value:g}",
                result["val"]["overall"].summary(),
                _format_gap(result, base, "val", "other"),
                *_format_answer_types(result, "test"),
                *(result[split]["overall"].value for split in ("shuffled", "held-out")),
            ]
            for value, result in sorted(({0.0: base} | sweep).items())
        ],
    )
    rows = []
    for model, name in _NAMES.items():
        plain = study.evaluate(Method(model))
        rows += [(name, plain, plain), (f"{name} {lpf}", study.evaluate(Method(model, "lpf", gamma)), plain)]
    rows.append(("UpDn + RUBi", study.evaluate(Method(loss="rubi")), base))
    yield _build_comparison("Table 2: other models, on test", sorted(rows, key=lambda row: row[0]))
    variants = {
        f"UpDn + {name}, γ = 1": study.evaluate(Method(loss=name.lower(), gamma=1.0))
        for name in ("precomputed", "focal", "LPF")
    }
    rows = [(name, result, base) for name, result in ({"UpDn": base} | variants).items()]
    yield _build_comparison("Table 3: where α comes from, on test", rows)
    methods = {
        "Prior": study.evaluate_prior(0),
        "Inverted prior": study.evaluate_prior(1),
        "UpDn": base,
        "UpDn + RUBi": study.evaluate(Method(loss="rubi")),
        "UpDn + LMH": study.evaluate(Method(loss="lmh")),
        "UpDn + LMH + CSS": study.evaluate(Method(loss="lmh", css=True)),
        "UpDn + LPF, γ = 1": study.evaluate(Method(loss="lpf", gamma=1.0)),
        f"UpDn {lpf}": sweep[gamma],
    }
    yield _build_comparison(
        "Table 1: methods, on test", [(name, result, base) for name, result in methods.items()]
    )
    yield Table(
        "Table 1, continued: on held-out training images",
        ["Model", *_COLUMNS, "Gap"],
        [
            [name, *_format_answer_types(result, "held-out"), _format_gap(result, base, "held-out")]
            for name, result in methods.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a directory with train, val and test .jsonl or .jsonl.gz files"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/lpf"), help="gets tables.md and the figures")
    parser.add_argument("--gammas", type=float, nargs="+", default=[1.0, 2.0, 3.0, 5.0], help="the sweep")
    parser.add_argument("--config", help="a config from configs/, or a YAML file")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE", help="one setting; repeat for more")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    try:
        study = Study(args.data, args.out, load_config(args.config, parse_settings(args.set)))
        baseline = study.evaluate(Method())
        sweep = {gamma: study.evaluate(Method(loss="lpf", gamma=gamma)) for gamma in args.gammas}
        gamma = choose_gamma(sweep, baseline)
        pair = {"UpDn": Method(), "+ LPF": Method(loss="lpf", gamma=gamma)}
        plot_answer_distributions(study, pair, args.out / "lpf-answers.png")
        plot_attention(study, pair, args.out / "lpf-attention.png")
        sizes = ", ".join(
            f"{name} {len(rs):,}" for name, rs in ({"train": study.train} | study.splits).items()
        )
        parts = [f"Questions: {sizes}. Brackets hold 95% intervals, clustered by image; gaps are paired."]
        for table in build_tables(study, sweep, gamma):
            parts.append(table.render("markdown"))
            print(parts[-1], end="\n\n", flush=True)
        write_bytes(args.out / "tables.md", "\n\n".join(parts).encode() + b"\n")
    except GraceError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
