"""The answering step: sends each question to its reasoner, and fits how far to trust that one."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from grace.core.config import Config
from grace.core.errors import RunError
from grace.core.files import hash_values, write_json
from grace.graphs.featurizer import Featurizer
from grace.inference.answerer import Answerer
from grace.inference.calibration import fit_decider, select_fitting_queries
from grace.inference.results import Decision, Query
from grace.inference.routing import ReasonerRouter
from grace.perception.readable import needs_photo
from grace.prompting.builder import PromptItem
from grace.reasoners.client.budget import Estimate
from grace.reasoners.failures import check_reply_statuses
from grace.scoring.combiner import Combiner, Weights
from grace.scoring.decision import Decider
from grace.text.templates import Template

log = logging.getLogger(__name__)

WEIGHTS_FILE = "decision-weights.json"

type DecisionWeights = dict[str, dict[str, Weights]]


class AnsweringStep:
    """Holds an `Answerer` for each reasoner and template in use.

    Args:
        router: Chooses the reasoner and the template.
        config: The run's settings.
        featurizer: Captions photos on demand.
        pool: The examples, by id.
        load_held_out: Returns pool questions with their out-of-fold examples and votes.
        weights: The fitted weights, by a hash of their reasoner and prompt. `fit` adds to it.
    """

    def __init__(
        self,
        router: ReasonerRouter,
        config: Config,
        featurizer: Featurizer,
        pool: Mapping[str, PromptItem],
        load_held_out: Callable[[], Sequence[Query]],
        weights: DecisionWeights,
    ) -> None:
        self.pool = pool
        self._router, self._config, self._featurizer = router, config, featurizer
        self._load_held_out, self._weights = load_held_out, weights
        self._answerers: dict[bool, Answerer] = {}
        self._has_warned_of_missing_photo = False

    def get_answerer(self, has_photo: bool) -> Answerer:
        """Returns the answerer for questions with or without a photo."""
        if has_photo not in self._answerers:
            client, template = (
                self._router.get_client(has_photo),
                Template(self._router.resolve_template(has_photo)),
            )
            same = (
                a for a in self._answerers.values() if a.client is client and a.template.path == template.path
            )
            self._answerers[has_photo] = next(same, None) or Answerer(
                client,
                template,
                self._config,
                self.pool,
                self._featurizer.lexicon,
                self._describe,
                Decider(Combiner()),
            )
        return self._answerers[has_photo]

    def list_answerers(self, queries: Sequence[Query]) -> list[Answerer]:
        """Returns the distinct answerers of `queries`, in the order of first use."""
        return list(self._group_queries(queries))

    def fit(self, answerers: Iterable[Answerer] | None = None) -> None:
        """Fits the weights of `answerers`, by default those of the pool's row."""
        for answerer in self.list_answerers(self._load_held_out()) if answerers is None else answerers:
            if photos := self._select_fitting_queries(answerer):
                fit_decider(answerer, photos)
                self._weights[self._compute_key(answerer)] = answerer.decider.combiner.fitted

    def estimate(self, queries: Sequence[Query], *, fit: bool) -> Estimate:
        """Returns the calls and cost of `answer` and, with `fit`, the most that fitting can add."""
        total = Estimate()
        for answerer, group in self._group_queries(queries).items():
            photos = self._select_fitting_queries(answerer) if fit else []
            total += answerer.estimate([*group, *(query for photo in photos for query in photo)])
        return total

    def describe_queries(self, queries: Sequence[Query]) -> list[Query]:
        """Returns `queries` with captions for the photos whose prompts need them."""
        groups = {
            a: iter(a.describe([q.item for q in group])) for a, group in self._group_queries(queries).items()
        }
        return [
            replace(query, item=next(groups[self.get_answerer(query.item.has_photo)])) for query in queries
        ]

    def answer(self, queries: Sequence[Query]) -> Iterator[Decision]:
        """Gets every reply now, and yields the decisions on demand: a benchmark's prompts take gigabytes."""
        decisions = {}
        for answerer, group in self._group_queries(queries).items():
            self._router.check_vote(all(query.vote for query in group))
            answerer.decider.combiner.fitted = self._weights.get(self._compute_key(answerer), {})
            decisions[answerer] = map(answerer.decide, answerer.ask_reasoner(group))
        return (next(decisions[self.get_answerer(query.item.has_photo)]) for query in queries)

    def _group_queries(self, queries: Sequence[Query]) -> dict[Answerer, list[Query]]:
        groups = defaultdict(list)
        for query in queries:
            groups[self.get_answerer(query.item.has_photo)].append(query)
        return groups

    def _compute_key(self, answerer: Answerer) -> str:
        settings = self._config.prompt.model_dump(include={"ensemble", "vote_weight", "fit_photos"})
        return hash_values(
            answerer.client.identity, answerer.client.reasoner.sees_photos, answerer.template.source, settings
        )

    def _select_fitting_queries(self, answerer: Answerer) -> list[list[Query]]:
        # A server may run another model now. If it does not, fitting again reads only stored replies.
        if self._compute_key(answerer) in self._weights and not answerer.client.reasoner.server_url:
            return []
        routes = [has_photo for has_photo in (False, True) if self._answerers.get(has_photo) is answerer]
        held_out = [query for query in self._load_held_out() if query.item.has_photo in routes]
        return select_fitting_queries(answerer, held_out, self._config.prompt) if held_out else []

    def _describe(self, items: Sequence[PromptItem]) -> list[PromptItem]:
        described = list(items)
        rows = [row for row, item in enumerate(items) if not self._check_example_photo_missing(item)]
        records, contexts = self._featurizer.describe_photos(
            [items[row].record for row in rows], [items[row].context for row in rows]
        )
        for row, record, context in zip(rows, records, contexts, strict=True):
            if record is not items[row].record:
                described[row] = replace(items[row], record=record, context=context)
        return described

    def _check_example_photo_missing(self, item: PromptItem) -> bool:
        """Returns whether `item` is a pool row whose undescribed photo is missing. The first one warns."""
        record = item.record
        if not (record.answers and record.image and needs_photo(record)) or record.image.is_file():
            return False
        if not self._has_warned_of_missing_photo:
            self._has_warned_of_missing_photo = True
            log.warning(
                "Examples whose photo is missing cannot be captioned, so they keep their stored context. "
                "The first is %s.",
                record.image,
            )
        return True


def check_decisions(statuses: Iterable[str | None]) -> dict[str, int]:
    """Counts the replies' statuses, and warns of unusable ones.

    Raises:
        ReasonerError: Most replies are unusable, so a score would measure the pool's vote.
    """
    counts = Counter(filter(None, statuses))
    check_reply_statuses(counts)
    if unusable := ", ".join(f"{count:,} {status}" for status, count in counts.items() if status != "ok"):
        log.warning(
            "Of %s replies, some have no answer (%s). These questions are marked needs_review, and have "
            "the pool's vote as their answer if there is one.",
            *(f"{counts.total():,}", unusable),
        )
    return dict(counts)


def load_decision_weights(directory: Path) -> DecisionWeights:
    """Returns the weights that are stored in a run directory, if any.

    Raises:
        RunError: The file is damaged.
    """
    path = directory / WEIGHTS_FILE
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise RunError(
            f"{path} is damaged. Delete it, and run `grace answer` to fit the weights again."
        ) from error


def save_decision_weights(directory: Path, weights: DecisionWeights) -> None:
    """Replaces the weights that are stored in a run directory."""
    write_json(directory / WEIGHTS_FILE, weights, indent=2)
