import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.config.training import TrainingConfig
from grace.graphs.builder import GraphBuilder
from grace.graphs.context import compute_node_relevance, describe_spatial_relation
from grace.graphs.train import create_graph_model, train_graph_model
from grace.text.concepts import count_tokens
from tests.graphs.helpers import CONFIG, CPU, FACTS, ROWS, make_inputs, make_records

MODEL = create_graph_model(CONFIG, 0, CPU)


def write_contexts(rows=ROWS, facts=FACTS, model=MODEL, budget=40):
    input_builder, inputs = make_inputs(rows, facts)
    return GraphBuilder(model, input_builder, budget).build(make_records(rows), inputs)[1]


def test_relevance_flows_along_the_edges():
    connectivity = np.array([[0, 0.8, 0.2], [0, 0, 0], [0, 0, 0]])
    assert compute_node_relevance(np.eye(3), connectivity, np.eye(3)[0]) == pytest.approx(
        [1, 0.4, 0.1], abs=1e-3
    )


def test_spatial_relation_is_derived_from_boxes():
    middle, high, left = np.array([[0.4, 0.4, 0.6, 0.6], [0.4, 0, 0.6, 0.2], [0, 0.4, 0.2, 0.6]])
    pairs = [(high, middle), (middle, high), (left, middle), (middle, left)]
    assert [describe_spatial_relation(*pair) for pair in pairs] == ["above", "below", "left of", "right of"]


def test_a_context_has_the_caption_unmentioned_objects_and_a_fact():
    row = {"caption": "The image shows a man with two kites", "objects": ["kite", "man", "tree"]}
    assert write_contexts([row], ["A kite has string."]) == [
        "A man with two kites. Objects: tree. A kite has string."
    ]


def test_boxes_give_counts_and_an_edge():
    dog, kite = {"label": "dog", "box": [0, 0.8, 1, 1]}, {"label": "kite", "box": [0, 0, 1, 0.2]}
    (text,) = write_contexts([{"objects": [dog, dog, kite]}], [])
    assert text.startswith("Objects: kite, 2 dog. ")
    assert text.endswith(("Kite above dog.", "Dog below kite."))


def test_a_long_caption_keeps_the_sentence_that_the_question_is_about():
    caption = "A street with many shops and a very long row of parked cars. A child holds a kite. It rains."
    assert write_contexts([{"caption": caption, "question": "Kite?"}], [], budget=9)[0].startswith(
        "A child holds a kite."
    )


def test_the_knowledge_changes_the_context():
    assert "A kite is a toy." in write_contexts(facts=["A kite is a toy."])[0]
    assert "A kite is a bird." in write_contexts(facts=["A kite is a bird."])[0]


def test_the_trained_weights_change_the_context(tmp_path):
    rows = [{"objects": ["man", "woman", "dog", "tree", "car", "bench", "fence", "cup", "hat", "kite"]}]
    config = CONFIG.model_copy(update={"training": TrainingConfig(learning_rate=1e-2, epochs=20)})
    model = create_graph_model(config, 0, CPU)
    train_graph_model(model, make_inputs(rows)[1], config, seed=0, checkpoint=tmp_path / "checkpoint")
    assert write_contexts(rows, model=model) != write_contexts(rows)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.text(max_size=300)
    | st.lists(st.sampled_from(["a", "man.", "Kite,", "犬", "\n", "1234"])).map(" ".join),
    st.lists(st.text(min_size=1, max_size=30).filter(str.strip), max_size=12),
    st.integers(8, 60),
)
def test_any_context_is_one_line_within_its_budget(caption, objects, budget):
    (text,) = write_contexts([{"caption": caption, "objects": objects}], budget=budget)
    assert count_tokens(text) <= budget
    assert len(text.splitlines()) <= 1
