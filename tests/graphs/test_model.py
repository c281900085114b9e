import numpy as np
import pytest
import torch

from grace.core.config.graphs import LossConfig
from grace.core.config.training import TrainingConfig
from grace.graphs.infer import infer_graphs
from grace.graphs.layers import AGRU, DenseGATConv, PairNetwork, WeightedGAT
from grace.graphs.train import compute_graph_losses, create_graph_model, train_graph_model
from grace.graphs.vae import GraphVAE
from tests.graphs.helpers import CONFIG, CPU, ROWS, make_inputs

ALL = np.arange(len(ROWS))
PAPER = {"semantic": 1, "structural": 1}


def test_agru_by_hand():
    agru = AGRU(1, 1)
    for parameter in agru.parameters():
        torch.nn.init.zeros_(parameter)
    agru.from_item.weight.data[1] = agru.from_state.weight.data[1] = agru.out.weight.data[0] = 1
    x, items = torch.tensor([[1.0]]), torch.tensor([[[2.0], [-1.0], [9.0]]])
    enriched, gates = agru(x, items, torch.tensor([[True, True, False]]))
    state = 0.5 * np.tanh(-1 + 0.5 * 1) + 0.5 * 1
    state = 0.5 * np.tanh(2 + 0.5 * state) + 0.5 * state
    assert gates.tolist() == [[0.5, 0.5, 0]]
    assert enriched.item() == pytest.approx(1 + state)


def test_pair_network_is_two_convolutions_over_concatenated_pairs():
    network, x = PairNetwork(3, 5, 2), torch.randn(1, 4, 3)
    pairs = torch.cat(torch.broadcast_tensors(x[:, :, None], x[:, None]), dim=-1).permute(0, 3, 1, 2)
    first = torch.cat([network.left.weight, network.right.weight], dim=1)[..., None, None]
    hidden = torch.conv2d(pairs, first, network.left.bias).relu()
    expected = torch.conv2d(hidden, network.out.weight[..., None, None], network.out.bias)
    torch.testing.assert_close(network(x), expected.permute(0, 2, 3, 1))


def test_gat_is_pygs_on_hard_edges_and_weights_soft_ones():
    torch.manual_seed(0)
    gat, x, edges = WeightedGAT(8, 2), torch.randn(2, 5, 8), torch.zeros(2, 5, 5, 8)
    hard = torch.rand(2, 5, 5).round().maximum(torch.eye(5))
    torch.testing.assert_close(gat(x, hard, edges), DenseGATConv.forward(gat, x, hard))

    torch.nn.init.zeros_(gat.att_src), torch.nn.init.zeros_(gat.att_dst)
    soft = torch.tensor([1, 0.25, 0, 0, 0]).expand(2, 5, 5)
    torch.testing.assert_close(gat(x, soft, edges)[:, 0], gat.lin(0.8 * x[:, 0] + 0.2 * x[:, 1]))


@pytest.mark.parametrize("weights", [LossConfig(), LossConfig(semantic=False, structural=False)])
def test_every_parameter_gets_a_gradient(weights):
    model = create_graph_model(CONFIG, 0, CPU).train()
    compute_graph_losses(model, make_inputs()[1].gather_batch(ALL, CPU), weights)["total"].backward()
    assert [name for name, p in model.named_parameters() if not p.grad.abs().max() > 1e-8] == []


@pytest.mark.parametrize("name", ["reconstruction", "semantic", "structural"])
def test_each_loss_can_be_switched_off(name):
    terms = compute_graph_losses(
        create_graph_model(CONFIG, 0, CPU),
        make_inputs()[1].gather_batch(ALL, CPU),
        LossConfig(**PAPER | {name: False}),
    )
    total = terms.pop("total")
    assert terms.pop(name) != 0
    torch.testing.assert_close(total, sum(terms.values()))


