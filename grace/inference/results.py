"""A question on its way to the reasoner, and the results that come back."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from grace.core.errors import ConfigError
from grace.core.records import SceneObject
from grace.graphs.split import Split, mark_described
from grace.prompting.builder import PromptItem
from grace.reasoners.base import ReplyStatus
from grace.scoring.results import Citation, Retrieval, ScorerOpinion, Vote
from grace.text.answers import get_majority_answer

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, slots=True)
class Query:
    """A question with the ids of its examples, best first, and the pool's vote."""

    item: PromptItem
    examples: Sequence[str]
    vote: Vote | None = None

    @classmethod
    def from_retrieval(cls, item: PromptItem, retrieval: Retrieval) -> Self:
        """Returns the query for `item`. It keeps only what answering needs, as there can be 200,000."""
        record, context = mark_described(item.record, retrieval.context), retrieval.context or item.context
        item = PromptItem(record, context, retrieval.candidates or "", item.has_photo)
        return cls(item, list(map(sys.intern, retrieval.examples)), retrieval.vote)

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed answers in alphabetical order, so that the order given cannot affect the answer."""
        if self.vote and self.vote.kind.form == "choice":
            return self.vote.list_candidates()
        return tuple(sorted(self.item.record.choices or ()))


def list_prompt_items(split: Split) -> list[PromptItem]:
    """Returns the records of `split` as prompts show them."""
    return [
        PromptItem(record, context, split.hints.get(record.id, ""), has_photo)
        for record, context, has_photo in zip(
            split.records, split.contexts, split.has_photo.tolist(), strict=True
        )
    ]


@dataclass(frozen=True)
class Decision:
    """One question's line of `answers.jsonl`. `docs/ask.md` describes the fields."""

    id: str
    answer: str
    readable: str
    confidence: float | None
    needs_review: bool
    status: ReplyStatus | None
    unfamiliar: bool = field(repr=False)
    overruled_by: list[str] | None = field(repr=False)
    scorers: list[ScorerOpinion] = field(repr=False)
    facts: list[Citation] = field(repr=False)
    candidates: list[dict[str, Any]] = field(repr=False)
    dropped_examples: int = field(repr=False)
    prompt: str = field(repr=False)
    raw: str = field(repr=False)
    logprob: float | None = field(repr=False)
    ensemble: list[dict[str, Any]] = field(repr=False)

    def to_row(self) -> dict[str, Any]:
        """Returns the JSON object. `candidates` and `ensemble` are left out where they are empty."""
        return {
            key: value
            for key, value in asdict(self).items()
            if value or key not in ("candidates", "ensemble")
        }


@dataclass(frozen=True)
class Example:
    """A pool record that was retrieved. `s_r` is `None` if the retriever has no reasoning network."""

    id: str
    question: str
    answer: str
    context: str
    score: float
    s_f: float
    s_r: float | None


@dataclass(frozen=True)
class Answer(Decision):
    """A decision with everything that led to it."""

    question: str
    image: str | None = field(repr=False)
    context: str = field(repr=False)
    caption: str | None = field(repr=False)
    objects: list[SceneObject] = field(repr=False)
    program: str = field(repr=False)
    examples: list[Example] = field(repr=False)
    retriever: str = field(repr=False)

    @classmethod
    def from_decision(
        cls,
        decision: Decision,
        query: Query,
        retrieval: Retrieval,
        pool: Mapping[str, PromptItem],
        retriever: str,
    ) -> Self:
        """Joins the results of the steps. `pool` has the examples by id."""
        record = query.item.record
        reasoning: Sequence[float | None] = retrieval.s_r or [None for _ in retrieval.examples]
        rows = zip(retrieval.examples, retrieval.scores, retrieval.s_f, reasoning, strict=True)
        examples = [
            Example(
                id_,
                pool[id_].record.question,
                get_majority_answer(pool[id_].record.answers or ()),
                pool[id_].context,
                score,
                s_f,
                s_r,
            )
            for id_, score, s_f, s_r in rows
        ]
        return cls(
            **vars(decision),
            question=record.question,
            image=str(record.image) if record.image else None,
            context=query.item.context,
            caption=record.caption,
            objects=list(record.objects or ()),
            program=retrieval.program,
            examples=examples,
            retriever=retriever,
        )


class Predictions(list[Answer]):
    """The answers of `GraceModel.predict`, in the order of the questions."""

    def to_dataframe(self) -> "DataFrame":
        """Returns a pandas DataFrame with a row for each question, and a column for each field of `Answer`.

        Raises:
            ConfigError: pandas is not installed.
        """
        try:
            from pandas import DataFrame
        except ModuleNotFoundError as error:
            raise ConfigError("to_dataframe needs pandas. Run `pip install pandas`.") from error
        columns = dict.fromkeys(["id", "image", "question", *Answer.__dataclass_fields__])
        return DataFrame(list(map(asdict, self)), columns=list(columns))
