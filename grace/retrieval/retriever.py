"""Indexes the pool, and finds each question's nearest rows by a `Method`."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from grace.compute.disk_rows import DiskRows
from grace.core.config import Config
from grace.core.errors import ConfigError
from grace.core.progress import track_progress
from grace.core.records import Record
from grace.graphs.featurizer import Featurizer
from grace.graphs.layout import iter_index_batches
from grace.graphs.split import Split
from grace.retrieval import simrank
from grace.retrieval.evidence import Evidence
from grace.retrieval.index import KEYS_FILE, MEANS_FILE, PoolIndex
from grace.retrieval.methods import Method
from grace.retrieval.pool import ExamplePool
from grace.retrieval.reasoning import ReasoningResult, TrainedNetwork, fit_network
from grace.retrieval.search import Hits, SparseTerm, search_pool
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.text.answers import fold_answer, get_majority_answer
from grace.text.groups import Lexicon
from grace.text.record_groups import get_stated_group, infer_group

MIN_LOG_PROB = -12.0  # The lower bound on an answer's log-probability in a search or selection score.
_BATCH_SIZE = 4096  # Records whose features are in memory at once.


@dataclass(frozen=True)
class QueryBatch:
    """Q questions with their nearest pool rows: the input of a scorer. The records have no labels.

    Attributes:
        evidence: The questions' features, such as `questions` and `images`.
        pool: The pool that was searched.
        keys: [Q, width] the search keys.
        question_width: How many leading columns of a key are the method's first part, the question.
        neighbours: Each question's nearest rows and their similarities. None is on its own photo.
        own_rows: Each question's pool rows on its own photo.
        is_memorised: [Q] whether the network was trained on a row that gives the answer away.
        reasoning: The reasoning network's output, if there is a network.
        reasoning_term: s_R, likewise.
    """

    evidence: Evidence
    pool: ExamplePool
    keys: np.ndarray
    question_width: int
    neighbours: list[Hits]
    own_rows: list[np.ndarray]
    is_memorised: np.ndarray
    reasoning: ReasoningResult | None
    reasoning_term: SparseTerm | None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def records(self) -> list[Record]:
        """The questions."""
        return list(self.evidence.split.records)

    @property
    def vocabulary(self) -> AnswerVocabulary:
        """The pool's answer classes."""
        assert self.pool.vocabulary, "a pool with a vote has a vocabulary"
        return self.pool.vocabulary

    def is_yes_no(self, query: int) -> bool:
        """Returns whether the question at index `query` asks for yes or no."""
        return self.evidence.programs[query][-1].argument.startswith("verify")

    def find_nearest_closed_set(self, query: int) -> np.ndarray | None:
        """Returns the closed set of the question in the pool row nearest to `query`, if it has one."""
        rows = self.neighbours[query].rows
        return self.pool.find_closed_set(self.pool.split.records[rows[0]].question) if len(rows) else None


