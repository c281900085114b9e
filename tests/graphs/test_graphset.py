import networkx as nx
import numpy as np
import pytest

from grace.core.errors import ModelError
from grace.graphs.builder import GraphBuilder
from grace.graphs.graphset import GraphSet
from grace.graphs.infer import infer_graphs
from grace.graphs.inputs import GraphInputBuilder
from grace.graphs.regions import build_node_layout
from grace.graphs.scenes import IMAGE
from grace.graphs.space import FeatureSpace
from grace.graphs.train import create_graph_model
from tests.graphs.helpers import CONFIG, CPU, FACTS, ROWS, fit_input_builder, make_inputs, make_records

MODEL = create_graph_model(CONFIG, 0, CPU)


def export_graphs(graphs):
    exported = [graphs.to_networkx(index) for index in range(len(graphs.layout.of_record))]
    return [repr(nx.node_link_data(graph)) for graph in exported]


@pytest.mark.parametrize("new_facts", [FACTS, ["A kite is a toy."], []])
def test_concatenation_preserves_every_graph_through_save_and_load(tmp_path, new_facts):
    new_rows = [{"caption": "A wet cat and a red kite."}, ROWS[1], ROWS[1]]
    first = infer_graphs(MODEL, make_inputs()[1]).take(np.array([4, 0, 1]))
    second = infer_graphs(MODEL, make_inputs(new_rows, new_facts)[1])
    expected = export_graphs(first) + export_graphs(second)
    combined = first.concatenate(second)
    assert combined.save(tmp_path, "all") == ["all.f16", "all.safetensors", "all.json"]
    GraphSet.load(tmp_path, "all").save(tmp_path, "all")
    assert export_graphs(GraphSet.load(tmp_path, "all")) == expected
    assert export_graphs(first) == expected[:3]
    assert combined.layout.concepts.count("kite") == (1 if new_facts is FACTS else 2)
    assert len(combined.knowledge_attention) == len(combined.nodes)


def test_concatenation_rejects_other_groups():
    layout, regions = build_node_layout(make_records(), {}, CONFIG)
    gender, age = (
        infer_graphs(MODEL, fit_input_builder(lexicon=name)(layout, regions)) for name in ("gender", "age")
    )
    with pytest.raises(ModelError, match="different widths or groups"):
        gender.concatenate(age)


def test_tags_and_image_become_nodes_and_image_stays_out_of_context(tmp_path):
    rows = make_records(
        [{"objects": ["dogs"]}, {"objects": []}, {"objects": []}, {"objects": []}, {"objects": []}]
    )
    vectors = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]], np.float32)
    layout, regions = build_node_layout(
        rows,
        {0: np.ones((1, 4))},
        CONFIG,
        embeddings={"a": vectors, "b": vectors},
        tags={0: ("dog", "Leash")},
    )
    base = fit_input_builder()
    builder = GraphInputBuilder.fit(layout, regions, base.encoder, base.knowledge, base.lexicon, CONFIG)
    inputs = builder(layout, regions)
    graphs, contexts = GraphBuilder(MODEL, builder, 40).build(rows, inputs)
    assert layout.of_record.tolist() == [0, 1, 1, 2, 3]
    assert [graphs.get_labels(g) for g in range(4)] == [
        ["dogs", "leash", IMAGE],
        [IMAGE],
        [IMAGE],
        ["(empty)"],
    ]
    assert "leash" in contexts[0] and "image" not in contexts[0] and contexts[1:] == [""] * 4
    node = graphs.to_networkx(0).nodes[2]
    assert (node["group"], node["box"], node["facts"]) == ("other", None, [])
    # Three orthogonal photos, each less 1/13 of their sum. The region row is not part of that mean.
    first, second = inputs.gather_batch(np.array([1, 2]), CPU).x[:, 0]
    assert (first @ second).item() == pytest.approx((-2 * 12 + 1) / (12**2 + 2), abs=1e-3)
    builder.space.save(tmp_path / "space")
    np.testing.assert_array_equal(
        FeatureSpace.load(tmp_path / "space").image_centre, builder.space.image_centre
    )


def test_image_node_is_kept_in_a_full_graph():
    config = CONFIG.model_copy(update={"max_nodes": 3})
    layout, _ = build_node_layout(
        make_records([{"objects": list("abcd")}]), {}, config, embeddings={"a": np.ones((1, 2))}
    )
    assert layout.concepts == ["a", "b", IMAGE]
