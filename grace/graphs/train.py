"""Trains the graph model on the pool (GRACE, Eq. 6)."""

from pathlib import Path

import torch
from torch import Tensor

from grace.compute.onednn import accelerate_linears
from grace.compute.training import History, run_training_loop, use_seed
from grace.core.config.graphs import GraphConfig, LossConfig
from grace.graphs.inputs import GraphBatch, GraphInputs
from grace.graphs.losses import (
    compute_dense_reconstruction_loss,
    compute_dense_semantic_loss,
    compute_dense_structural_loss,
)
from grace.graphs.vae import GraphVAE


def create_graph_model(config: GraphConfig, seed: int, device: torch.device) -> GraphVAE:
    """Returns a seeded, untrained model on `device`, in evaluation mode."""
    with use_seed(seed):
        model = GraphVAE(
            dim=config.dim, hidden_dim=config.hidden_dim, latent_dim=config.latent_dim, heads=config.heads
        )
    accelerate_linears(model.to(device))
    return model.eval()


def compute_graph_losses(model: GraphVAE, batch: GraphBatch, weights: LossConfig) -> dict[str, Tensor]:
    """All three terms, also those that are switched off, and their weighted `total`."""
    graph = model.encode_graph(batch)
    output = model.reconstruct(graph)
    terms = {
        "reconstruction": compute_dense_reconstruction_loss(batch, graph, output),
        "semantic": compute_dense_semantic_loss(graph, output.edges, batch.groups),
        "structural": compute_dense_structural_loss(graph.connectivity, batch.groups),
    }
    return terms | {"total": torch.stack([weight * terms[name] for name, weight in weights]).sum()}


def train_graph_model(
    model: GraphVAE, inputs: GraphInputs, config: GraphConfig, *, seed: int, checkpoint: Path
) -> History:
    """Trains `model` in place.

    Args:
        model: The model.
        inputs: The pool's graphs.
        config: The loss weights and the schedule.
        seed: Seeds the batch order and the noise.
        checkpoint: The file to write checkpoints to and resume from.

    Returns:
        Each loss at each step.

    Raises:
        ModelError: The training diverged.
    """
    device = next(model.parameters()).device
    return run_training_loop(
        model,
        lambda graphs: compute_graph_losses(model, inputs.gather_batch(graphs, device), config.losses),
        sizes=inputs.layout.sizes,
        config=config.training,
        seed=seed,
        checkpoint=checkpoint,
        name="graph model",
    )
