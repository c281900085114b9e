"""Turns records into a `Split`: perception, tags, knowledge, context graphs and context texts."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.files import write_json
from grace.core.records import Record
from grace.graphs.graphset import GraphSet, get_nodes_path
from grace.graphs.layout import NodeLayout
from grace.graphs.regions import Regions, build_node_layout
from grace.graphs.space import FeatureSpace
from grace.graphs.split import Split
from grace.knowledge.base import KnowledgeBase
from grace.perception.readable import needs_photo
from grace.perception.records import PerceivedRecords, perceive_split, split_images, update_perception
from grace.perception.tags import encode_tags, tag_photos
from grace.text.answers import fold_answer, get_majority_answer
from grace.text.embeddings import TextEncoder
from grace.text.groups import Lexicon
from grace.text.phrases import extract_phrases

if TYPE_CHECKING:
    from grace.compute.training import History
    from grace.graphs.builder import GraphBuilder

log = logging.getLogger(__name__)

type FactSource = Callable[[Iterable[str]], list[str]]

_MODEL_NAME, _SPACE_FILE, _LEXICON_FILE = "graph-model", "space.safetensors", "groups.json"
_PERCEPTION_FILE = "perception.json"
_MAX_FACTS_FOR_TAGS = 5000


def list_tag_candidates(records: Sequence[Record], facts: Sequence[str]) -> list[str]:
    """Returns the pool's answers and the facts' noun phrases, alternately and by falling frequency.

    An answer needs two photos. Otherwise a row's own label would become one of its nodes.
    """
    pairs = {(fold_answer(get_majority_answer(r.answers or ())), r.image_id): None for r in records}
    counts = Counter(answer for answer, _ in pairs if answer not in ("yes", "no") and not answer.isdecimal())
    answers = [answer for answer, count in counts.most_common() if count > 1]
    sample = facts[:: len(facts) // _MAX_FACTS_FOR_TAGS + 1]
    entities = Counter(
        phrase.text for fact in sample for phrase in extract_phrases(fact) if phrase.tag == "noun"
    )
    interleaved = chain.from_iterable(zip_longest(answers, (entity for entity, _ in entities.most_common())))
    return list(dict.fromkeys(filter(None, interleaved)))


class Featurizer:
    """The models between a record and its features. Each loads on first use.

    Args:
        config: The run's settings.
        cache: The cache of costly work.
        directory: A run directory to load the fitted parts from. Without one, call `fit` first.
        files: The files of its `build-graphs` stage.
        revisions: The model revisions that it was built with, by name.
    """

    def __init__(
        self,
        config: Config,
        cache: Cache,
        directory: Path | None = None,
        files: Iterable[str] = (),
        revisions: Mapping[str, str] | None = None,
    ) -> None:
        self.config = config
        self.cache = cache
        self.revisions = dict(revisions or {})
        self._directory = directory or Path()
        self._is_loaded = directory is not None
        self._concepts_with_facts: set[str] = set()
        self._tag_vocabulary: list[str] = []
        self._image_widths: dict[str, int] = {}
        if _PERCEPTION_FILE in files:
            stored = json.loads((self._directory / _PERCEPTION_FILE).read_bytes())
            self._tag_vocabulary, self._image_widths = stored["tag_vocabulary"], stored["image_widths"]
            self.config = update_perception(
                config, describe=stored["describe"], image_encoders=tuple(self._image_widths)
            )

    @cached_property
    def encoder(self) -> TextEncoder:
        """The sentence encoder."""
        name = self.config.encoder
        encoder = TextEncoder(name, self.cache, device=self.config.device, revision=self.revisions.get(name))
        self.revisions[name] = encoder.files.revision
        return encoder

    @cached_property
    def lexicon(self) -> Lexicon:
        """The groups that the graphs are built with."""
        if self._is_loaded:
            return Lexicon.model_validate_json((self._directory / _LEXICON_FILE).read_bytes())
        return Lexicon.load(self.config.groups)

    @cached_property
    def space(self) -> FeatureSpace:
        """The graphs' feature space."""
        return FeatureSpace.load(self._directory / _SPACE_FILE)

    @property
    def knowledge(self) -> KnowledgeBase:
        """The facts that nodes read."""
        return self._trained[0].input_builder.knowledge

    @cached_property
    def _trained(self) -> tuple["GraphBuilder", "History"]:
        from grace.compute.device import choose_device
        from grace.compute.training_cache import load_trained
        from grace.graphs.builder import GraphBuilder
        from grace.graphs.inputs import GraphInputBuilder
        from grace.graphs.train import create_graph_model

        config = self.config
        model = create_graph_model(config.graph, config.seed, choose_device(config.device))
        history = load_trained(self._directory, _MODEL_NAME, model)
        # The stored settings name the original filter words, and `config` the run's copy.
        knowledge = replace(KnowledgeBase.load(self._directory, config.device), config=config.knowledge)
        min_similarity = config.graph.min_knowledge_similarity
        input_builder = GraphInputBuilder(self.encoder, self.space, knowledge, self.lexicon, min_similarity)
        return GraphBuilder(model, input_builder, config.context.max_tokens), history

    def perceive(
        self, records: Sequence[Record], photo_hashes: Mapping[Path, str] | None = None, **settings: Any
    ) -> PerceivedRecords:
        """Runs perception on `records`. `settings` override those under `perception`."""
        perceived = perceive_split(
            records, update_perception(self.config, **settings), self.cache, photo_hashes
        )
        self.revisions |= perceived.revisions
        return perceived

    def fit(
        self,
        pool: PerceivedRecords,
        knowledge_files: Iterable[Path],
        write_facts: FactSource | None,
        output_directory: Path | None = None,
    ) -> Split:
        """Indexes the knowledge and trains the graph model.

        Args:
            pool: The pool.
            knowledge_files: The files of facts.
            write_facts: Returns the reasoner's facts about some concepts, for implicit knowledge.
            output_directory: Where the node features go. By default they go to a scratch file.

        Returns:
            The pool with its graphs and contexts.
        """
        from grace.compute.device import choose_device
        from grace.compute.training_cache import train_or_load_cached
        from grace.graphs.builder import GraphBuilder
        from grace.graphs.inputs import GraphInputBuilder
        from grace.graphs.train import create_graph_model, train_graph_model

        config, seed = self.config.graph, self.config.seed
        knowledge = KnowledgeBase.from_files(knowledge_files, self.encoder, self.cache, self.config.knowledge)
        self._image_widths = pool.image_widths
        if pool.image_widths:
            candidates = list_tag_candidates(pool.records, knowledge.texts)
            self._tag_vocabulary = candidates[: self.config.perception.max_tag_vocabulary]
        layout, regions = self._build_layout(pool)
        if write_facts:
            knowledge = knowledge.with_facts(write_facts(layout.named_concepts), self.encoder)
            self._concepts_with_facts = set(layout.named_concepts)
        input_builder = GraphInputBuilder.fit(layout, regions, self.encoder, knowledge, self.lexicon, config)
        inputs = input_builder(layout, regions)
        model = create_graph_model(config, seed, choose_device(self.config.device))
        history = train_or_load_cached(
            _MODEL_NAME,
            model,
            lambda checkpoint: train_graph_model(model, inputs, config, seed=seed, checkpoint=checkpoint),
            [inputs.fingerprint(), config.model_dump(), seed],
            self.cache,
        )
        builder = GraphBuilder(model, input_builder, self.config.context.max_tokens)
        self.space, self._trained = input_builder.space, (builder, history)
        path = output_directory and get_nodes_path(output_directory, "pool-graphs")
        return _create_split(pool, *builder.build(pool.records, inputs, path))

    def transform(
        self,
        perceived: PerceivedRecords,
        write_facts: FactSource | None = None,
        test_directory: Path | None = None,
    ) -> Split:
        """Builds the graphs and contexts of new records.

        Args:
            perceived: The records.
            write_facts: As for `fit`. The facts serve these records alone, so that no answer depends on
                an earlier call.
            test_directory: The run whose test questions these are. It gets the node features, and the
                facts are kept so that they are saved with it.

        Returns:
            The records with their features.
        """
        (builder, history), (layout, regions) = self._trained, self._build_layout(perceived)
        if write_facts:
            facts = write_facts(set(layout.named_concepts) - self._concepts_with_facts)
            knowledge = self.knowledge.with_facts(facts, self.encoder) if facts else self.knowledge
            builder = replace(builder, input_builder=replace(builder.input_builder, knowledge=knowledge))
            if test_directory:
                self._trained = builder, history
        path = test_directory and get_nodes_path(test_directory, "test-graphs")
        return _create_split(
            perceived, *builder.build(perceived.records, builder.input_builder(layout, regions), path)
        )

    def describe_photos(
        self, records: Sequence[Record], contexts: Sequence[str]
    ) -> tuple[list[Record], list[str]]:
        """Returns `records` and `contexts`, with descriptions of the photos that were only embedded."""
        records, contexts = list(records), list(contexts)
        if rows := [row for row, record in enumerate(records) if needs_photo(record)]:
            split = self.transform(self.perceive([records[row] for row in rows], describe=True))
            for row, record, context in zip(rows, split.records, split.contexts, strict=True):
                records[row], contexts[row] = record, context
        return records, contexts

    def list_concepts(self, perceived: PerceivedRecords) -> list[str]:
        """Returns the labels of the records' nodes."""
        return self._build_layout(perceived)[0].named_concepts

    def compute_tag_margins(self, images: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Returns the T candidate tags, and [R, T] their cosines to `Split.images` minus a baseline's."""
        embeddings, config = split_images(images, self._image_widths), self.config
        tags = encode_tags(
            embeddings, self._tag_vocabulary, config.perception, self.cache, device=config.device
        )
        return (tags.tags, embeddings[tags.encoder] @ tags.directions.T) if tags else ([], images[:, :0])

    def compute_word_features(self, words: Sequence[str]) -> np.ndarray:
        """Returns [len(words), dim]: x̂ of a node with each word as its label."""
        from grace.graphs.infer import compute_word_features

        builder = self._trained[0]
        return compute_word_features(builder.model, builder.input_builder, words)

    def save(self, directory: Path) -> list[str]:
        """Writes the fitted parts into `directory`, and returns the file names."""
        from grace.compute.training_cache import save_trained

        builder, history = self._trained
        self.space.save(directory / _SPACE_FILE)
        write_json(directory / _LEXICON_FILE, self.lexicon.model_dump(mode="json"))
        stored = {"tag_vocabulary": self._tag_vocabulary, "image_widths": self._image_widths}
        write_json(directory / _PERCEPTION_FILE, stored | {"describe": self.config.perception.describe})
        files = [_SPACE_FILE, _LEXICON_FILE, _PERCEPTION_FILE, *self.knowledge.save(directory)]
        return files + save_trained(directory, _MODEL_NAME, builder.model, history)

    def _build_layout(self, perceived: PerceivedRecords) -> tuple[NodeLayout, Regions]:
        embeddings = split_images(perceived.images, self._image_widths)
        perception, device = self.config.perception, self.config.device
        tags = tag_photos(embeddings, self._tag_vocabulary, perception, self.cache, device=device)
        return build_node_layout(
            perceived.records, perceived.detected, self.config.graph, embeddings=embeddings, tags=tags
        )


def _create_split(perceived: PerceivedRecords, graphs: GraphSet, contexts: list[str]) -> Split:
    split = Split(
        perceived.records,
        perceived.photos,
        contexts,
        perceived.images,
        perceived.fingerprints,
        lambda: graphs,
    )
    if blank_count := sum(not (text or has) for text, has in zip(contexts, split.has_photo, strict=True)):
        log.warning(
            "%d record(s) have no photo, caption or object, so a reasoner learns nothing of them.",
            blank_count,
        )
    return split
