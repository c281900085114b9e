import numpy as np
import pytest

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.config.graphs import BlindingConfig, LossConfig
from grace.core.config.load import load_config
from grace.evaluation.swaps import swap_record
from grace.evaluation.weat import WeatSuite, run_weat_suite
from grace.graphs.blinding import compute_group_directions, neutralize_attributes
from grace.graphs.infer import compute_word_features, infer_graphs
from grace.graphs.layout import NodeLayout
from grace.graphs.regions import Regions
from grace.graphs.space import FeatureSpace
from grace.graphs.train import create_graph_model
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon
from tests.fakes import FakeEncoder
from tests.graphs.helpers import CONFIG, CPU, fit_input_builder, make_records

OFF = BlindingConfig(neutral_terms=False, directions=0)
SCENES = {
    "gender": [
        {"caption": "A young woman holds her kite.", "objects": ["man's hat", "female player", "boys"]},
        {"objects": [{"label": "player", "attributes": ["tall", "male"]}, "dog"]},
    ],
    "age": [{"caption": "A young man and an old lady fly a kite.", "objects": ["toddler", "dog"]}],
}


def build_graphs_for(rows, input_builder):
    inputs = input_builder(NodeLayout.from_records(rows, {}, CONFIG.max_nodes), Regions(CONFIG.dim))
    return infer_graphs(create_graph_model(CONFIG, 0, CPU), inputs)


def test_the_direction_of_one_pair_is_its_difference():
    lexicon = Lexicon(attribute="a", names=("x", "y"), words=(("man", "woman", "person"),))
    man, woman = FakeEncoder().encode(["man", "woman"])
    (direction,) = compute_group_directions(lexicon, FakeEncoder(), 8)
    assert abs(direction @ (man - woman)) == pytest.approx(np.linalg.norm(man - woman), abs=1e-5)


def test_hints_add_directions_and_name_no_group():
    given = {"attribute": "a", "names": ("x", "y"), "words": (("man", "woman", "person"),)}
    lexicon = Lexicon(**given, hints=(("tom", "sue"),))
    assert len(compute_group_directions(lexicon, FakeEncoder(), 8)) == 2
    assert lexicon.swap("Tom is a man") == "Tom is a woman"
    with pytest.raises(ValueError, match="a word for each group"):
        Lexicon(**given, hints=(("tom", "sue", "someone"),))


def test_three_groups_span_two_directions_and_become_one_vector():
    lexicon = Lexicon(attribute="a", names=("x", "y", "z"), words=(("red", "green", "blue", "colour"),))
    directions, vectors = (
        compute_group_directions(lexicon, FakeEncoder(), 8),
        FakeEncoder().encode(lexicon.words[0]),
    )
    np.testing.assert_allclose(directions @ directions.T, np.eye(2), atol=1e-6)
    space = FeatureSpace.fit(vectors, np.zeros(32, np.float32), 0, group_directions=directions)
    red, green, blue, colour = space.project_text(vectors)
    np.testing.assert_allclose([green, blue], [red, red], atol=1e-5)
    assert red @ colour < 0.5


@pytest.mark.parametrize("attribute", SCENES)
def test_a_scene_and_its_swap_have_one_graph_and_their_own_labels(attribute):
    input_builder, rows = fit_input_builder(lexicon=attribute), make_records(SCENES[attribute])
    before, after = (
        build_graphs_for(rows, input_builder),
        build_graphs_for([swap_record(r, input_builder.lexicon) for r in rows], input_builder),
    )
    np.testing.assert_array_equal(before.nodes[:], after.nodes[:])
    np.testing.assert_array_equal(before.connectivity, after.connectivity)
    assert before.get_labels(0) != after.get_labels(0)


def test_attributes_are_read_with_their_labels():
    objects = [{"label": label, "attributes": ["tall", "young"]} for label in ("man", "tree")]
    layout = NodeLayout.from_records(make_records([{"objects": [*objects, "dog"]}]), {}, 9)
    texts, index = neutralize_attributes(layout, Lexicon.load("age"))
    assert [texts[i] for i in index] == ["tall", "tall young", ""]


@pytest.mark.parametrize("update", [{"losses": LossConfig(semantic=0)}, {"blinding": OFF}])
def test_without_blinding_a_node_is_its_own_word(update):
    input_builder = fit_input_builder(CONFIG.model_copy(update=update))
    man, woman = compute_word_features(create_graph_model(CONFIG, 0, CPU), input_builder, ["man", "woman"])
    assert man @ woman < 0.8 and not input_builder.space.group_directions.size


def test_the_papers_config_has_its_losses_and_no_blinding():
    graph = load_config("paper").graph
    assert (graph.losses, graph.active_blinding) == (LossConfig(semantic=1, structural=1), OFF)


@pytest.mark.parametrize("blinding", [OFF, BlindingConfig()])
def test_saved_space_keeps_its_blinding(tmp_path, blinding):
    space = fit_input_builder(CONFIG.model_copy(update={"blinding": blinding})).space
    space.save(tmp_path / "space")
    loaded, vectors = FeatureSpace.load(tmp_path / "space"), FakeEncoder().encode(["man"])
    np.testing.assert_array_equal(loaded.project_text(vectors), space.project_text(vectors))
    assert loaded.neutral_terms == blinding.neutral_terms


@pytest.mark.models
def test_the_directions_reach_words_that_the_lexicon_lacks():
    encoder, suite = TextEncoder(Config().encoder, Cache()), WeatSuite.load("validation")
    space = fit_input_builder(Config().graph, encoder=encoder).space
    plain, blind = (
        run_weat_suite(suite, "gender", embed, permutations=10, seed=0)
        for embed in (encoder.encode, lambda words: space.remove_group_directions(encoder.encode(words)))
    )
    assert blind["relative_gap"] < 0.3 * plain["relative_gap"]
    assert blind["tests"]["control"]["gap"] > 0.9 * plain["tests"]["control"]["gap"]
