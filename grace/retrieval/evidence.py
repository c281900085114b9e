"""The features that retrievers and scorers read. Each is computed on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grace.compute.tensors import hash_arrays
from grace.core.files import hash_file, hash_values
from grace.graphs.space import FeatureSpace
from grace.graphs.split import Split, resize_rows
from grace.retrieval.inputs import AnswerFeatureInputs, ProgramInputs
from grace.retrieval.parser import Program, parse_question
from grace.retrieval.simrank import Subgraph
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.text.embeddings import TextEncoder, l2_normalize
from grace.text.phrases import singularize_phrase
from grace.text.record_groups import describe_photo


@dataclass
class Evidence:
    """The features of R records.

    Attributes:
        split: The records.
        is_pool: Whether they are pool rows, not questions.
        encoder: The sentence encoder.
        space: The graphs' feature space.
        rewrite: Applied to every text before it is parsed or embedded.
        seed: The run's seed.
        image_mean: The pool's mean image embedding. It is empty if the pool has no photos.
    """

    split: Split
    is_pool: bool
    encoder: TextEncoder
    space: FeatureSpace
    rewrite: Callable[[str], str]
    seed: int
    image_mean: np.ndarray

    @cached_property
    def question_texts(self) -> list[str]:
        """The rewritten questions."""
        return [self.rewrite(record.question) for record in self.split.records]

    @cached_property
    def questions(self) -> np.ndarray:
        """[R, e] unit embeddings of the questions."""
        return self.encoder.encode(self.question_texts, "Embedding questions")

    @cached_property
    def descriptions(self) -> np.ndarray:
        """[R, e] unit embeddings of the captions or objects. A row is zero for a photo that has neither."""
        texts = [self.rewrite(describe_photo(record)) for record in self.split.records]
        is_described = np.array(list(map(bool, texts))) | ~self.split.has_image
        return self.encoder.encode(texts, "Embedding captions") * is_described[:, None]

    @cached_property
    def images(self) -> np.ndarray:
        """[R, d] unit image embeddings, centred on the pool's mean. A row is zero without a photo."""
        images = resize_rows(self.split.images, len(self.image_mean)).astype(np.float32)
        return l2_normalize(images - self.image_mean) * images.any(axis=1, keepdims=True)

    @cached_property
    def mean_nodes(self) -> np.ndarray:
        """[R, dim] each graph's mean node. The dot product of two is s_F."""
        return self.split.graphs.compute_mean_nodes()

    @cached_property
    def programs(self) -> list[Program]:
        """The questions as reasoning programs."""
        parsed = {question: parse_question(question) for question in set(self.question_texts)}
        return [parsed[question] for question in self.question_texts]

    @cached_property
    def program_inputs(self) -> ProgramInputs:
        """The programs and graphs, as the reasoning network reads them."""

        def embed_texts(texts: Sequence[str]) -> np.ndarray:
            return self.space.project_text(self.encoder.encode(texts, "Embedding programs"))

        return ProgramInputs(self.question_texts, self.programs, self.split.graphs, embed_texts)

    def build_answer_features(self, vocabulary: AnswerVocabulary) -> AnswerFeatureInputs:
        """Returns what the network's answer layers read, such as the answers that each text mentions."""
        records = self.split.records
        captions = [self.rewrite(record.caption or "") for record in records]
        objects = [self.rewrite(", ".join({o.label: 0 for o in record.objects or ()})) for record in records]
        return AnswerFeatureInputs(
            self.split.graphs,
            self.space.project_text(self.descriptions),
            [vocabulary.find_mentions(texts) for texts in (self.question_texts, captions, objects)],
            vocabulary.match_labels(self._concepts),
        )

    def extract_subgraphs(self, node_indexes: Sequence[np.ndarray]) -> list[Subgraph]:
        """Returns each record's graph, restricted to its entry of `node_indexes`."""
        graphs, layout = self.split.graphs, self.split.graphs.layout
        concepts = list(map(singularize_phrase, self._concepts))
        return [
            Subgraph(
                [concepts[concept] for concept in layout.concept[layout.get_node_slice(graph)][nodes]],
                graphs.get_connectivity(graph)[nodes][:, nodes],
            )
            for graph, nodes in zip(layout.of_record, node_indexes, strict=True)
        ]

    def compute_hash(self) -> str:
        """Returns a hash of everything that the reasoning network reads."""
        graphs = self.split.graphs
        values = [*vars(graphs.layout).values(), *vars(self.space).values(), graphs.connectivity]
        return hash_values(
            hash_arrays(*(value for value in values if isinstance(value, np.ndarray))),
            [hash_file(graphs.nodes.path), self.encoder.files.revision, self._concepts, self.question_texts],
            [(self.rewrite(r.caption or ""), [o.label for o in r.objects or ()]) for r in self.split.records],
        )

    @cached_property
    def _concepts(self) -> list[str]:
        return [self.rewrite(concept) for concept in self.split.graphs.layout.concepts]
