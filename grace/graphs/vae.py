"""The variational autoencoder that makes context graphs (GRACE, Eq. 1–5). Axes as in `layers`."""

from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grace.core.errors import InputError
from grace.graphs.inputs import GraphBatch
from grace.graphs.layers import AGRU, PairNetwork, WeightedGAT
from grace.graphs.space import get_projection_matrix

if TYPE_CHECKING:
    from torch_geometric.data import Data

_MASK_PROBABILITY = 0.25  # Of a node, in training, being reconstructed from its neighbours alone.


class Graph(NamedTuple):
    """A batch of context graphs. All is zero on padding, and M on its diagonal."""

    nodes: Tensor  # x̂ [B, n, d], unit vectors
    connectivity: Tensor  # M [B, n, n]
    logits: Tensor  # M before its sigmoid; not zeroed
    pairs: Tensor  # [B, n, n], true for two different real nodes
    knowledge_attention: Tensor  # [P, K]


class Reconstruction(NamedTuple):
    edges: Tensor  # E [B, n, n, d]
    mean: Tensor  # μ [B, n, latent]
    log_variance: Tensor  # the logarithm of Σ's diagonal
    x: Tensor  # x′ [B, n, d]


class GraphOutput(NamedTuple):
    """The result of `GraphVAE.forward` on N nodes and E edges, in the order of the input."""

    nodes: Tensor  # x̂ [N, d], unit vectors
    edges: Tensor  # E [E, d]
    connectivity: Tensor  # M [E], 0 on a self-loop
    mean: Tensor  # μ [N, latent]
    log_variance: Tensor  # the logarithm of Σ's diagonal
    x: Tensor  # [N, d], the input as unit vectors of width d
    reconstruction: Tensor  # x′ [N, d]
    edge_logits: Tensor  # M before its sigmoid, without the self-loops
    negative_logits: Tensor  # the same for at most E random pairs that are not edges


def build_pair_mask(mask: Tensor) -> Tensor:
    """[B, n] → [B, n, n]: true for two different real nodes."""
    return mask[:, :, None] & mask[:, None] & ~torch.eye(mask.shape[1], dtype=torch.bool, device=mask.device)


