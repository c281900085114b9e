import math
from collections import Counter

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence

from grace.graphs import losses
from grace.graphs.inputs import GraphBatch
from grace.graphs.vae import Graph, Reconstruction

EAST, NORTH, WEST = torch.tensor([[[1.0, 0]], [[0, 1]], [[-1, 0]]])
MALE, FEMALE, OTHER = torch.eye(3)


def test_gaussian_kl_by_hand_and_against_torch():
    mean, log_variance = torch.tensor([[1.0, 0]]), torch.tensor([[0, math.log(4)]])
    assert losses.compute_gaussian_kl(mean, log_variance).item() == pytest.approx(
        0.5 + 0.5 * (3 - math.log(4))
    )
    reference = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(-1)
    torch.testing.assert_close(losses.compute_gaussian_kl(mean, log_variance), reference)


def test_box_overlap_is_the_share_of_the_smaller_box():
    boxes = torch.tensor([[[0, 0, 0.5, 1], [0.4, 0, 0.6, 0.5], [math.nan] * 4]])
    expected = torch.tensor([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 0]])
    torch.testing.assert_close(losses.compute_box_overlap(boxes)[0], expected)


def test_elbo_of_two_nodes_by_hand():
    x, zeros = torch.cat([EAST, NORTH])[None], torch.zeros(1, 2, 2)
    batch = GraphBatch(x, torch.tensor([[True, True]]), *[None] * 4, torch.full((1, 2, 4), math.nan))
    graph = Graph(None, None, zeros, ~torch.eye(2, dtype=torch.bool)[None], None)
    value = losses.compute_dense_reconstruction_loss(batch, graph, Reconstruction(None, 2 * x, zeros, x / 2))
    assert value.item() == pytest.approx(0.25 / (2 * 0.1) + 2 / 2 + math.log(2))  # error, KL, edges


def test_equation_7_by_hand():
    assert losses.compute_mean_wasserstein([EAST, 5 * NORTH]).item() == pytest.approx(2**0.5)
    assert losses.compute_mean_wasserstein([torch.cat([EAST, NORTH]), EAST]).item() == pytest.approx(
        2**0.5 / 2
    )
    assert losses.compute_mean_wasserstein([EAST, NORTH, WEST]).item() == pytest.approx((2 * 2**0.5 + 2) / 3)


def test_equation_7_skips_empty_groups():
    assert losses.compute_mean_wasserstein([EAST, EAST[:0], WEST]).item() == pytest.approx(2)
    assert losses.compute_mean_wasserstein([EAST, EAST[:0]]).item() == 0


@pytest.mark.parametrize("seed", range(3))
def test_wasserstein_and_its_gradient_match_pot(seed):
    random = np.random.default_rng(seed)
    a, b = (torch.tensor(random.normal(size=(n, 5)), requires_grad=True) for n in (7, 4))
    uniform = [torch.full((n,), 1 / n, dtype=torch.float64) for n in (7, 4)]
    ours, theirs = losses.compute_wasserstein(a, b), ot.emd2(*uniform, ot.dist(a, b, metric="euclidean"))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, [a, b]), torch.autograd.grad(theirs, [a, b]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 4), (96, 96)])
def test_sinkhorn_is_pots_and_near_the_exact_distance(shape):
    torch.manual_seed(0)
    cost = torch.cdist(*(torch.nn.functional.normalize(torch.randn(n, 20).double()) for n in shape))
    plan, uniform = losses.solve_sinkhorn(cost), [np.full(n, 1 / n) for n in shape]
    reference = ot.sinkhorn(*uniform, cost.numpy(), 0.01 * cost.max().item(), warn=False)
    np.testing.assert_allclose(plan, reference, atol=5e-3)
    assert (plan * cost).sum().item() == pytest.approx(ot.emd2(*uniform, cost.numpy()), rel=0.02)


def test_sinkhorn_of_identical_points_is_uniform():
    torch.testing.assert_close(
        losses.solve_sinkhorn(torch.zeros(2, 2).double()), torch.ones(2, 2).double() / 4
    )


def test_identical_groups_have_a_finite_gradient():
    a = EAST.clone().requires_grad_()
    losses.compute_mean_wasserstein([a, EAST]).backward()
    assert a.grad.isfinite().all()


def test_semantic_loss_pools_groups_over_the_batch_and_ignores_other():
    nodes = torch.stack([torch.cat([EAST, WEST]), torch.cat([NORTH, WEST])])
    groups = torch.stack([torch.stack([MALE, OTHER]), torch.stack([FEMALE, OTHER])])
    edges = torch.stack([EAST.expand(2, 2, 2), WEST.expand(2, 2, 2)])
    graph = Graph(nodes, None, None, ~torch.eye(2, dtype=torch.bool).expand(2, 2, 2), None)
    assert losses.compute_dense_semantic_loss(graph, edges, groups).item() == pytest.approx((2**0.5 + 2) / 2)


def test_equation_8_by_hand():
    # phone → man and hat → man are other–male, and man → woman is male–female: n = (2, 1), N = 3.
    groups = torch.stack([OTHER, OTHER, MALE, FEMALE])[None]
    connectivity = torch.zeros(1, 4, 4)
    connectivity[0, [0, 1, 2], [2, 2, 3]] = 1
    assert losses.compute_dense_structural_loss(connectivity, groups).item() == pytest.approx(-(1 - 2 / 6))


def make_random_graphs(seed):
    torch.manual_seed(seed)
    return torch.rand(2, 5, 5) * (1 - torch.eye(5)), torch.randint(3, (2, 5))


@pytest.mark.parametrize("seed", range(10))
def test_equation_8_equals_counting_on_hard_graphs(seed):
    weights, labels = make_random_graphs(seed)
    counts = Counter((labels[g, i].item(), labels[g, j].item()) for g, i, j in weights.round().nonzero())
    total = counts.total()
    expected = -(1 - sum(n * (n - 1) for n in counts.values()) / (total * (total - 1)))
    assert losses.compute_dense_structural_loss(
        weights.round(), torch.eye(3)[labels]
    ).item() == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 10_000), st.sampled_from([1e-12, 1e-4, 0.05, 1]), st.floats(0, 1), st.booleans())
def test_structural_loss_stays_in_range(seed, scale, density, soft):
    weights, labels = make_random_graphs(seed)
    weights = (scale * weights * (torch.rand(2, 5, 5) < density)).requires_grad_()
    value = losses.compute_dense_structural_loss(
        weights, torch.randn(2, 5, 3).softmax(-1) if soft else torch.eye(3)[labels]
    )
    assert -1 <= value.item() <= 0
    if value.requires_grad:
        assert torch.autograd.grad(value, weights)[0].isfinite().all()


def test_structural_loss_of_one_edge_is_zero():
    connectivity = torch.tensor([[[0, 1.0], [0, 0]]])
    assert losses.compute_dense_structural_loss(connectivity, torch.stack([MALE, FEMALE])[None]).item() == 0
