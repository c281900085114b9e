"""The modules of the symbolic reasoning network (GRACE, §3.2). Each moves attention over a graph.

Axes: B graphs, n nodes, d graph features. Attention is [B, n] and sums to 1 over the real nodes.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_FLOOR = 1e-6


class ModuleInput(NamedTuple):
    """A module's input: the graphs, and the text of its step as vectors of the graphs' space."""

    nodes: Tensor  # [B, n, d]
    connectivity: Tensor  # [B, n, n]
    mask: Tensor  # [B, n]
    argument: Tensor  # [B, d]
    target: Tensor  # [B, d]
    question: Tensor  # [B, d]


def _update_attention(scores: Tensor, prior: Tensor, mask: Tensor) -> Tensor:
    return (scores + (prior + _FLOOR).log()).masked_fill(~mask, -1e9).softmax(dim=-1)


def _propagate_attention(attention: Tensor, weights: Tensor) -> Tensor:
    return (attention[:, None] @ weights).squeeze(1)


class Match(nn.Module):
    """Scores how well each node matches a text. Untrained, it is a multiple of their cosine."""

    def __init__(self, dim: int, sharpness: float) -> None:
        super().__init__()
        self.sharpness = sharpness
        self.adjust = nn.Linear(dim, dim)
        nn.init.zeros_(self.adjust.weight)
        nn.init.zeros_(self.adjust.bias)

    def forward(self, nodes: Tensor, text: Tensor) -> Tensor:
        return self.sharpness * (nodes @ F.normalize(text + self.adjust(text), dim=-1)[..., None]).squeeze(-1)


class Find(nn.Module):
    """Attends to the nodes that the argument names, along with whatever was attended before."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.match = Match(dim, 10)

    def forward(self, attention: Tensor, inputs: ModuleInput) -> Tensor:
        found = _update_attention(
            self.match(inputs.nodes, inputs.argument), torch.ones_like(attention), inputs.mask
        )
        return F.normalize(attention + found, p=1, dim=-1)


class Filter(nn.Module):
    """Keeps the attended nodes that have the argument's attribute."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.match = Match(dim, 10)

    def forward(self, attention: Tensor, inputs: ModuleInput) -> Tensor:
        return _update_attention(
            F.logsigmoid(self.match(inputs.nodes, inputs.argument)), attention, inputs.mask
        )


class Relate(nn.Module):
    """Moves attention along M, over the edges that match the relation, to the nodes that match the target."""

    def __init__(self, dim: int, rank: int = 32) -> None:
        super().__init__()
        self.ends = nn.Linear(dim, 2 * rank)
        self.relation = nn.Linear(dim, rank)
        self.match = Match(dim, 10)

    def forward(self, attention: Tensor, inputs: ModuleInput) -> Tensor:
        source, destination = self.ends(inputs.nodes * inputs.nodes.shape[-1] ** 0.5).chunk(2, dim=-1)
        edge_weights = torch.sigmoid((source * self.relation(inputs.argument)[:, None]) @ destination.mT)
        arrived = _propagate_attention(attention, inputs.connectivity * edge_weights)
        return _update_attention(self.match(inputs.nodes, inputs.target), arrived, inputs.mask)


class Describe(nn.Module):
    """Looks for the answer among the attended nodes and their neighbours along M."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.match = Match(dim, 10)

    def forward(self, attention: Tensor, inputs: ModuleInput) -> Tensor:
        nearby = attention + _propagate_attention(attention, inputs.connectivity)
        return _update_attention(
            self.match(inputs.nodes, inputs.question + inputs.argument), nearby, inputs.mask
        )