class GraphVAE(nn.Module):
    """GRACE's graph VAE. Call it on a PyG `Data` or `Batch`; `docs/graph-model.md` has an example.

    `encode_graph` and `reconstruct` apply the same layers to every node pair of a padded `GraphBatch`.

    Args:
        dim: The width of node and edge features.
        hidden_dim: The width of the edge, connectivity and knowledge-attention networks.
        latent_dim: The width of z.
        heads: The number of attention heads.

    Raises:
        InputError: `heads` does not divide `dim`.
    """

    centre: Tensor

    def __init__(
        self, *, dim: int = 300, hidden_dim: int = 64, latent_dim: int = 128, heads: int = 4
    ) -> None:
        super().__init__()
        if heads < 1 or dim % heads:
            raise InputError(f"heads ({heads}) must divide dim ({dim}). dim need not be the width of data.x.")
        self.scale = dim**0.5  # Brings a unit vector to unit variance, which the layers expect.
        self.agru = AGRU(dim, hidden_dim)
        self.register_buffer("centre", torch.zeros(dim))
        self.edge = PairNetwork(dim, hidden_dim, dim)
        self.connect = PairNetwork(dim, hidden_dim, 1)
        self.gat = WeightedGAT(dim, heads)
        self.encoder = nn.Linear(dim, 2 * latent_dim)
        self.decoder = nn.Sequential(nn.Linear(latent_dim, dim), nn.ELU(), nn.Linear(dim, dim))

    def forward(self, data: "Data") -> GraphOutput:
        """Eq. 1–5 on the given edges only, in time and memory linear in the numbers of nodes and edges.

        Args:
            data: A `Data` or `Batch` with `x` [N, any width] and `edge_index` [2, E]. An optional `knowledge`
                [N, K, any width] holds each node's knowledge items, best first, padded with zero rows.

        Returns:
            The node and edge features, the edge weights and the reconstruction.

        Raises:
            InputError: `x` or `edge_index` is missing or malformed.
        """
        _check_data(data)
        x, edge_index = self._project_input(data.x), data.edge_index.long()
        items = self._project_input(data.knowledge) if "knowledge" in data else x[:, None][:, :0]
        nodes, _ = self._enrich_nodes(x, items, items.any(dim=-1))
        scaled, is_edge = self.scale * nodes, edge_index[0] != edge_index[1]
        logits = self.connect(scaled, edge_index).squeeze(-1)
        connectivity, edges = torch.sigmoid(logits) * is_edge, self.compute_edges(nodes, edge_index)
        indices = torch.arange(len(x), device=x.device)
        loops = self._sample_self_loops(nodes, torch.isin(indices, edge_index[1, is_edge]))
        hidden = self.gat.propagate_sparse(
            scaled,
            torch.cat([connectivity, loops]),
            edges,
            edge_index,
            self.compute_edges(nodes, indices.expand(2, -1)),
        )
        mean, log_variance, reconstruction = self._encode_and_decode(hidden)
        negative_logits = self.connect(scaled, _sample_non_edges(edge_index, data.batch, len(x))).squeeze(-1)
        return GraphOutput(
            nodes,
            edges,
            connectivity,
            mean,
            log_variance,
            x,
            reconstruction,
            logits[is_edge],
            negative_logits,
        )

    def _project_input(self, vectors: Tensor) -> Tensor:
        """The map is fixed, because the decoder reconstructs its output: a trained one would collapse."""
        vectors, width, dim = vectors.to(self.centre.dtype), vectors.shape[-1], len(self.centre)
        if width != dim:
            vectors = vectors @ vectors.new_tensor(get_projection_matrix(width, dim))
        return F.normalize(vectors, dim=-1)

    def encode_graph(self, batch: GraphBatch) -> Graph:
        """Eq. 1 and 3: the only forward pass that inference needs."""
        x = batch.x.flatten(0, 1)
        features, attention = self._enrich_nodes(x[batch.real], batch.knowledge, batch.knowledge_mask)
        nodes = torch.zeros_like(x).index_copy(0, batch.real, features).view_as(batch.x)
        pairs = build_pair_mask(batch.mask)
        logits = self.connect(self.scale * nodes).squeeze(-1)
        return Graph(nodes, torch.sigmoid(logits) * pairs, logits, pairs, attention)

    def _enrich_nodes(self, x: Tensor, items: Tensor, item_mask: Tensor) -> tuple[Tensor, Tensor]:
        enriched, attention = self.agru(self.scale * x, self.scale * items, item_mask)
        return F.normalize(self._center_nodes(enriched), dim=-1), attention

    def _center_nodes(self, nodes: Tensor) -> Tensor:
        """Removes what all nodes share, or L_S would be met by moving them all the same way.

        Training uses the batch's mean, shrunk for a small batch. Afterwards its running average is fixed.
        """
        if not self.training:
            return nodes - self.centre
        mean = nodes.sum(0) / (len(nodes) + 10)
        self.centre.lerp_(mean.detach(), 0.05)
        return nodes - mean

    def compute_edges(self, nodes: Tensor, edge_index: Tensor | None = None) -> Tensor:
        """Eq. 2, for the edges of `edge_index` or else for all pairs."""
        return torch.tanh(self.edge(self.scale * nodes, edge_index))

    def reconstruct(self, graph: Graph) -> Reconstruction:
        """Eq. 4–5 on a padded batch."""
        edges = self.compute_edges(graph.nodes)
        loops = self._sample_self_loops(graph.nodes, graph.pairs.any(-1))
        hidden = self.gat(self.scale * graph.nodes, graph.connectivity + torch.diag_embed(loops), edges)
        return Reconstruction(edges, *self._encode_and_decode(hidden))

    def _sample_self_loops(self, nodes: Tensor, has_neighbours: Tensor) -> Tensor:
        """Drops some self-loops in training. Otherwise a node would copy itself, and the best M be empty."""
        loops = torch.ones_like(nodes[..., 0])
        if self.training:
            loops = loops.masked_fill((torch.rand_like(loops) < _MASK_PROBABILITY) & has_neighbours, 0)
        return loops

    def _encode_and_decode(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(F.elu(hidden)).chunk(2, dim=-1)
        z = mean + torch.randn_like(mean) * torch.exp(log_variance / 2) if self.training else mean
        return mean, log_variance, self.decoder(z) / self.scale


def _check_data(data: "Data") -> None:
    x, edge_index = getattr(data, "x", None), getattr(data, "edge_index", None)
    if not (isinstance(x, Tensor) and x.dim() == 2 and x.numel() and x.isfinite().all()):
        raise InputError(
            "data.x must be a finite tensor of shape [nodes, features], with at least one of each."
        )
    is_valid = isinstance(edge_index, Tensor) and edge_index.dim() == 2 and len(edge_index) == 2
    if (
        not is_valid
        or data.edge_index.is_floating_point()
        or ((data.edge_index < 0) | (data.edge_index >= len(x))).any()
    ):
        raise InputError(f"data.edge_index must be [2, edges] integers from 0 to {len(x) - 1}.")


def _sample_non_edges(edge_index: Tensor, graph_indices: Tensor | None, node_count: int) -> Tensor:
    """Gives each edge a random source from its own graph, and keeps the pairs that are no edge or loop."""
    source, target = edge_index
    if graph_indices is None:
        graph_indices = target.new_zeros(node_count)
    sizes, graphs = graph_indices.bincount(), graph_indices[target]
    sampled = (sizes.cumsum(0) - sizes)[graphs] + torch.randint_like(target, 2**62) % sizes[graphs]
    is_edge = torch.isin(sampled * node_count + target, source * node_count + target)
    return torch.stack([sampled, target])[:, ~is_edge & (sampled != target)]
