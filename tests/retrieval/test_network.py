import numpy as np
import pytest
import torch

from grace.core.config.objectives import BUILT_IN_OBJECTIVES
from grace.core.config.retrieval import NetworkConfig
from grace.core.config.training import TrainingConfig
from grace.core.records import Record
from grace.graphs.infer import infer_graphs
from grace.graphs.train import create_graph_model
from grace.retrieval.inputs import AnswerFeatureInputs, ProgramInputs
from grace.retrieval.modules import Filter, Find, ModuleInput, Relate
from grace.retrieval.parser import parse_question
from grace.retrieval.reasoning import TrainingSet, create_network, run_network, train_network
from grace.retrieval.vocabulary import AnswerVocabulary
from tests.graphs.helpers import CONFIG, CPU, make_inputs

NETWORK = NetworkConfig(hidden_dim=32, training=TrainingConfig(learning_rate=5e-3, epochs=60, decay=1))
QUESTIONS = [
    "Who is holding the red kite?",
    "What is the woman holding?",
    "Is the dog wet?",
    "Why?",
    "What is near the tall tree?",
]
ANSWERS = ["man", "kite", "no", "unknown", "fence"]


def create_input(argument, connectivity=None):
    nodes = torch.eye(3)[None]
    matrix = torch.zeros(1, 3, 3) if connectivity is None else torch.tensor([connectivity])
    return ModuleInput(
        nodes, matrix, torch.ones(1, 3, dtype=torch.bool), torch.tensor([argument]), torch.ones(1, 3), None
    )


def test_find_attends_to_what_is_named():
    assert Find(3)(torch.zeros(1, 3), create_input([0, 1.0, 0]))[0].tolist() == pytest.approx(
        [0, 1, 0], abs=1e-3
    )


def test_filter_narrows_and_never_widens():
    kept = Filter(3)(torch.tensor([[0.5, 0.5, 0]]), create_input([-1.0, 1, 1]))
    assert kept[0].tolist() == pytest.approx([0, 1, 0], abs=1e-2)


def test_relate_moves_attention_along_the_edges_only():
    moved = Relate(3)(
        torch.tensor([[1.0, 0, 0]]), create_input([0.0, 0, 0], [[0, 0, 0.9], [0, 0, 0], [0, 0.9, 0]])
    )
    assert moved[0].tolist() == pytest.approx([0, 0, 1], abs=1e-3)


POOL = [Record(id=q, question=q, answers=(a,)) for q, a in zip(QUESTIONS, ANSWERS, strict=True)]


@pytest.fixture
def parts():
    input_builder, graph_inputs = make_inputs()
    graphs = infer_graphs(create_graph_model(CONFIG, 0, CPU), graph_inputs)
    answers = AnswerVocabulary.from_records(POOL, None, 10)
    programs = ProgramInputs(
        QUESTIONS, list(map(parse_question, QUESTIONS)), graphs, lambda t: input_builder.embed(t, "")
    )
    mentions = [answers.find_mentions(texts) for texts in (QUESTIONS, ANSWERS[::-1], ["a kite"] * 5)]
    features = AnswerFeatureInputs(
        graphs, input_builder.embed(QUESTIONS, ""), mentions, answers.match_labels(graphs.layout.concepts)
    )
    prior = answers.fit_prior(np.arange(len(POOL)))
    training_set = TrainingSet(programs, features, answers.scores, prior.pool_types, prior.table)
    return create_network(input_builder.encoder.encode(answers.classes), CONFIG.dim, NETWORK, 0), training_set


def get_batch(training_set, rows):
    return training_set.programs.get_batch(np.array(rows), CPU), training_set.features.get_batch(
        np.array(rows), CPU
    )


def test_every_parameter_gets_a_gradient(parts):
    network, training_set = parts
    torch.nn.functional.cross_entropy(
        network(*get_batch(training_set, range(5))).logits, torch.arange(5)
    ).backward()
    assert [name for name, p in network.named_parameters() if not p.grad.abs().max() > 1e-9] == []


def test_padding_and_other_programs_change_no_trace(parts):
    network, training_set = parts
    torch.nn.init.normal_(network.gates.weight)
    batched = get_batch(training_set, range(5))
    for row, size in enumerate(training_set.programs.sizes):
        single = get_batch(training_set, [row])
        attention = network.run_programs(batched[0]).attention[row, :size]
        torch.testing.assert_close(attention, network.run_programs(single[0]).attention[0])
        torch.testing.assert_close(network(*batched).logits[row], network(*single).logits[0])


def test_an_open_gate_raises_only_the_answers_that_its_text_mentions(parts):
    network, training_set = parts
    before = network(*get_batch(training_set, range(5))).logits
    network.gates.bias.data[0] = 1  # Whole mentions in the question: only the first names an answer.
    raised = (network(*get_batch(training_set, range(5))).logits - before) > 1e-3
    assert raised.nonzero().tolist() == [[0, ANSWERS.index("kite")]]


def test_a_masked_node_is_removed_from_the_answer_features(parts):
    _, features = get_batch(parts[1], [0])
    kite = ANSWERS.index("kite")
    masked = features.mask_nodes(features.node_answers == kite, 5)
    assert kite in features.node_answers and kite not in masked.node_answers
    remaining = masked.mentions[:, masked.shares > 0].T.tolist()
    assert [0, kite, 0] in remaining and [0, kite, 2] not in remaining


def test_epsilon_prunes_at_a_share_of_the_peak(parts):
    network, training_set = parts
    sizes = {
        e: [len(s) for s in run_network(network, training_set.programs, None, e).subgraphs]
        for e in (0, 0.3, 1)
    }
    assert sizes[0] == training_set.programs.sizes.tolist()
    assert sizes[1] == [1] * 5
    assert 5 < sum(sizes[0.3]) < sum(sizes[0])


@pytest.mark.parametrize(
    ("device", "settings"),
    [
        *(("cpu", {"objective": name}) for name in BUILT_IN_OBJECTIVES),
        ("cpu", {"objective": "lmh", "css": True}),
        pytest.param("cuda", {}, marks=pytest.mark.gpu),
    ],
)
def test_the_network_learns_the_pools_answers_under_any_objective(parts, tmp_path, device, settings):
    network, training_set = parts
    config = NETWORK.model_copy(update=settings)
    train_network(network.to(device), training_set, config, seed=0, checkpoint=tmp_path / "checkpoint")
    predicted = run_network(network, training_set.programs, training_set.features, 0.3).answers
    assert predicted.argmax(axis=1).tolist() == list(range(5))
    assert np.exp(predicted).sum(axis=1) == pytest.approx(1, abs=1e-4)
