"""What scoring hands from one step to the next, and writes into a run's files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from grace.scoring.kinds import QuestionKind

_SCORED_ANSWER_COUNT = 5  # How many of the vote's best answers the reasoner scores.
_SCORED_COUNT_WITH_FACTS = 8
_PROMPT_FACT_COUNT = 5


@dataclass(frozen=True, slots=True)
class Citation:
    """A fact, with its file and its line, row or page. Both are `None` where they are unknown."""

    text: str
    source: str | None
    line: int | None

    @property
    def location(self) -> str:
        """Such as `rules.md:7`."""
        return ":".join(str(part) for part in (self.source, self.line) if part)


@dataclass(frozen=True, slots=True)
class ScorerOpinion:
    """One scorer's own best answer. `probability` is by that scorer alone, and is not calibrated."""

    name: str
    answer: str
    probability: float | None


@dataclass(frozen=True, slots=True)
class Vote:
    """The pool's opinion on one question.

    Attributes:
        answers: The likeliest answers, best first, each as its spellings and its probability.
        trust: How far the pool's answers cover those of a new photo, in 0..1.
        kind: The kind of question. For `choice`, `answers` are exactly the allowed ones.
        opinions: Each scorer's best answer.
        unfamiliar: Whether the photo is less like the pool's than nearly all of those are like each other.
        facts: The facts behind each of `answers` that has any, best first, by its first spelling.
        proposal_trust: The probability that the answer is one that a scorer proposed, in 0..1.
    """

    answers: Sequence[tuple[Sequence[str], float]]
    trust: float
    kind: QuestionKind
    opinions: Sequence[ScorerOpinion] = ()
    unfamiliar: bool = False
    facts: Mapping[str, Sequence[Citation]] = field(default_factory=dict)
    proposal_trust: float = 0.0

    def list_facts(self) -> list[str]:
        """Returns the facts for a prompt: the best of each answer, in the order of `answers`."""
        cited = (self.facts[spellings[0]] for spellings, _ in self.answers if spellings[0] in self.facts)
        return list(dict.fromkeys(facts[0].text for facts in cited))[:_PROMPT_FACT_COUNT]

    def list_candidates(self) -> tuple[str, ...]:
        """Returns the spellings of the best answers, or of all allowed answers in alphabetical order."""
        if self.kind.form == "choice":
            return tuple(sorted(text for spellings, _ in self.answers for text in spellings))
        count = _SCORED_COUNT_WITH_FACTS if self.facts else _SCORED_ANSWER_COUNT
        return tuple(text for spellings, _ in self.answers[:count] for text in spellings)


@dataclass(frozen=True, slots=True)
class Retrieval:
    """One question's line of `examples.jsonl`, which `docs/runs.md` describes."""

    id: str
    examples: list[str]
    program: str
    scores: list[float]
    s_f: list[float]
    s_r: list[float] | None = None
    subgraph: list[int] | None = None
    context: str | None = None
    candidates: str | None = None
    vote: Vote | None = None

    def to_row(self) -> dict[str, Any]:
        """Returns the JSON object."""
        row = {key: value for key in self.__slots__ if (value := getattr(self, key)) is not None}
        if vote := self.vote:
            row |= {"vote": vote.answers, "trust": vote.trust, "kind": str(vote.kind)}
            row |= {"scorers": list(map(asdict, vote.opinions)), "unfamiliar": vote.unfamiliar}
            if vote.proposal_trust:
                row["proposal_trust"] = vote.proposal_trust
            if vote.facts:
                row["facts"] = {answer: list(map(asdict, facts)) for answer, facts in vote.facts.items()}
        return row

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Reads what `to_row` returned."""
        vote = None
        if "vote" in row:
            kind = QuestionKind.parse(row.get("kind", "text/open"))
            opinions = [ScorerOpinion(**opinion) for opinion in row.get("scorers", ())]
            facts = {text: [Citation(**f) for f in cited] for text, cited in row.get("facts", {}).items()}
            unfamiliar, proposal_trust = row.get("unfamiliar", False), row.get("proposal_trust", 0.0)
            vote = Vote(row["vote"], row["trust"], kind, opinions, unfamiliar, facts, proposal_trust)
        return cls(**{key: row[key] for key in cls.__slots__ if key in row and key != "vote"}, vote=vote)
