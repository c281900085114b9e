"""The three terms of GRACE's Eq. 6 on padded batches, and the parts that `sparse_losses` shares.

Axes: B graphs, n nodes, G groups with "other" last, d features.
No shape or branch depends on a value on the device, so no step synchronises with a GPU.
"""

from itertools import combinations

import ot
import torch
import torch.nn.functional as F
from torch import Tensor

from grace.graphs.inputs import GraphBatch
from grace.graphs.vae import Graph, Reconstruction, build_pair_mask

_VARIANCE = 0.1  # Of the decoder's Gaussian, on features scaled to unit variance.
_MAX_SAMPLE_SIZE = 96  # Features of one group in a transport problem, whose cost is cubic.
_SINKHORN_EPSILON, _SINKHORN_ITERATIONS = 0.01, 100  # Epsilon is a fraction of the highest cost.


def compute_gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(μ, Σ) ‖ N(0, I)) for each row."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1)


def compute_box_overlap(boxes: Tensor) -> Tensor:
    """[B, n, 4] → [B, n, n]: the share of the smaller box that lies in the other; 0 without boxes."""
    low = torch.maximum(boxes[:, :, None, :2], boxes[:, None, :, :2])
    high = torch.minimum(boxes[:, :, None, 2:], boxes[:, None, :, 2:])
    areas = (boxes[..., 2:] - boxes[..., :2]).prod(-1)
    smaller = torch.minimum(areas[:, :, None], areas[:, None]).clamp_min(1e-6)
    return ((high - low).clamp_min(0).prod(-1) / smaller).nan_to_num(0)


def compute_affinity(batch: GraphBatch) -> Tensor:
    """The soft adjacency that the input shows: high between similar concepts, and overlapping boxes."""
    return torch.sigmoid(6 * (batch.x @ batch.x.mT - 0.2) + 2 * compute_box_overlap(batch.boxes))


def compute_node_loss(x: Tensor, reconstruction: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    """Returns each node's negative ELBO per feature, for unit input vectors `x`."""
    error = (reconstruction - x).square().sum(-1) / (2 * _VARIANCE)
    return error + compute_gaussian_kl(mean, log_variance) / x.shape[-1]


def compute_dense_reconstruction_loss(batch: GraphBatch, graph: Graph, output: Reconstruction) -> Tensor:
    """L_R: the negative ELBO for each node and feature, in which M must also explain the `compute_affinity`.

    L_T does not change when all of M is scaled, so without that last term M shrinks to nothing.
    """
    node_losses = compute_node_loss(batch.x, output.x, output.mean, output.log_variance)
    edges = F.binary_cross_entropy_with_logits(graph.logits, compute_affinity(batch), reduction="none")
    return _compute_masked_mean(batch.mask, node_losses) + _compute_masked_mean(graph.pairs, edges)


def _compute_masked_mean(mask: Tensor, values: Tensor) -> Tensor:
    return values.where(mask, 0).sum() / mask.sum().clamp_min(1)


def solve_sinkhorn(cost: Tensor) -> Tensor:
    """A nearly optimal plan between uniform weights. POT's Sinkhorn syncs the device for its error."""
    kernel = torch.exp(-cost / (_SINKHORN_EPSILON * cost.max().clamp_min(1e-12)))
    rows, columns = kernel.shape
    v = kernel.new_ones(columns)
    for _ in range(_SINKHORN_ITERATIONS):
        u = (kernel @ v * rows).reciprocal()
        v = (u @ kernel * columns).reciprocal()
    return u[:, None] * kernel * v


def compute_wasserstein(a: Tensor, b: Tensor) -> Tensor:
    """The 1-Wasserstein distance between two sets of points: exact on a CPU, and by Sinkhorn elsewhere."""
    cost = torch.cdist(a, b, compute_mode="donot_use_mm_for_euclid_dist")
    fixed = cost.detach().double()
    plan = torch.from_numpy(ot.emd([], [], fixed.numpy())) if cost.is_cpu else solve_sinkhorn(fixed)
    # At the optimal plan, the distance's gradient with respect to the costs is the plan itself.
    return (plan.to(cost) * cost).sum()


def compute_mean_wasserstein(groups: list[Tensor]) -> Tensor:
    """Eq. 7 on unit vectors, over the groups that have any. With fewer than two of those it is 0."""
    present = [F.normalize(group, dim=-1) for group in groups if len(group)]
    if len(present) < 2:
        return groups[0].new_zeros(())
    return torch.stack([compute_wasserstein(a, b) for a, b in combinations(present, 2)]).mean()


def compute_dense_semantic_loss(graph: Graph, edges: Tensor, groups: Tensor) -> Tensor:
    """L_S: Eq. 7 for the batch's nodes and for its edges, averaged. An edge has its endpoints' groups.

    The edges are centred first, as the nodes have been, so that making them all alike gains nothing.
    `groups` is on the host.
    """
    named = groups[..., :-1].bool().unbind(-1)
    pairs = build_pair_mask(groups.any(-1))
    incident = [(member[:, :, None] | member[:, None]) & pairs for member in named]
    edge_distance = compute_group_distance(edges, incident, center=True)
    return (compute_group_distance(graph.nodes, list(named)) + edge_distance) / 2


def compute_group_distance(features: Tensor, members: list[Tensor], *, center: bool = False) -> Tensor:
    """Eq. 7 on a sample of each group. `members` has a host mask for each; `center` subtracts their mean."""
    samples = _sample_groups(features, members)
    if center:
        mean = torch.cat(samples).mean(0)
        samples = [sample - mean for sample in samples]
    return compute_mean_wasserstein(samples)


def _sample_groups(features: Tensor, members: list[Tensor]) -> list[Tensor]:
    samples = []
    for member in members:
        rows = member.flatten().nonzero().squeeze(1)
        samples.append(rows[torch.randperm(len(rows))[:_MAX_SAMPLE_SIZE]])
    sampled = features.flatten(0, -2).index_select(
        0, torch.cat(samples).to(features.device, non_blocking=True)
    )
    return list(sampled.split([len(rows) for rows in samples]))


def compute_dense_structural_loss(connectivity: Tensor, groups: Tensor) -> Tensor:
    """L_T: Eq. 8 in expectation over the batch's edges. It lies in [−1, 0], and is Eq. 8 on 0/1 inputs.

    With p_ek = m_e · g_ia · g_jb for edge e = (i, j) and meta-path k = (a, b), the expected number of
    ordered pairs of distinct edges on k is (Σ_e p_ek)² − Σ_e p_ek². Fewer than two edges give 0.
    """
    m, g = connectivity.double(), groups.double().to(connectivity.device, non_blocking=True)
    counts = (g.mT @ m @ g).sum(0)  # n_k [G, G]
    squares = (g.square().mT @ m.square() @ g.square()).sum()
    return compute_simpson_loss(m, counts, squares)


def compute_simpson_loss(weights: Tensor, counts: Tensor, squares: Tensor) -> Tensor:
    """Eq. 8 from the edge `weights`, each meta-path's total weight `counts`, and Σ p_ek² as `squares`."""
    all_pairs = weights.sum().square() - weights.square().sum()
    loss = (counts.square().sum() - squares) / all_pairs.clamp_min(1e-9) - 1
    return loss.clamp(-1, 0).where(all_pairs >= 1e-9, 0).float()
