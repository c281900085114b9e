"""The retrieval step: each question's examples and the pool's vote, with weights fitted out of fold."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from grace.core.config import Config
from grace.core.files import write_json, write_jsonl
from grace.core.records import remove_labels
from grace.graphs.featurizer import Featurizer
from grace.graphs.split import Split
from grace.inference.components import Components
from grace.retrieval.index import PoolIndex
from grace.retrieval.parser import format_program
from grace.retrieval.pool import ExamplePool
from grace.retrieval.reasoning import TrainedNetwork
from grace.retrieval.retriever import MIN_LOG_PROB, QueryBatch, Retriever
from grace.retrieval.search import Hits
from grace.retrieval.selection import GroupBalance, select_examples
from grace.retrieval.views import RecordView
from grace.retrieval.vocabulary import AnswerVocabulary
from grace.scoring.base import PoolView
from grace.scoring.combiner import Combiner
from grace.scoring.familiarity import compute_familiarity, fit_familiarity_threshold
from grace.scoring.folds import create_folds, sort_rows_by_photo
from grace.scoring.results import Retrieval
from grace.scoring.vote import HeldOutBatch, ScoredBatch, Voter

_WEIGHTS_FILE = "vote-weights.json"
_NEIGHBOURS_PER_SHOT = 12
_MIN_NEIGHBOURS = 240  # The vote needs them, however few examples are shown.
# A vote that is seldom right would fill the prompt with wrong answers. So it guides the selection not at all
# below the first held-out accuracy, and fully above the second.
_GUIDING_ACCURACY = (0.2, 0.35)
# Neutralised rows are often identical. Rounding, which differs by batch, must not choose between them.
_TIE_BREAK, _GOLDEN_RATIO = 1e-3, (5**0.5 - 1) / 2


@dataclass(frozen=True)
class ExampleSelector:
    """A retriever over an indexed pool, and the scorers that vote on its results.

    Attributes:
        components: The retriever's method and the scorers.
        view: Transforms records before the retriever sees them.
        retriever: The retriever.
        pool: The pool.
        combiner: The scorers' fitted weights.
        min_familiarity: The image cosine to the nearest pool row below which a photo is unfamiliar.
        vote_accuracy: The vote's accuracy on held-out pool rows, in 0..1, or 1 if none were held out.
    """

    components: Components
    view: RecordView
    retriever: Retriever
    pool: ExamplePool
    combiner: Combiner = field(default_factory=Combiner)
    min_familiarity: float = -1.0
    vote_accuracy: float = 1.0

    @classmethod
    def fit(
        cls,
        split: Split,
        components: Components,
        featurizer: Featurizer,
        config: Config,
        *,
        test: Split | None = None,
        output_directory: Path | None = None,
    ) -> tuple[Self, list[Retrieval]]:
        """Trains the retriever's models, indexes the pool, and fits the scorers' weights.

        Args:
            split: The pool.
            components: The retriever's method and the scorers.
            featurizer: The fitted featurizer.
            config: The run's settings.
            test: The questions, if they are known. A view's model must not train on their copies.
            output_directory: Where the large arrays go. By default they go to scratch files.

        Returns:
            The selector, and the out-of-fold retrievals of some pool rows, for fitting the decision.
        """
        method = components.get_method(config)
        view = method.view(featurizer, config)
        split = view.fit(split, test)
        # One more photo in the divisor keeps a pool of one photo from being centred to zero.
        image_mean = split.images.sum(axis=0, dtype=np.float32) / np.float32(split.has_image.sum() + 1)
        retriever = Retriever(method, config, featurizer, image_mean if image_mean.any() else image_mean[:0])
        vocabulary = None
        if method.reasoning_weight or components.has_vote(config):
            max_classes = config.retrieval.network.max_answers
            vocabulary = AnswerVocabulary.from_records(split.records, retriever.neutral_lexicon, max_classes)
        retriever = retriever.train_network(split, vocabulary, np.arange(len(split)))
        selector = cls(components, view, retriever, retriever.index_pool(split, vocabulary, output_directory))
        return selector._fit_out_of_fold() if components.has_vote(config) else (selector, [])

    def select(self, split: Split) -> Iterator[Retrieval]:
        """Yields the examples and the vote of each record of `split`."""
        contexts = iter(split.contexts)
        for evidence in self.retriever.iter_evidence(self.view.transform(split), "Retrieving", is_pool=False):
            batch = self.retriever.search(evidence, self.pool, self._neighbour_count)
            retrievals = self._build_retrievals(
                batch, self._voter.score_batch(batch) if self._voter else None
            )
            for retrieval, context in zip(retrievals, evidence.split.contexts, strict=True):
                yield retrieval if context == next(contexts) else replace(retrieval, context=context)

    def extend(self, added: Split) -> Self:
        """Returns a selector whose pool also has the rows `added`. No model or weight is fitted again."""
        extended = replace(self, pool=self.retriever.extend_pool(self.pool, self.view.transform(added)))
        _ = extended._voter  # If a scorer's `fit` fails on the new rows, it must fail before they are kept.
        return extended

    def save(self, directory: Path, base: Split) -> list[str]:
        """Writes the selector, and returns the file names. `base` is the pool before the view changed it."""
        split = self.pool.split
        rows = (
            {"id": record.id}
            | ({"context": context} if context != original else {})
            | ({"candidates": split.hints[record.id]} if record.id in split.hints else {})
            for record, context, original in zip(split.records, split.contexts, base.contexts, strict=True)
        )
        write_jsonl(directory / "pool-shown.jsonl", (row for row in rows if len(row) > 1))
        write_json(
            directory / _WEIGHTS_FILE,
            {"weights": self.combiner.fitted}
            | {name: getattr(self, name) for name in ("min_familiarity", "vote_accuracy")},
            2,
        )
        parts = (self.view, self.pool.index, self.pool.vocabulary, self.retriever.network)
        return [
            "pool-shown.jsonl",
            _WEIGHTS_FILE,
            *(name for part in parts if part for name in part.save(directory)),
        ]

    @classmethod
    def load(
        cls,
        directory: Path,
        files: Collection[str],
        split: Split,
        components: Components,
        featurizer: Featurizer,
        config: Config,
    ) -> Self:
        """Reads the `files` that `save` wrote. `split` is the pool as the view shows it."""
        method = components.get_method(config)
        view, index = method.view(featurizer, config), PoolIndex.load(directory)
        view.load(directory)
        vocabulary = network = None
        if method.reasoning_weight or components.has_vote(config):
            vocabulary = AnswerVocabulary.load(directory)
            network = TrainedNetwork.load(directory, vocabulary, config) if method.reasoning_weight else None
        retriever = Retriever(method, config, featurizer, index.image_mean, network)
        selector = cls(components, view, retriever, ExamplePool(split, index, vocabulary))
        if _WEIGHTS_FILE not in files:  # The shipped weights are those of format 1's vote.
            return selector
        stored = json.loads((directory / _WEIGHTS_FILE).read_bytes())
        return replace(selector, combiner=Combiner(stored.pop("weights")), **stored)

    @property
    def _config(self) -> Config:
        return self.retriever.config

    @property
    def _neighbour_count(self) -> int:
        shots = self._config.retrieval.shots
        return (
            max(shots * _NEIGHBOURS_PER_SHOT, _MIN_NEIGHBOURS)
            if self.components.has_vote(self._config)
            else shots
        )

    @cached_property
    def _voter(self) -> Voter | None:
        if not self.components.has_vote(self._config):
            return None
        return self._create_voter(self.retriever, np.arange(len(self.pool)))

    @cached_property
    def _balance(self) -> GroupBalance:
        group_count, penalty = (
            len(self.retriever.featurizer.lexicon.names),
            self._config.retrieval.grace.balance_penalty,
        )
        return GroupBalance.from_groups(self.pool.index.groups, group_count, penalty)

    def _create_voter(self, retriever: Retriever, rows: np.ndarray) -> Voter:
        return Voter(
            self.components.get_scorers(self._config), PoolView(self.pool, rows, retriever), self.combiner
        )

    def _fit_out_of_fold(self) -> tuple[Self, list[Retrieval]]:
        batches: list[tuple[QueryBatch, HeldOutBatch]] = []
        for training_rows, rows in create_folds(self.pool, self._config.retrieval.grace.held_out_rows):
            retriever = self.retriever.train_network(self.pool.split, self.pool.vocabulary, training_rows)
            split = self.pool.split.take(rows)
            split = replace(split, records=list(map(remove_labels, split.records)))
            evidence = retriever.compute_evidence(split, is_pool=False)
            batch = retriever.search(evidence, self.pool, self._neighbour_count, held_out=True)
            scored = self._create_voter(retriever, training_rows).score_batch(batch, for_fitting=True)
            batches.append((batch, HeldOutBatch(scored, rows)))
        if not (batches and self._voter):
            return self, []
        accuracy = self._voter.fit_weights([held_out for _, held_out in batches])
        threshold = fit_familiarity_threshold([batch for batch, _ in batches])
        fitted = replace(self, vote_accuracy=accuracy)
        retrievals = [
            item for batch, held_out in batches for item in fitted._build_retrievals(batch, held_out.scored)
        ]
        rows = np.concatenate([held_out.rows for _, held_out in batches])
        order = np.argsort(np.argsort(sort_rows_by_photo(self.pool)[0])[rows])
        return replace(fitted, min_familiarity=threshold), [retrievals[index] for index in order]

    def _build_retrievals(self, batch: QueryBatch, scored: ScoredBatch | None) -> Iterator[Retrieval]:
        evidence, index, records = batch.evidence, self.pool.index, self.pool.split.records
        votes = log_probs = None
        if scored and self._voter:
            log_probs = self._voter.combine_scores(scored)
            votes = self._voter.create_votes(
                batch, scored, log_probs, compute_familiarity(batch) < self.min_familiarity
            )
        for query, (record, hits) in enumerate(zip(batch.records, batch.neighbours, strict=True)):
            if log_probs is not None and self.retriever.method.debiased:
                hits = self._rerank_neighbours(hits, log_probs[query, : len(batch.vocabulary.classes)])
            rows, scores = (values[: self._config.retrieval.shots] for values in hits)
            yield Retrieval(
                id=record.id,
                examples=[records[row].id for row in rows],
                program=format_program(evidence.programs[query]),
                scores=_round_values(scores),
                s_f=_round_values(index.mean_nodes[rows] @ evidence.mean_nodes[query]),
                s_r=batch.reasoning_term and _round_values(batch.reasoning_term.compute_values(query, rows)),
                subgraph=batch.reasoning.subgraphs[query].tolist() if batch.reasoning else None,
                candidates=evidence.split.hints.get(record.id),
                vote=votes[query] if votes else None,
            )

    def _rerank_neighbours(self, hits: Hits, log_probs: np.ndarray) -> Hits:
        """Selects examples by similarity and by the vote for their answers, varied and balanced."""
        assert self.pool.vocabulary, "a pool with a vote has a vocabulary"
        settings, index = self._config.retrieval, self.pool.index
        bonuses = np.pad(log_probs, (0, 1), constant_values=MIN_LOG_PROB)[
            self.pool.vocabulary.shown[hits.rows]
        ]
        strength = float(np.interp(self.vote_accuracy, _GUIDING_ACCURACY, (0, 1)))
        scores = hits.scores + strength * settings.grace.belief_weight * bonuses.clip(
            min=MIN_LOG_PROB
        ).astype(float)
        scores -= _TIE_BREAK * (hits.rows * _GOLDEN_RATIO % 1)
        selected = select_examples(
            scores,
            index.answers[hits.rows],
            index.groups[hits.rows],
            settings.shots,
            balance=self._balance,
            repeat_penalty=strength * settings.grace.repeat_penalty,
        )
        selected.sort(key=lambda neighbour: -scores[neighbour])
        return Hits(hits.rows[selected], scores[selected])


def _round_values(values: np.ndarray) -> list[float]:
    return values.astype(float).round(4).tolist()
