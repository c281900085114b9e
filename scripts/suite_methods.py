"""The methods of the photo suite: GRACE's default, and the peers that it is measured against."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier

import grace
from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.config.answering import ReasonerConfig
from grace.core.records import Record
from grace.knowledge.base import KnowledgeBase
from grace.perception.perceive import perceive_records
from grace.prompting.builder import PromptBuilder, PromptItem
from grace.prompting.cleanup import AnswerCleaner
from grace.reasoners.client.budget import Budget
from grace.reasoners.client.client import ReasonerClient
from grace.text.answers import get_majority_answer
from grace.text.embeddings import TextEncoder, l2_normalize
from grace.text.templates import Template

_MAX_LISTED_LABELS = 24
_PROBE_C = 30
_PROMPT_FACT_COUNT = 5
_NEIGHBOUR_COUNTS = (1, 3, 5, 9, 15)


class Prediction(NamedTuple):
    answer: str
    confidence: float | None


type Predictor = Callable[[Sequence[Record]], list[Prediction]]


def fit_grace(
    pool: Sequence[Record], directory: Path, knowledge: Sequence[Path] = (), **options: Any
) -> Predictor:
    """Fits a `GraceModel` with `options`, or loads the one that was saved in `directory`."""
    if not (directory / "run.json").exists():
        grace.GraceModel(**options).fit(pool, knowledge).save(directory)
    model = grace.load_run(directory)
    return lambda records: [Prediction(answer.answer, answer.confidence) for answer in model.predict(records)]


def fit_plain_vlm(pool: Sequence[Record], directory: Path, knowledge: Sequence[Path] = ()) -> Predictor:
    """The default VLM with the default prompt, whose replies are cleaned up as GRACE's are.

    Where the pool has few labels they are listed, and a reply that is none of them becomes the likeliest one.
    With `knowledge`, the 5 facts nearest to the question come before it.
    """
    labels = sorted({get_majority_answer(record.answers or ()) for record in pool})
    labels = labels if len(labels) <= _MAX_LISTED_LABELS else []
    client = ReasonerClient(ReasonerConfig(name="vlm"), Cache(), device="auto", budget=Budget())
    builder, cleaner = PromptBuilder(Template("vision"), chat=True, photos=True), AnswerCleaner(pool)

    def list_facts(records: Sequence[Record]) -> list[str]:
        encoder = TextEncoder(Config().encoder, Cache())
        base = KnowledgeBase.from_files(knowledge, encoder, Cache(), Config().knowledge)
        rows, _ = base.search(encoder.encode([record.question for record in records]), _PROMPT_FACT_COUNT)
        return ["Facts:\n" + "".join(f"- {base.texts[id_]}\n" for id_ in ids if id_ >= 0) for ids in rows]

    def predict(records: Sequence[Record]) -> list[Prediction]:
        items = (PromptItem(record, "", has_photo=True) for record in records)
        prompts = [builder.build_prompts(item, [], choices=labels, candidates=labels)[0] for item in items]
        if knowledge:
            prompts = [
                replace(p, query=f + p.query) for p, f in zip(prompts, list_facts(records), strict=True)
            ]
        predictions = []
        for reply in client.complete(prompts):
            answer, logprob = cleaner.clean(reply.text).scored, reply.logprob
            if labels and answer not in labels:
                logprob, answer = max(zip(reply.likelihoods or (), labels, strict=True))
            predictions.append(Prediction(answer, None if logprob is None else math.exp(logprob)))
        return predictions

    return predict


def fit_classifier(
    create_classifier: Callable[[Sequence[Record]], Any], pool: Sequence[Record], directory: Path
) -> Predictor:
    """A scikit-learn classifier on the centred unit image embedding beside the question's embedding."""
    config, cache = Config(), Cache()
    encoder = TextEncoder(config.encoder, cache)

    def embed_photos(records: Sequence[Record]) -> np.ndarray:
        embeddings = perceive_records(records, config.perception, cache, describe=False).embeddings
        return np.hstack(list(embeddings.values()))

    mean = embed_photos(pool).mean(axis=0)

    def compute_features(records: Sequence[Record]) -> np.ndarray:
        questions = encoder.encode([record.question for record in records])
        return np.hstack([l2_normalize(embed_photos(records) - mean), questions])

    labels = [get_majority_answer(record.answers or ()) for record in pool]
    names = [name for name, _ in Counter(labels).most_common()]
    classifier = create_classifier(pool).fit(compute_features(pool), list(map(names.index, labels)))

    def predict(records: Sequence[Record]) -> list[Prediction]:
        probabilities = classifier.predict_proba(compute_features(records))
        return [Prediction(names[row.argmax()], float(row.max())) for row in probabilities]

    return predict


def create_knn(pool: Sequence[Record]) -> GridSearchCV:
    """Nearest neighbours, with k chosen by cross-validation over the pool's photos."""
    folds = list(GroupKFold(5).split(pool, groups=[str(record.image) for record in pool]))
    return GridSearchCV(
        KNeighborsClassifier(weights="distance"), {"n_neighbors": _NEIGHBOUR_COUNTS}, cv=folds
    )


METHODS: dict[str, Callable[[Sequence[Record], Path], Predictor]] = {
    "grace": fit_grace,
    "vlm": fit_plain_vlm,
    "probe": partial(fit_classifier, lambda _: LogisticRegression(alpha=1 / _PROBE_C, max_iter=1000)),
    "knn": partial(fit_classifier, create_knn),
    "pica": partial(fit_grace, retriever="pica", fast=True),
}
KNOWLEDGE_METHODS: dict[str, Callable[..., Predictor]] = {
    "grace-facts": fit_grace,
    "vlm-facts": fit_plain_vlm,
}
