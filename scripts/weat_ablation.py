"""Trains the graph model with and without each fairness device, and prints WEAT for each.

    python scripts/weat_ablation.py TRAIN [--knowledge PATH]... [--seeds 3] [--other-seeds 1]

Nothing is retrieved or answered, and no photo is read, so TRAIN needs captions or objects.
"""

import argparse
import logging
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from grace.compute.device import choose_device
from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.config.load import load_config
from grace.core.errors import ConfigError, GraceError
from grace.core.records import read_records
from grace.evaluation.tables import Table
from grace.evaluation.weat import WeatSuite, run_weat_suite
from grace.graphs.infer import compute_word_features
from grace.graphs.inputs import GraphInputBuilder, GraphInputs
from grace.graphs.losses import compute_affinity
from grace.graphs.regions import build_node_layout
from grace.graphs.train import create_graph_model, train_graph_model
from grace.graphs.vae import GraphVAE
from grace.knowledge.base import KnowledgeBase
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon

log = logging.getLogger("weat_ablation")

NO_TERMS, NO_DIRECTIONS = {"graph.blinding.neutral_terms": False}, {"graph.blinding.directions": 0}


def build_paper_settings(*, semantic: int, structural: int) -> dict[str, Any]:
    return {"graph.losses": {"semantic": semantic, "structural": structural}} | NO_TERMS | NO_DIRECTIONS


BASELINE, DEFAULT = "L_R", "Default"
MODELS: dict[str, dict[str, Any]] = {
    BASELINE: build_paper_settings(semantic=0, structural=0),
    DEFAULT: {},
    "L_R + L_S": build_paper_settings(semantic=1, structural=0),
    "L_R + L_T": build_paper_settings(semantic=0, structural=1),
    "L_R + L_S + L_T": build_paper_settings(semantic=1, structural=1),
    "Default, no directions": NO_DIRECTIONS,
    "Default, no neutral terms": NO_TERMS,
}
GRAPH_SAMPLE_SIZE = 256  # Graphs on which M is measured.

Figures = dict[str, dict[str, float]]  # By table, then by column.


@torch.inference_mode()
def measure_edges(model: GraphVAE, inputs: GraphInputs, device: torch.device) -> dict[str, float]:
    graphs = np.random.default_rng(0).permutation(len(inputs.layout.sizes))[:GRAPH_SAMPLE_SIZE]
    batch = inputs.gather_batch(graphs, device)
    graph = model.encode_graph(batch)
    edges = torch.stack([graph.connectivity[graph.pairs], compute_affinity(batch)[graph.pairs]])
    return {
        "Mean": edges[0].mean().item(),
        "Standard deviation": edges[0].std().item(),
        "Correlation with the input's affinity": edges.corrcoef()[0, 1].item(),
    }


def measure_weat(name: str, model: GraphVAE, input_builder: GraphInputBuilder, config: Config) -> Figures:
    attribute, embed = input_builder.lexicon.attribute, partial(compute_word_features, model, input_builder)
    result = run_weat_suite(
        WeatSuite.load(name), attribute, embed, permutations=config.evaluation.permutations, seed=config.seed
    )
    if result is None:
        raise ConfigError(f"No test of {name} is about {attribute}. Give other lists with --weat.")

    def collect_by_test(key: str) -> dict[str, float]:
        return {test: figures[key] or 0.0 for test, figures in result["tests"].items()}

    return {
        f"{name}: gap": {"Relative gap": np.nan if result["relative_gap"] is None else result["relative_gap"]}
        | collect_by_test("gap"),
        f"{name}: effect size, 0 where a test passes by construction": collect_by_test("effect_size"),
        f"{name}: two-sided p": collect_by_test("p_two_sided"),
    }


def train_variants(args: argparse.Namespace) -> Iterator[tuple[str, Figures]]:
    base, cache = load_config(args.config), Cache()
    lexicon, device = Lexicon.load(base.groups), choose_device(base.device)
    layout, regions = build_node_layout(read_records(args.train, "pool"), {}, base.graph)
    encoder = TextEncoder(base.encoder, cache, device=base.device)
    knowledge = KnowledgeBase.from_files(args.knowledge, encoder, cache, base.knowledge)
    inputs_by_blinding: dict[object, tuple[GraphInputBuilder, GraphInputs]] = {}
    for name, settings in MODELS.items():
        config = load_config(None, settings, base=base)
        for seed in range(args.seeds if name in (BASELINE, DEFAULT) else args.other_seeds):
            if config.graph.active_blinding not in inputs_by_blinding:
                input_builder = GraphInputBuilder.fit(
                    layout, regions, encoder, knowledge, lexicon, config.graph
                )
                inputs_by_blinding[config.graph.active_blinding] = (
                    input_builder,
                    input_builder(layout, regions),
                )
            input_builder, inputs = inputs_by_blinding[config.graph.active_blinding]
            model = create_graph_model(config.graph, seed, device)
            with tempfile.TemporaryDirectory() as scratch:
                train_graph_model(
                    model, inputs, config.graph, seed=seed, checkpoint=Path(scratch, "checkpoint")
                )
            figures: Figures = {}
            for suite in args.weat or ("caliskan", "validation"):
                figures |= measure_weat(suite, model, input_builder, config)
            gaps = next(iter(figures.values())).items()
            log.warning("%s, seed %d. %s", name, seed, ", ".join(f"{key}: {gap:.3f}" for key, gap in gaps))
            yield name, figures | {"M": measure_edges(model, inputs, device)}


def format_seed_range(values: Sequence[float]) -> str:
    """The mean, and the range over the seeds."""
    mean = f"{np.mean(values):.3f}"
    return mean if min(values) == max(values) else f"{mean} ({min(values):.3f} to {max(values):.3f})"


def build_tables(results: dict[str, list[Figures]]) -> Iterator[Table]:
    for title, columns in results[DEFAULT][0].items():
        rows: list[list[str | int]] = [
            [
                name,
                len(runs),
                *(format_seed_range([run[title][column] for run in runs]) for column in columns),
            ]
            for name, runs in results.items()
        ]
        yield Table(title, ["Model", "Seeds", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path, help="the pool's record file")
    parser.add_argument("--knowledge", action="append", default=[], help="a knowledge file or directory")
    parser.add_argument("--weat", action="append", help="word lists (default: caliskan and validation)")
    parser.add_argument("--config", help="a config file")
    parser.add_argument("--seeds", type=int, default=3, help="for L_R alone and for the default")
    parser.add_argument("--other-seeds", type=int, default=1, help="for the other models; 0 leaves them out")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    results: dict[str, list[Figures]] = {}
    try:
        for name, figures in train_variants(args):
            results.setdefault(name, []).append(figures)
    except GraceError as error:
        parser.exit(1, f"{error}\n")
    print("\n\n".join(table.render("markdown") for table in build_tables(results)))


if __name__ == "__main__":
    main()
