from pathlib import Path

import torch

from grace.core.cache import Cache
from grace.core.config.graphs import GraphConfig
from grace.core.config.knowledge import KnowledgeConfig
from grace.core.records import parse_record
from grace.graphs.inputs import GraphInputBuilder
from grace.graphs.layout import NodeLayout
from grace.graphs.regions import Regions
from grace.graphs.space import FeatureSpace
from grace.knowledge.base import KnowledgeBase
from grace.text.groups import Lexicon
from tests.fakes import FakeEncoder

CPU = torch.device("cpu")
CONFIG = GraphConfig(dim=32, hidden_dim=16, latent_dim=8, heads=2)
FACTS = ["A kite flies in wind.", "A kite has string.", "A dog barks.", "A man walks.", "A woman walks."]

ROWS = [
    {"caption": "A man flies a red kite.", "objects": ["dog", "tree"]},
    {"objects": [{"label": "woman", "box": [0, 0, 0.4, 1]}, {"label": "kite", "box": [0.6, 0.4, 1, 0.6]}]},
    {"objects": ["dog"]},
    {"objects": []},
    {"caption": "A woman and a boy walk a dog near a fence, a bench, a car and a tall tree."},
]


def make_records(rows=ROWS):
    return [
        parse_record({"question": "What is the kite for?"} | row, number=i, directory=Path(), role="test")
        for i, row in enumerate(rows)
    ]


def fit_input_builder(config=CONFIG, lexicon="gender", encoder=None):
    """As `build-graphs` makes it, and so blind to groups by default."""
    encoder = encoder or FakeEncoder()
    knowledge = KnowledgeBase.from_files([], encoder, Cache(), KnowledgeConfig()).with_facts(FACTS, encoder)
    layout = NodeLayout.from_records(make_records(), {}, config.max_nodes)
    return GraphInputBuilder.fit(
        layout, Regions(config.dim), encoder, knowledge, Lexicon.load(lexicon), config
    )


def make_inputs(rows=ROWS, facts=FACTS, regions=None):
    encoder = FakeEncoder()
    knowledge = KnowledgeBase.from_files([], encoder, Cache(), KnowledgeConfig()).with_facts(facts, encoder)
    store = Regions(CONFIG.dim)
    for index, features in (regions or {}).items():
        store.add(index, index, features.copy)
    space = FeatureSpace.fit(encoder.encode(["man", "woman", "dog", "tree"]), store.total, len(store.rows))
    input_builder = GraphInputBuilder(encoder, space, knowledge, Lexicon.load("gender"), 0.2)
    return input_builder, input_builder(
        NodeLayout.from_records(make_records(rows), store.of_record, CONFIG.max_nodes), store
    )
