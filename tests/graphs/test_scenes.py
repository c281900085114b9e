import numpy as np
import pytest

from grace.graphs.graphset import GraphSet, get_nodes_path
from grace.graphs.infer import infer_graphs
from grace.graphs.layout import NodeLayout
from grace.graphs.scenes import EMPTY, REGION, build_scene_nodes
from grace.graphs.space import get_projection_matrix
from grace.graphs.train import create_graph_model
from tests.graphs.helpers import CONFIG, CPU, make_inputs, make_records


def build_nodes(regions=0, max_nodes=36, **row):
    return build_scene_nodes(make_records([row])[0], regions, max_nodes)


def test_a_caption_concept_joins_the_object_of_that_name():
    actual = build_nodes(caption="Two brown dogs chasing a ball.", objects=["Dog", "grass"])
    assert [(n.label, n.attributes) for n in actual] == [
        ("dog", "two brown"),
        ("grass", ""),
        ("chasing", ""),
        ("ball", ""),
    ]


def test_regions_belong_to_objects_only_if_their_numbers_match():
    assert [n.region for n in build_nodes(2, objects=["a", "b"])] == [0, 1]
    assert [(n.label, n.region) for n in build_nodes(2, objects=["a"])] == [
        ("a", None),
        (REGION, 0),
        (REGION, 1),
    ]


def test_node_limit_drops_repeated_labels_first():
    actual = build_nodes(max_nodes=4, objects=["person"] * 50 + ["kite"], caption="A beach.")
    assert [n.label for n in actual] == ["person", "person", "kite", "beach"]


def test_an_empty_scene_has_one_node():
    assert [n.label for n in build_nodes(objects=[])] == [EMPTY]


def test_questions_on_one_scene_share_it():
    rows = [{"caption": "A cat."}, {"caption": "A dog."}, {"caption": "A cat.", "question": "Why?"}]
    assert NodeLayout.from_records(make_records(rows), {}, 36).of_record.tolist() == [0, 1, 0]


@pytest.mark.parametrize("width", [4, 32, 100])
def test_projections_are_orthonormal(width):
    matrix = get_projection_matrix(width, 32)
    np.testing.assert_allclose(np.linalg.svd(matrix)[1], 1, atol=1e-5)


def test_boxes_attributes_and_regions_all_reach_x():
    feature = np.arange(6.0)[None]
    rows = [
        {"objects": ["dog"]},
        {"objects": [{"label": "dog", "box": [0, 0, 0.2, 0.2]}]},
        {"objects": [{"label": "dog", "attributes": ["wet"]}]},
        {"objects": ["dog"], "features": "dog.npy"},
    ]
    x = make_inputs(rows, regions={3: feature})[1].gather_batch(np.arange(4), CPU).x[:, 0]
    assert ((x[1:] @ x[0]) < 0.999).all() and ((x[1:] @ x[0]) > 0.7).all()


def test_a_stored_graph_exports_to_networkx(tmp_path):
    graphs = infer_graphs(
        create_graph_model(CONFIG, 0, CPU), make_inputs()[1], get_nodes_path(tmp_path, "graphs")
    )
    graphs.save(tmp_path, "graphs")
    graph = GraphSet.load(tmp_path, "graphs").to_networkx(1)
    assert [(n["label"], n["group"]) for n in graph.nodes.values()] == [
        ("woman", "female"),
        ("kite", "other"),
    ]
    assert graph.nodes[1]["box"] == pytest.approx([0.6, 0.4, 1, 0.6])
    assert "A kite has string." in graph.nodes[1]["facts"]
    assert dict(graph.edges) == {e: {"weight": graphs.get_connectivity(1)[e]} for e in [(0, 1), (1, 0)]}
