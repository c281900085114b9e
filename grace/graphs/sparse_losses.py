"""The three terms of GRACE's Eq. 6 on PyG edge lists. Axes: N nodes, E edges.

`groups` holds one integer for each node. A negative value means "other": a node of no group.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from grace.core.errors import InputError
from grace.graphs.losses import compute_group_distance, compute_node_loss, compute_simpson_loss
from grace.graphs.vae import GraphOutput


def reconstruction_loss(output: GraphOutput) -> Tensor:
    """L_R: the mean negative ELBO of the nodes, plus the mean cross-entropy of edges and sampled non-edges.

    Args:
        output: The result of calling a `GraphVAE`.

    Returns:
        A scalar.
    """
    logits = torch.cat([output.edge_logits, -output.negative_logits])
    node_losses = compute_node_loss(output.x, output.reconstruction, output.mean, output.log_variance)
    return node_losses.mean() + F.softplus(-logits).sum() / max(len(logits), 1)


def semantic_loss(
    nodes: Tensor, groups: Tensor, edge_index: Tensor | None = None, edges: Tensor | None = None
) -> Tensor:
    """L_S (Eq. 7): the mean 1-Wasserstein distance between the unit features of each pair of groups.

    Args:
        nodes: [N, d] node features, from any model.
        groups: [N] integers. Nodes with a negative group are ignored.
        edge_index: [2, E]. An edge belongs to the groups of both its endpoints.
        edges: [E, e] edge features. With them, the result is the mean of the node and edge distances.

    Returns:
        A scalar in [0, 2], which is 0 with fewer than two groups. Large groups are subsampled at random.

    Raises:
        InputError: `groups` is not one integer for each node, or `edges` does not match `edge_index`.
    """
    _check_groups(groups, len(nodes) - 1)
    if len(groups) != len(nodes):
        raise InputError(f"groups has {len(groups)} values for {len(nodes)} nodes. Give one for each node.")
    groups = groups.cpu()
    members = [groups == group for group in groups.unique() if group >= 0]
    if not members:
        return nodes.new_zeros(())
    if edges is None:
        return compute_group_distance(nodes, members)
    if edge_index is None or edge_index.shape != (2, len(edges)):
        raise InputError(f"edges has {len(edges)} rows, so edge_index must have the shape [2, {len(edges)}].")
    edge_members = [member[edge_index.cpu()].any(dim=0) for member in members]
    edge_distance = compute_group_distance(edges, edge_members, center=True)
    return (compute_group_distance(nodes, members) + edge_distance) / 2


def structural_loss(connectivity: Tensor, groups: Tensor, edge_index: Tensor) -> Tensor:
    """L_T (Eq. 8): minus Simpson's diversity of the edges over (source group, target group) pairs.

    Args:
        connectivity: [E] edge weights in [0, 1], from any model. Ones give the value of the graph itself.
        groups: [N] integers. All negative values are the one group "other".
        edge_index: [2, E].

    Returns:
        A scalar in [-1, 0]. It is 0 if all edges join the same pair of groups, or with fewer than two edges.

    Raises:
        InputError: `groups` is not one integer for each node, or `connectivity` does not match `edge_index`.
    """
    if connectivity.dim() != 1 or edge_index.shape != (2, len(connectivity)):
        shapes = f"{list(connectivity.shape)} and {list(edge_index.shape)}"
        raise InputError(f"connectivity and edge_index have the shapes {shapes}. Give [E] and [2, E].")
    _check_groups(groups, int(edge_index.max()) if edge_index.numel() else -1)
    names, group_indices = groups.long().clamp_min(-1).to(edge_index.device).unique(return_inverse=True)
    source_groups, target_groups = group_indices[edge_index]
    paths, path_indices = (source_groups * len(names) + target_groups).unique(return_inverse=True)
    weights = connectivity.double()
    counts = weights.new_zeros(len(paths)).index_add(0, path_indices, weights)
    return compute_simpson_loss(weights, counts, weights.square().sum())


def _check_groups(groups: Tensor, last_node: int) -> None:
    if groups.dim() != 1 or groups.is_floating_point() or len(groups) <= last_node:
        raise InputError(
            f"groups is {groups.dtype} of shape {list(groups.shape)}. Give one integer for each node."
        )
