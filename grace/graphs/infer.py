"""Runs a trained graph model over its inputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from grace.compute.disk_rows import DiskRows
from grace.core.errors import ModelError
from grace.core.progress import track_progress
from grace.core.records import Record, SceneObject
from grace.graphs.graphset import GraphSet
from grace.graphs.inputs import GraphInputBuilder, GraphInputs
from grace.graphs.layout import NodeLayout, batch_by_size, iter_index_batches
from grace.graphs.regions import Regions
from grace.graphs.vae import GraphVAE

_CHUNK_SIZE = 4096  # Graphs whose nodes are in memory at once.


@torch.inference_mode()
def infer_graphs(
    model: GraphVAE, inputs: GraphInputs, path: Path | None = None, batch_size: int = 64
) -> GraphSet:
    """Runs `model` on every graph of `inputs`.

    Args:
        model: A model in evaluation mode.
        inputs: The graphs' nodes and knowledge.
        path: The file for x̂, or `None` for a scratch file.
        batch_size: The number of graphs in one pass.

    Returns:
        The graphs.

    Raises:
        ModelError: The model has diverged.
    """
    layout, device = inputs.layout, next(model.parameters()).device
    sizes = layout.sizes
    graphs = GraphSet(
        layout=layout,
        nodes=DiskRows.create(path, inputs.space.dim, "float16"),
        connectivity=np.zeros((sizes**2).sum(), np.float16),
        knowledge_attention=np.zeros((sizes.sum(), inputs.concept_facts.shape[1]), np.float16),
        facts=inputs.facts,
        concept_facts=inputs.concept_facts,
        group_names=list(inputs.group_names),
        concept_groups=inputs.concept_groups,
    )
    with track_progress(label="Building graphs", unit="graph", total=len(sizes)) as progress:
        for chunk in iter_index_batches(len(sizes), _CHUNK_SIZE):
            features = np.zeros((sizes[chunk].sum(), inputs.space.dim), np.float16)
            for rows in (chunk[part] for part in batch_by_size(sizes[chunk], batch_size)):
                batch = inputs.gather_batch(rows, device)
                graph = model.encode_graph(batch)
                if not graph.connectivity.isfinite().all():  # NaN in x̂ reaches M too.
                    raise ModelError("The graph model has diverged. Lower graph.training.learning_rate.")
                nodes, mask = layout.get_padded(rows)
                features[nodes[mask] - layout.offsets[chunk[0]]] = (
                    graph.nodes[batch.mask].half().cpu().numpy()
                )
                graphs.knowledge_attention[nodes[mask]] = graph.knowledge_attention.cpu().numpy()
                for row, matrix in zip(rows, graph.connectivity.half().cpu().numpy(), strict=True):
                    graphs.get_connectivity(row)[:] = matrix[: sizes[row], : sizes[row]]
                progress.update(len(rows))
            graphs.nodes.append(features)
    return graphs


def compute_word_features(
    model: GraphVAE, input_builder: GraphInputBuilder, words: Sequence[str]
) -> np.ndarray:
    """[len(words), dim]: x̂ of a node with each word as its label."""
    records = [Record(id="word", question="?", objects=(SceneObject(word),)) for word in words]
    return infer_graphs(
        model, input_builder(NodeLayout.from_records(records, {}, 1), Regions(input_builder.space.dim))
    ).compute_mean_nodes()
