"""The symbolic reasoning network: runs each question's program over its graph, and predicts an answer.

Axes: B questions, n nodes, T steps, d graph features, e sentence-embedding features, A answers, M mentions.
"""

from typing import NamedTuple, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grace.retrieval.modules import Describe, Filter, Find, ModuleInput, Relate
from grace.retrieval.parser import Module

MODULES: tuple[Module, ...] = get_args(Module)
SOURCES = ("question", "caption", "objects")  # The texts that may mention an answer.
_SHARPNESS = 16.0
_MAX_COUNT = 12  # Higher counts are one class.
_GATE_SCALE = 4.0  # Scales the few inputs and gates that must be learned before the many weights overfit.


class ProgramBatch(NamedTuple):
    """The graphs and programs of a batch of questions."""

    nodes: Tensor  # [B, n, d]
    connectivity: Tensor  # [B, n, n]
    mask: Tensor  # [B, n]
    modules: Tensor  # [B, T] index into MODULES, or -1 after the program's end
    arguments: Tensor  # [B, T, d]
    targets: Tensor  # [B, T, d]
    question: Tensor  # [B, d]


class AnswerFeatures(NamedTuple):
    """What the answer layers read besides the program's result."""

    description: Tensor  # [B, d]
    counts: Tensor  # [B, n] how many nodes of its graph have each node's label
    node_answers: Tensor  # [B, n] the answer that each node's label names, or A
    mentions: Tensor  # [3, M] the question, the answer and the index into SOURCES
    shares: Tensor  # [M] how much of the answer is mentioned

    def mask_nodes(self, nodes: Tensor, answers: int) -> "AnswerFeatures":
        """Returns the features with the labels and counts of `nodes` [B, n] removed. `answers` is A."""
        named = self.node_answers.masked_fill(~nodes, answers)
        is_removed = torch.zeros(len(nodes), answers + 1, dtype=torch.bool, device=nodes.device).scatter(
            1, named, True
        )
        row, column, source = self.mentions
        return self._replace(
            counts=self.counts.masked_fill(nodes, 1),
            node_answers=self.node_answers.masked_fill(nodes, answers),
            shares=self.shares.masked_fill(is_removed[row, column] & (source == SOURCES.index("objects")), 0),
        )


class AttentionTrace(NamedTuple):
    """The attention over the nodes while a program runs."""

    attention: Tensor  # [B, n], summed over the steps and scaled to a peak of 1
    last: Tensor  # [B, n], after the last step
    first: Tensor  # [B, n], after the first


class NetworkOutput(NamedTuple):
    """The answer logits, and the hidden layer that some objectives read."""

    logits: Tensor  # [B, A]
    joint: Tensor  # [B, hidden_dim]


class ReasoningNetwork(nn.Module):
    """An answer scores by its embedding's cosine to the network's output, so rare answers learn too.

    It gains where the question, the caption or an attended node names it, by gates that the network sets.
    """

    answer_vectors: Tensor

    def __init__(self, *, dim: int, hidden_dim: int, answer_vectors: Tensor) -> None:
        super().__init__()
        self.steps = nn.ModuleDict({cls.__name__: cls(dim) for cls in (Find, Filter, Relate, Describe)})
        width = 4 * dim + _MAX_COUNT + 2
        self.dropout = nn.Dropout(0.2)
        self.hidden = nn.Sequential(nn.Linear(width, hidden_dim), nn.GELU(), nn.Dropout(0.3))
        self.out = nn.Linear(hidden_dim + width, answer_vectors.shape[1])
        self.gates = nn.Linear(hidden_dim, 2 * len(SOURCES) + 1)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)
        self.answer_bias = nn.Parameter(torch.zeros(len(answer_vectors)))
        self.register_buffer("answer_vectors", answer_vectors)  # [A, e]

    @torch.autocast("cpu", enabled=False)  # Each new shape costs a bfloat16 kernel, and these all differ.
    def run_programs(self, batch: ProgramBatch) -> AttentionTrace:
        """Runs each question's program over its graph, and returns the attention over the nodes."""
        attention = total = torch.zeros_like(batch.nodes[..., 0])
        first = None
        for t, modules in enumerate(batch.modules.unbind(1)):
            view = ModuleInput(*batch[:3], batch.arguments[:, t], batch.targets[:, t], batch.question)
            for index, name in enumerate(MODULES):
                rows = (modules == index).nonzero().squeeze(1)
                if len(rows):
                    moved = self.steps[name](attention[rows], ModuleInput(*(part[rows] for part in view)))
                    attention = attention.index_copy(0, rows, moved.to(attention.dtype))
            total = total + attention * (modules >= 0)[:, None]
            first = attention if first is None else first
        assert first is not None, "a program has a step"
        return AttentionTrace(total / total.amax(dim=-1, keepdim=True), attention, first)

    def forward(
        self, batch: ProgramBatch, features: AnswerFeatures, trace: AttentionTrace | None = None
    ) -> NetworkOutput:
        """Predicts the answers. `trace` is the result of `run_programs`, if the caller has it."""
        trace = trace or self.run_programs(batch)
        attended = (trace.last[:, None] @ batch.nodes).squeeze(1)
        scene = F.normalize(batch.nodes.sum(1), dim=-1)
        vectors = torch.cat([attended, scene, batch.question, features.description], dim=-1)
        x = torch.cat(
            [self.dropout(scene.shape[-1] ** 0.5 * vectors), _compute_count_features(batch, features, trace)],
            dim=-1,
        )
        hidden = self.hidden(x)
        answer = F.normalize(self.out(torch.cat([hidden, x], dim=-1)), dim=-1)
        logits = (_SHARPNESS * answer @ self.answer_vectors.T).float() + self.answer_bias

        gates = self.gates(hidden).float() + _GATE_SCALE * self.gates.bias
        row, column, source = features.mentions
        gain = (
            gates[row, 2 * source] * (features.shares > 0.99) + gates[row, 2 * source + 1] * features.shares
        )
        logits = logits.index_put((row, column), gain, accumulate=True)
        with_nodes = F.pad(logits, (0, 1)).scatter_add(1, features.node_answers, gates[:, -1:] * trace.last)
        return NetworkOutput(with_nodes[:, :-1], hidden)


def _compute_count_features(batch: ProgramBatch, features: AnswerFeatures, trace: AttentionTrace) -> Tensor:
    """Returns the count of the attended objects, and how well the first and the worst step match a node."""
    counts = F.one_hot(features.counts.clamp(1, _MAX_COUNT) - 1, _MAX_COUNT).float()
    counted = ((trace.first + trace.last)[:, None] @ counts).squeeze(1)
    found = (batch.arguments @ batch.nodes.mT).masked_fill(~batch.mask[:, None], -1).amax(dim=-1)  # [B, T]
    others = found.masked_fill(batch.modules < 0, 1).amin(dim=-1)
    return _GATE_SCALE * torch.cat([counted, 2 * found[:, :1], 2 * others[:, None]], dim=-1)
