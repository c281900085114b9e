"""The graph model and its losses on a user's own PyG graphs."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data

import grace
from grace.core.errors import InputError
from grace.graphs.losses import compute_dense_structural_loss
from grace.graphs.train import create_graph_model
from grace.graphs.vae import GraphOutput
from tests.graphs.helpers import CONFIG, CPU, make_inputs

EDGE_INDEX = torch.tensor([[0, 0, 1], [1, 2, 2]])
GROUPS = torch.tensor([0, 0, 1])
NODES = torch.tensor([[1.0, 0], [0, 3], [2, 0]])
MODEL = create_graph_model(CONFIG, 0, CPU)


def test_documented_example_lowers_the_semantic_loss():
    page = (Path(__file__).parents[2] / "docs" / "graph-model.md").read_text("utf-8")
    example, distances = page.split("```")[1].removeprefix("python"), []
    for code in (example, example.replace(" + semantic + ", " + ")):
        torch.manual_seed(0)
        names = {}
        exec(code, names)
        distances.append(grace.semantic_loss(names["model"].eval()(names["data"]).nodes, names["data"].group))
    with_loss, without_loss = distances
    assert with_loss < 0.8 * without_loss


def test_structural_loss_of_three_nodes_by_hand():
    assert grace.structural_loss(torch.ones(3), GROUPS, EDGE_INDEX).item() == pytest.approx(2 / 6 - 1)
    # The ordered pairs weigh 2 (0.5 + 0.25 + 0.125) in all, and those within the path (0, 1) weigh 2 * 0.125.
    weights = torch.tensor([1, 0.5, 0.25])
    assert grace.structural_loss(weights, 7 * GROUPS - 3, EDGE_INDEX).item() == pytest.approx(1 / 7 - 1)
    dense = torch.zeros(3, 3).index_put(tuple(EDGE_INDEX), weights)[None]
    assert compute_dense_structural_loss(dense, torch.eye(2)[GROUPS][None]).item() == pytest.approx(1 / 7 - 1)


def test_semantic_loss_of_three_nodes_by_hand():
    assert grace.semantic_loss(NODES, GROUPS).item() == pytest.approx(2**0.5 / 2)
    assert grace.semantic_loss(NODES, torch.tensor([-1, 4, 9])).item() == pytest.approx(2**0.5)
    # Centred, the edges point to (+, -, -) for group 0 and (-, -) for group 1: 1/3 of the mass moves by 2.
    edges = torch.tensor([[5.0], [0], [0]])
    assert grace.semantic_loss(NODES, GROUPS, EDGE_INDEX, edges).item() == pytest.approx(
        (2**0.5 / 2 + 2 / 3) / 2
    )


def test_reconstruction_loss_of_three_nodes_by_hand():
    x = torch.eye(3)
    output = GraphOutput(
        None, None, None, 3 * x, 0 * x, x, x / 2, torch.zeros(3), torch.tensor([math.log(3)])
    )
    expected = 0.25 / 0.2 + 4.5 / 3 + (3 * math.log(2) + math.log(4)) / 4  # error, KL, edges
    assert grace.reconstruction_loss(output).item() == pytest.approx(expected)


def test_complete_edge_list_equals_the_dense_model():
    batch = make_inputs()[1].gather_batch(np.array([0]), CPU)
    graph = MODEL.encode_graph(batch)
    dense, (target, source) = MODEL.reconstruct(graph), graph.pairs[0].nonzero().T
    knowledge = batch.knowledge * batch.knowledge_mask[..., None]
    output = MODEL(Data(x=batch.x[0], edge_index=torch.stack([source, target]), knowledge=knowledge))
    torch.testing.assert_close(output.connectivity, graph.connectivity[0, target, source])
    torch.testing.assert_close(output.edges, dense.edges[0, target, source])
    torch.testing.assert_close(output.reconstruction, dense.x[0])
    assert not len(output.negative_logits)


def test_messages_follow_only_the_given_edges_and_batching_changes_nothing():
    first = Data(x=NODES, edge_index=EDGE_INDEX)
    second = Data(x=torch.cat([NODES[:2], -NODES[2:]]), edge_index=EDGE_INDEX)
    batched = MODEL(Batch.from_data_list([first, second])).mean
    torch.testing.assert_close(batched, torch.cat([MODEL(first).mean, MODEL(second).mean]))
    assert torch.isclose(batched[:3], batched[3:], atol=1e-6).all(dim=1).tolist() == [True, True, False]


@pytest.mark.parametrize(("node_count", "edge_count"), [(1, 0), (1, 2), (3, 0), (20_000, 40_000)])
def test_any_size_trains_with_finite_gradients(node_count, edge_count):
    torch.manual_seed(0)
    data = Data(x=torch.randn(node_count, 5), edge_index=torch.randint(node_count, (2, edge_count)))
    model, groups = grace.GraphVAE(dim=8, hidden_dim=4, latent_dim=4), torch.arange(node_count) % 3 - 1
    output = model(data)
    loss = grace.semantic_loss(output.nodes, groups, data.edge_index, output.edges)
    loss = loss + grace.structural_loss(output.connectivity, groups, data.edge_index)
    (loss + grace.reconstruction_loss(output)).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MODEL(Data(edge_index=EDGE_INDEX)), r"data\.x"),
        (lambda: MODEL(Data(x=NODES * math.nan, edge_index=EDGE_INDEX)), r"data\.x"),
        (lambda: MODEL(Data(x=NODES)), r"data\.edge_index"),
        (lambda: MODEL(Data(x=NODES, edge_index=EDGE_INDEX + 1)), r"data\.edge_index"),
        (lambda: grace.GraphVAE(dim=7), "must divide"),
        (lambda: grace.semantic_loss(NODES, GROUPS / 2), "one integer for each node"),
        (lambda: grace.semantic_loss(NODES, GROUPS, edges=NODES), "edge_index must have"),
        (lambda: grace.structural_loss(torch.ones(3), GROUPS[:2], EDGE_INDEX), "one integer for each node"),
        (lambda: grace.structural_loss(torch.ones(2), GROUPS, EDGE_INDEX), "Give"),
    ],
)
def test_invalid_input_error_names_the_argument(call, message):
    with pytest.raises(InputError, match=message):
        call()
