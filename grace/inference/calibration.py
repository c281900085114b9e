"""Fits the decision's weights and confidence on pool rows that the vote has not seen."""

import os
from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np

from grace.core.config.answering import PromptConfig
from grace.inference.answerer import Answerer
from grace.inference.results import Query
from grace.scoring.decision import Options

_DEFAULT_PHOTOS = 48
_MAX_ROWS_PER_PHOTO = 4  # A further question on a photo costs little, but also tells less.
_CLEAR_ACCURACY = 0.9
_CLEAR_DEVIATIONS = 3.0


def select_fitting_queries(
    answerer: Answerer, held_out: Sequence[Query], config: PromptConfig
) -> list[list[Query]]:
    """Returns the pool questions to ask, by photo. A reasoner that may cost money gets none by default."""
    reasoner = answerer.client.reasoner
    photo_count = config.fit_photos if config.fit_photos is not None else _DEFAULT_PHOTOS * reasoner.free
    if not (photo_count and config.vote_weight):
        return []
    if answerer.is_silent:
        return [list(held_out)]
    available = (q for q in held_out if not q.item.has_photo or os.path.isfile(q.item.record.image or ""))  # noqa: PTH113
    photos = groupby(available, lambda query: query.item.record.image_id)
    return [list(islice(queries, _MAX_ROWS_PER_PHOTO)) for _, queries in islice(photos, photo_count)]


def fit_decider(answerer: Answerer, photos: Sequence[Sequence[Query]]) -> None:
    """Fits `answerer.decider` on the questions about `photos`, or on half if those are conclusive."""
    samples: list[tuple[Options, np.ndarray]] = []
    for part in (photos[: len(photos) // 2], photos[len(photos) // 2 :]):
        for exchange in answerer.ask_reasoner(
            [query for queries in part for query in queries], "Calibrating"
        ):
            if options := answerer.create_options(exchange):
                references = exchange.query.item.record.answers or ()
                samples.append((options, answerer.compute_credits(options, references)))
        if samples and _is_vote_clearly_better(samples):
            break
    answerer.decider.fit(samples)


def _is_vote_clearly_better(samples: Sequence[tuple[Options, np.ndarray]]) -> bool:
    """A better reasoner does not end the fitting, because more rows still improve its confidence."""
    vote, reasoner = (
        np.array([credits[options.features[name][:-1].argmax()] for options, credits in samples])
        for name in ("vote", "reasoner")
    )
    differences = vote - reasoner
    is_ahead = differences.mean() > _CLEAR_DEVIATIONS * differences.std() / len(samples) ** 0.5
    return bool(is_ahead or vote.mean() >= _CLEAR_ACCURACY)
