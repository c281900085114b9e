"""The layers of GRACE's Eq. 1–4. Axes: B graphs, n nodes, P real nodes, K items, H heads, d features."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor, nn

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG still calls torch.jit.script.
    from torch_geometric.nn import DenseGATConv
    from torch_geometric.utils import softmax


class AGRU(nn.Module):
    """Eq. 1: a GRU over a node's knowledge items, whose update gate is the node's attention to the item.

    After Xiong et al. 2016. The state starts as the node, so a node with no knowledge keeps its meaning.
    """

    def __init__(self, dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(
            nn.Linear(2 * dim, hidden_dim), nn.Tanh(), nn.Linear(hidden_dim, 1, bias=False)
        )
        self.from_item = nn.Linear(dim, 2 * dim)  # The reset gate, then the candidate state.
        self.from_state = nn.Linear(dim, 2 * dim, bias=False)
        self.out = nn.Linear(dim, dim, bias=False)
        with torch.no_grad():  # Untrained, a node is itself plus a little of what it has read.
            self.from_item.weight[dim:] = torch.eye(dim)
            self.out.weight.copy_(0.3 * torch.eye(dim))

    def forward(self, x: Tensor, items: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """x [P, d], items [P, K, d] and their mask → x̂ [P, d] and the attention [P, K]."""
        node = x[:, None]
        scores = self.attention(torch.cat([node * items, (node - items).abs()], dim=-1)).squeeze(-1)
        gates = scores.masked_fill(~mask, -1e4).softmax(dim=-1) * mask
        state = x
        count = 0 if mask.is_cpu and not mask.any() else items.shape[1]  # Asking a GPU would wait for it.
        for k in reversed(range(count)):  # The best item is read last.
            item_reset, item_candidate = self.from_item(items[:, k]).chunk(2, dim=-1)
            state_reset, state_candidate = self.from_state(state).chunk(2, dim=-1)
            candidate = torch.tanh(item_candidate + torch.sigmoid(item_reset + state_reset) * state_candidate)
            state = torch.lerp(state, candidate.to(state), gates[:, k, None].to(state))
        return x + self.out(state), gates


class PairNetwork(nn.Module):
    """f_e and f_m of Eq. 2–3: two 1×1 convolutions over the grid of pairs x̂_i ‖ x̂_j.

    The first is linear in each half of the pair, so it is computed once a node, not once a pair.
    """

    def __init__(self, dim: int, hidden_dim: int, out_dim: int) -> None:
        super().__init__()
        self.left = nn.Linear(dim, hidden_dim)
        self.right = nn.Linear(dim, hidden_dim, bias=False)
        self.out = nn.Linear(hidden_dim, out_dim)

    def forward(self, x: Tensor, edge_index: Tensor | None = None) -> Tensor:
        """[B, n, d] → [B, n, n, out_dim]; or, with `edge_index` [2, E], [N, d] → [E, out_dim].

        An edge's target is i and its source is j.
        """
        left, right = self.left(x), self.right(x)
        if edge_index is None:
            return self.out(torch.relu(left[:, :, None] + right[:, None]))
        return self.out(torch.relu(left[edge_index[1]] + right[edge_index[0]]))


class WeightedGAT(DenseGATConv):
    """f_GAT of Eq. 4: PyG's dense GAT, with messages weighted by M and attention that reads E.

    The parent treats its adjacency as a mask, which gives M no gradient. Here α_ij ∝ m_ij · exp(score_ij).
    """

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__(dim, dim // heads, heads=heads)
        self.edge_scores = nn.Linear(dim, heads, bias=False)

    def forward(self, x: Tensor, weights: Tensor, edges: Tensor) -> Tensor:
        """x [B, n, d], weights [B, n, n] with self-loops, edges [B, n, n, d] → [B, n, d]"""
        messages, source, target = self._project(x)
        scores = self._score(source[:, None] + target[:, :, None] + self.edge_scores(edges), weights)
        return torch.einsum("bijh,bjhc->bihc", scores.softmax(dim=2), messages).flatten(2) + self.bias

    def propagate_sparse(
        self, x: Tensor, weights: Tensor, edges: Tensor, edge_index: Tensor, loop_edges: Tensor
    ) -> Tensor:
        """`forward` on an edge list, with a self-loop appended for each node.

        Args:
            x: [N, d] node features.
            weights: [E + N] weights of the edges, then of the self-loops.
            edges: [E, d] edge features.
            edge_index: [2, E] sources and targets.
            loop_edges: [N, d] features of the self-loops.

        Returns:
            [N, d] node features.
        """
        messages, source, target = self._project(x)
        j, i = torch.cat([edge_index, torch.arange(len(x), device=x.device).expand(2, -1)], dim=1)
        edge_scores = torch.cat([self.edge_scores(edges), self.edge_scores(loop_edges)])
        attention = softmax(self._score(source[j] + target[i] + edge_scores, weights), i, num_nodes=len(x))
        weighted = attention[..., None] * messages[j]
        return weighted.new_zeros(messages.shape).index_add(0, i, weighted).flatten(1) + self.bias

    def _project(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the messages [..., H, d / H], and each node's scores [..., H] as source and as target."""
        messages = self.lin(x).unflatten(-1, (self.heads, -1))
        source, target = ((messages * vector[0, 0]).sum(-1) for vector in (self.att_src, self.att_dst))
        return messages, source, target

    def _score(self, logits: Tensor, weights: Tensor) -> Tensor:
        log_weights = weights.clamp_min(1e-20).log().masked_fill(weights == 0, -1e9)
        return F.leaky_relu(logits, self.negative_slope) + log_weights[..., None]