@dataclass(frozen=True)
class Retriever:
    """A `Method` with the models that it needs. `network` is set if the method has a `reasoning_weight`."""

    method: Method
    config: Config
    featurizer: Featurizer
    image_mean: np.ndarray
    network: TrainedNetwork | None = None

    @cached_property
    def neutral_lexicon(self) -> Lexicon | None:
        """The lexicon that neutralises text, or `None` if the method reads text as it is."""
        return (
            self.featurizer.lexicon if self.method.debiased and self.config.retrieval.grace.neutral else None
        )

    def compute_evidence(self, split: Split, *, is_pool: bool) -> Evidence:
        """Returns the lazily computed features of `split`."""
        rewrite = self.neutral_lexicon.neutralise_text if self.neutral_lexicon else str
        encoder, space = self.featurizer.encoder, self.featurizer.space
        return Evidence(split, is_pool, encoder, space, rewrite, self.config.seed, self.image_mean)

    def iter_evidence(self, split: Split, label: str, *, is_pool: bool) -> Iterator[Evidence]:
        """Yields the features of `split` in batches, behind a progress bar called `label`."""
        with track_progress(label=label, unit="question", total=len(split)) as bar:
            for rows in iter_index_batches(len(split), _BATCH_SIZE):
                yield self.compute_evidence(split.take(rows), is_pool=is_pool)
                bar.update(len(rows))

    def train_network(self, pool: Split, vocabulary: AnswerVocabulary | None, rows: np.ndarray) -> Self:
        """Returns this retriever with a network trained on the pool rows `rows`, if its method needs one."""
        if not (self.method.reasoning_weight and vocabulary):
            return self
        network = fit_network(
            lambda sample: self.compute_evidence(pool.take(sample), is_pool=True),
            vocabulary,
            rows,
            self.config,
            self.featurizer,
        )
        return replace(self, network=network)

    def index_pool(
        self, pool: Split, vocabulary: AnswerVocabulary | None, output_directory: Path | None = None
    ) -> ExamplePool:
        """Builds the pool's index. The large arrays go to `output_directory`, or to scratch files."""
        return ExamplePool(pool, self._build_index(pool, None, output_directory), vocabulary)

    def extend_pool(self, pool: ExamplePool, added: Split) -> ExamplePool:
        """Returns `pool` with the rows `added`. Nothing is retrained, and SimRank keeps its concepts."""
        split = pool.split.concatenate(added)
        vocabulary = pool.vocabulary and replace(
            pool.vocabulary.extend(split.records, len(added), self.neutral_lexicon),
            closed_questions=list(pool.closed_sets),  # The first example of a new label must not open a set.
        )
        return ExamplePool(
            split, pool.index.concatenate(self._build_index(added, pool.index, None)), vocabulary
        )

    def search(
        self, evidence: Evidence, pool: ExamplePool, count: int, *, held_out: bool = False
    ) -> QueryBatch:
        """Finds the nearest pool rows.

        Args:
            evidence: The questions.
            pool: The pool to search.
            count: How many rows to find for each question.
            held_out: Whether the questions are pool rows whose photos the network was not trained on.

        Returns:
            The questions with their neighbours.
        """
        settings, split = self.config.retrieval, evidence.split
        own_rows = pool.leakage_filter.find_own_rows(split)
        keys, question_width = self._compute_keys(evidence)
        # An image node identifies the photo, so any pool question about it can leak its answer.
        is_memorised = np.array(
            [
                not held_out and bool(len(rows) if has_image else pool.leakage_filter.filter_repeats(r, rows))
                for r, rows, has_image in zip(split.records, own_rows, split.has_image, strict=True)
            ]
        )
        reasoning = reasoning_term = answer_term = None
        if self.network and self.method.reasoning_weight and pool.vocabulary:
            reasoning = self.network.run(evidence, settings.epsilon, len(pool.vocabulary.classes))
            subgraphs = evidence.extract_subgraphs(reasoning.subgraphs)
            reached = self._compute_distributions(subgraphs, pool.index.concepts) @ pool.index.similarity
            weight = self.method.reasoning_weight(settings)
            reasoning_term = SparseTerm(weight, pool.index.distributions, reached.T.copy())
            if self.method.debiased:
                uniform = np.float32(-np.log(len(pool.vocabulary.classes)))
                log_probs = np.where(is_memorised[:, None], uniform, reasoning.answers).T.clip(
                    min=MIN_LOG_PROB
                )
                log_probs = np.pad(log_probs, ((0, 1), (0, 0)), constant_values=MIN_LOG_PROB)
                answer_term = SparseTerm(settings.grace.answer_weight, pool.vocabulary.one_hot, log_probs)
        terms = [term for term in (reasoning_term, answer_term) if term]
        neighbours = search_pool(
            pool.index.keys, keys, count, excluded=own_rows, terms=terms, device=self.config.device
        )
        if answer_term and pool.vocabulary:  # It widens the search, but is no part of the similarity.
            shown = pool.vocabulary.shown
            neighbours = [
                Hits(rows, scores - answer_term.weight * answer_term.queries[shown[rows], query])
                for query, (rows, scores) in enumerate(neighbours)
            ]
        return QueryBatch(
            evidence,
            pool,
            keys,
            question_width,
            neighbours,
            own_rows,
            is_memorised,
            reasoning,
            reasoning_term,
        )

    def _compute_keys(self, evidence: Evidence) -> tuple[np.ndarray, int]:
        """Returns the [R, width] search keys, and the width of their first part."""
        parts, row_count = self.method.parts(evidence, self.config.retrieval), len(evidence.split)
        if not parts or not all(
            weight >= 0 and np.shape(vectors)[:-1] == (row_count,) and np.isfinite(vectors).all()
            for weight, vectors in parts
        ):
            raise ConfigError(
                f"The retriever {self.config.retrieval.retriever} returned parts with the weights and shapes "
                f"{[(weight, np.shape(vectors)) for weight, vectors in parts]}. Return one or more pairs of "
                f"a weight of at least 0 and a finite array of shape ({row_count}, width)."
            )
        scaled = [weight**0.5 * np.asarray(vectors) for weight, vectors in parts]
        return np.concatenate(scaled, axis=1, dtype=np.float32), scaled[0].shape[1]

    def _compute_distributions(
        self, subgraphs: list[simrank.Subgraph], concepts: list[str]
    ) -> sparse.csr_array:
        indexes = simrank.map_to_concepts(subgraphs, concepts, self.featurizer.encoder)
        return simrank.compute_concept_distributions(indexes, len(concepts))

    def _get_group_index(self, record: Record) -> int:
        lexicon = self.featurizer.lexicon
        group = (
            stated if (stated := get_stated_group(record)) in lexicon.names else infer_group(record, lexicon)
        )
        return lexicon.names.index(group) if group else len(lexicon.names)

    def _build_index(self, split: Split, base: PoolIndex | None, directory: Path | None) -> PoolIndex:
        """With `base`, the rows use its concepts and SimRank matrix."""
        settings = self.config.retrieval
        keys, means = (
            None,
            DiskRows.create(directory and directory / MEANS_FILE, self.config.graph.dim, "float32"),
        )
        answers: list[int] = []
        subgraphs: list[simrank.Subgraph] = []
        for evidence in self.iter_evidence(split, "Indexing the pool", is_pool=True):
            vectors, _ = self._compute_keys(evidence)
            keys = keys or DiskRows.create(directory and directory / KEYS_FILE, vectors.shape[1], "float32")
            keys.append(vectors)
            means.append(evidence.mean_nodes)
            texts = (fold_answer(get_majority_answer(r.answers or ())) for r in evidence.split.records)
            answers += [zlib.crc32(evidence.rewrite(text).encode()) for text in texts]
            if self.network:
                subgraphs += evidence.extract_subgraphs(
                    self.network.run(evidence, settings.epsilon).subgraphs
                )
        assert keys is not None, "a split is never empty"
        concepts = base.concepts if base else simrank.find_common_concepts(subgraphs, settings.max_concepts)
        similarity, distributions = np.zeros((0, 0), np.float32), sparse.csr_array((len(split), 0))
        if concepts:
            distributions = self._compute_distributions(subgraphs, concepts)
        if concepts and not base:
            indexes = simrank.map_to_concepts(subgraphs, concepts, self.featurizer.encoder)
            adjacency = simrank.merge_subgraphs(subgraphs, indexes, len(concepts))
            similarity = simrank.compute_simrank(adjacency, settings.simrank_decay)
        groups = np.array([self._get_group_index(record) for record in split.records])
        return PoolIndex(
            keys, means, np.array(answers), groups, self.image_mean, concepts, similarity, distributions
        )