def test_padding_changes_no_graph_and_no_reconstruction():
    model, inputs = create_graph_model(CONFIG, 0, CPU), make_inputs()[1]
    together = model.encode_graph(inputs.gather_batch(ALL, CPU))
    rebuilt = model.reconstruct(together)
    for row, n in enumerate(inputs.layout.sizes):
        alone = model.encode_graph(inputs.gather_batch(ALL[[row]], CPU))
        torch.testing.assert_close(together.nodes[row, :n], alone.nodes[0])
        torch.testing.assert_close(together.connectivity[row, :n, :n], alone.connectivity[0])
        torch.testing.assert_close(rebuilt.x[row, :n], model.reconstruct(alone).x[0])
        assert not together.connectivity[row, n:].any() and not together.nodes[row, n:].any()


def test_batch_size_changes_no_stored_graph():
    model, inputs = create_graph_model(CONFIG, 0, CPU), make_inputs()[1]
    one, many = (infer_graphs(model, inputs, None, batch_size) for batch_size in (1, 4))
    for name in ("nodes", "connectivity", "knowledge_attention"):  # One step of float16.
        np.testing.assert_allclose(getattr(one, name)[:], getattr(many, name)[:], atol=5e-4)


def train_model(tmp_path, device=CPU, **weights):
    training = TrainingConfig(learning_rate=3e-3, epochs=60)
    config = CONFIG.model_copy(update={"training": training, "losses": LossConfig(**PAPER | weights)})
    model = create_graph_model(config, 0, device)
    return model, train_graph_model(
        model, make_inputs()[1], config, seed=0, checkpoint=tmp_path / "checkpoint"
    )


def test_each_fairness_loss_lowers_its_own_term(tmp_path):
    plain, fair = train_model(tmp_path, semantic=0, structural=0)[1], train_model(tmp_path)[1]
    assert np.mean(plain["reconstruction"][-10:]) < 0.7 * plain["reconstruction"][0]
    assert fair["semantic"][-1] < 0.5 * plain["semantic"][-1]
    assert fair["structural"][-1] < plain["structural"][-1]


def test_training_step_needs_no_device_synchronization():
    device = torch.device("meta")  # Its tensors have no values, so reading one raises.
    model = GraphVAE(dim=CONFIG.dim, hidden_dim=4, latent_dim=4, heads=2).to(device).train()
    compute_graph_losses(model, make_inputs()[1].gather_batch(ALL, device), LossConfig())["total"].backward()
    assert all(p.grad.is_meta for p in model.parameters())


def test_mixed_precision_gives_nearly_the_same_losses():
    model, batch = create_graph_model(CONFIG, 0, CPU), make_inputs()[1].gather_batch(ALL, CPU)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = compute_graph_losses(model, batch, LossConfig())
    mixed["total"].backward()
    torch.testing.assert_close(mixed, compute_graph_losses(model, batch, LossConfig()), rtol=0.03, atol=0.01)


@pytest.mark.gpu
def test_cuda_gives_the_losses_and_gradients_of_the_cpu():
    actual = []
    for device in (CPU, torch.device("cuda")):
        model = create_graph_model(CONFIG, 0, device)
        terms = compute_graph_losses(model, make_inputs()[1].gather_batch(ALL, device), LossConfig())
        terms["total"].backward()
        gradient = torch.cat([p.grad.flatten() for p in model.parameters()])
        actual.append((torch.stack(list(terms.values())).cpu(), gradient.cpu()))
    (terms, gradient), (cuda_terms, cuda_gradient) = actual
    torch.testing.assert_close(cuda_terms, terms, rtol=0.02, atol=1e-3)
    assert torch.cosine_similarity(gradient, cuda_gradient, dim=0) > 0.98


@pytest.mark.gpu
def test_training_on_cuda_gives_the_graphs_that_the_cpu_would(tmp_path):
    model, history = train_model(tmp_path, torch.device("cuda"))
    on_gpu = infer_graphs(model, make_inputs()[1])
    assert history["total"][-1] < history["total"][0]
    np.testing.assert_allclose(
        on_gpu.nodes[:], infer_graphs(model.cpu(), make_inputs()[1]).nodes[:], atol=2e-3
    )
