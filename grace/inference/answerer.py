"""The answering step for one reasoner and template: prompts, replies, and the decision."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from grace.core.config import Config
from grace.core.prompt import Prompt
from grace.core.records import raise_problems
from grace.inference.results import Decision, Query
from grace.prompting.builder import PromptBuilder, PromptItem
from grace.prompting.cleanup import AnswerCleaner, CleanAnswer
from grace.prompting.ensemble import choose_reply
from grace.prompting.window import fit_to_window
from grace.reasoners.backends.null import NullReasoner
from grace.reasoners.base import Reply
from grace.reasoners.client.budget import Estimate
from grace.reasoners.client.client import ReasonerClient
from grace.scoring.decision import Decider, Options, ReplyMode, build_options
from grace.scoring.kinds import QuestionKind
from grace.scoring.reasoner import compute_likelihoods
from grace.scoring.results import Citation, ScorerOpinion, Vote
from grace.text.answers import compute_soft_scores, fold_answer, get_majority_answer
from grace.text.extraction import extract_answer
from grace.text.groups import Lexicon
from grace.text.templates import Template

_UNFAMILIAR_FACTOR = 0.4  # Scales the confidence where the pool decides about a photo unlike its own.
_NO_ANSWER = CleanAnswer("", "")
_NEGATION = re.compile(r"\b(?:no[nrt]?|none|never|neither|cannot|without)\b|n['\u2019]t\b", re.IGNORECASE)


class Exchange(NamedTuple):
    """A query's prompts, the reply to each, and each reply's answer, which is blank if it has none."""

    query: Query
    prompts: list[Prompt]
    replies: list[Reply]
    answers: list[CleanAnswer]


class Answerer:
    """Answers queries with `client`.

    Args:
        client: The reasoner's client.
        template: The prompt template.
        config: The run's settings.
        pool: The examples, by id.
        lexicon: The groups. An unscored candidate must not name another group than the context does.
        describe: Returns items with captions, for a template that shows contexts.
        decider: Weighs the reasoner against the vote.
    """

    def __init__(
        self,
        client: ReasonerClient,
        template: Template,
        config: Config,
        pool: Mapping[str, PromptItem],
        lexicon: Lexicon,
        describe: Callable[[Sequence[PromptItem]], list[PromptItem]],
        decider: Decider,
    ) -> None:
        self.client, self.template, self.decider = client, template, decider
        self._config, self._pool, self._lexicon = config.prompt, pool, lexicon
        self.is_silent = isinstance(client.reasoner, NullReasoner)
        self.describe = describe if "context" in template.variables and not self.is_silent else list
        self._examples: dict[str, PromptItem] = {}
        reasoner = client.reasoner
        self._builder = PromptBuilder(
            template,
            chat=reasoner.chat,
            has_hints=any(item.hint for item in pool.values()),
            photos=reasoner.sees_photos,
            example_photos=reasoner.sees_example_photos,
        )
        if count := reasoner.primer_count:  # They are spread over the pool, and always the same.
            ids = list(pool)[:: max(1, len(pool) // count)][:count]
            reasoner.primers = tuple(map(self._builder.render_example, self._get_examples(ids)))

    def estimate(self, queries: Sequence[Query]) -> Estimate:
        """Returns what `ask_reasoner` would call and cost."""
        prompts = [prompt for group in self.build_prompts(queries) for prompt in group]
        return self.client.estimate(prompts, longest_answer=self._longest_answer)

    def ask_reasoner(self, queries: Sequence[Query], label: str = "Answering") -> Iterator[Exchange]:
        """Gets every reply now, and yields the exchanges on demand."""
        groups = self.build_prompts(queries)
        if any(query.item.has_photo for query in queries):
            self.client.warn_if_photos_unsent()
        names = [
            f"question {q.item.record.id}" for q, group in zip(queries, groups, strict=True) for _ in group
        ]
        prompts = [prompt for group in groups for prompt in group]
        replies = iter(
            self.client.complete(prompts, longest_answer=self._longest_answer, label=label, names=names)
        )
        return (
            self._create_exchange(query, group, list(islice(replies, len(group))))
            for query, group in zip(queries, groups, strict=True)
        )

    def build_prompts(self, queries: Sequence[Query]) -> list[list[Prompt]]:
        """Returns each query's prompts, without the examples that do not fit the window.

        Raises:
            InputError: A question does not fit even without examples.
        """
        self._get_examples([id_ for query in queries for id_ in self._list_example_ids(query)])
        groups = [
            self._builder.build_prompts(
                item,
                self._get_examples(self._list_example_ids(query)),
                choices=query.choices,
                candidates=self._list_candidates(query),
                facts=query.vote.list_facts() if query.vote else (),
                count=self._config.ensemble,
            )
            for query, item in zip(queries, self.describe([query.item for query in queries]), strict=True)
        ]
        reasoner, reply_tokens = self.client.reasoner, self.client.max_new_tokens
        window = min(filter(None, (reasoner.window(), self.client.config.window)), default=None)
        if window is None:
            return groups
        fitted = [[fit_to_window(p, reasoner.count_tokens, window - reply_tokens) for p in g] for g in groups]
        raise_problems(
            [
                f"Test question {query.item.record.id} and a reply of {reply_tokens:,} tokens do not fit a "
                f"window of {window:,} tokens, even with no examples."
                for query, group in zip(queries, fitted, strict=True)
                if None in group
            ],
            "Shorten these questions, lower reasoner.max_new_tokens, or use a larger window or --model.",
        )
        return [[prompt for prompt in group if prompt] for group in fitted]

    def create_options(self, exchange: Exchange) -> Options | None:
        """Returns the answers to weigh, or `None` if the reply stands because nothing constrains it."""
        query, _, replies, answers = exchange
        vote = query.vote if self._config.vote_weight else None
        usable = [reply for reply, answer in zip(replies, answers, strict=True) if answer.scored]
        is_scored = any(r.likelihoods for r in replies) or any(r.logprob is not None for r in usable)
        if not vote:
            is_allowed = any(fold_answer(a.scored) in map(fold_answer, query.choices) for a in answers)
            if not (query.choices and (is_allowed or any(r.likelihoods or r.openings for r in replies))):
                return None
            vote = Vote([([choice], 0.0) for choice in query.choices], 0.0, QuestionKind(False, "choice"))
        is_plausible = self._lexicon.make_group_filter(f"{query.item.context} {query.item.record.question}")
        candidates = {text: self._cleaner.from_reference(text) for text in self._list_candidates(query)}
        likelihoods = [
            (answer, probability / len(replies))
            for reply, own in zip(replies, answers, strict=True)
            for answer, probability in compute_likelihoods(
                reply,
                own,
                candidates,
                bool if query.choices else is_plausible,
                chat=self.client.reasoner.chat,
            )
        ]
        mode: ReplyMode = "scored" if is_scored else "unscored" if usable else "no-reply"
        options = build_options(
            likelihoods, answers, vote, self._config.vote_weight, mode, self._find_case_sensitive(query)
        )
        return options if options.answers else None

    def compute_credits(self, options: Options, references: Sequence[str]) -> np.ndarray:
        """Returns what each of the options' answers would score against `references`."""
        case_sensitive = self._cleaner.case_sensitive
        scores = compute_soft_scores(references, case_sensitive)
        return np.array(
            [scores.get(fold_answer(answer.scored, case_sensitive), 0.0) for answer in options.answers]
        )

    def decide(self, exchange: Exchange) -> Decision:
        """Returns the answer, with its confidence and explanation."""
        query, prompts, replies, answers = exchange
        logprobs = [reply.logprob for reply in replies]
        winner, reply_probability = choose_reply(
            [answer.scored for answer in answers], logprobs, self._config.vote
        )
        sent = [prompt.drop_examples(reply.dropped) for prompt, reply in zip(prompts, replies, strict=True)]
        members = [
            {
                "prompt": self.client.reasoner.render(prompt),
                "raw": reply.text,
                "answer": answer.scored,
                "logprob": _round(reply.logprob),
            }
            for prompt, reply, answer in zip(sent, replies, answers, strict=True)
        ]
        own, confidence, candidates = answers[winner], reply_probability, []
        best = _NO_ANSWER if query.choices else own
        if options := self.create_options(exchange):
            order, probabilities, confidence = self.decider.rank_options(options)
            best = options.answers[order[0]]
            candidates = [
                {"answer": options.answers[index].readable, "probability": _round(probability)}
                for index, probability in zip(order, probabilities.tolist(), strict=True)
            ]
        vote = query.vote if self._config.vote_weight else None
        is_own = len({fold_answer(a.scored, self._find_case_sensitive(query)) for a in (best, own)}) == 1
        unfamiliar = bool(vote and vote.unfamiliar)
        is_pool_label = bool(vote and vote.trust == 1) if query.choices else not is_own
        if confidence and unfamiliar and is_pool_label:
            confidence *= _UNFAMILIAR_FACTOR
        status = replies[winner].status if own.scored or replies[winner].status != "ok" else "empty"
        opinions = [
            replace(o, answer=self._cleaner.from_reference(o.answer).readable)
            for o in (vote.opinions if vote else ())
        ]
        supporters = [o.name for o in opinions if fold_answer(o.answer) == fold_answer(best.readable)]
        is_disallowed = bool(query.choices) and fold_answer(own.scored) not in map(fold_answer, query.choices)
        if own.scored:
            opinions.insert(0, ScorerOpinion("reasoner", own.readable, _round(reply_probability)))
        confidence = confidence if best.scored else 0.0
        return Decision(
            id=query.item.record.id,
            answer=best.scored,
            readable=best.readable,
            confidence=_round(confidence),
            needs_review=(confidence or 0) < self._config.target_accuracy
            or not (self.is_silent or own.scored),
            status=None if self.is_silent else status,
            unfamiliar=unfamiliar,
            overruled_by=None
            if is_own or not own.scored
            else ["choices"] * is_disallowed + supporters or ["vote"],
            scorers=opinions,
            facts=self._list_citations(vote, best) if vote else [],
            candidates=candidates,
            dropped_examples=len(self._list_example_ids(query))
            - sum(len(prompt.examples) for prompt in sent),
            prompt=self.client.reasoner.render(sent[winner]),
            raw=replies[winner].text,
            logprob=_round(logprobs[winner]),
            ensemble=members if len(members) > 1 else [],
        )

    @cached_property
    def _cleaner(self) -> AnswerCleaner:
        return AnswerCleaner([item.record for item in self._pool.values()])

    @cached_property
    def _longest_answer(self) -> str:
        return max((get_majority_answer(item.record.answers or ()) for item in self._pool.values()), key=len)

    def _find_case_sensitive(self, query: Query) -> frozenset[str]:
        """Returns the answers that the pool, or the query's choices, tell apart by letter case alone."""
        counts = Counter(map(fold_answer, query.choices))
        return self._cleaner.case_sensitive | {key for key, count in counts.items() if count > 1}

    def _list_citations(self, vote: Vote, answer: CleanAnswer) -> list[Citation]:
        keys = {fold_answer(self._cleaner.from_reference(text).scored): text for text in vote.facts}
        return list(vote.facts.get(keys.get(fold_answer(answer.scored), ""), ()))

    def _list_example_ids(self, query: Query) -> Sequence[str]:
        return query.examples if self._builder.shows_examples else ()

    def _list_candidates(self, query: Query) -> tuple[str, ...]:
        return query.choices or (query.vote.list_candidates() if query.vote else ())

    def _get_examples(self, ids: Sequence[str]) -> list[PromptItem]:
        if missing := [id_ for id_ in dict.fromkeys(ids) if id_ not in self._examples]:
            self._examples |= zip(missing, self.describe([self._pool[id_] for id_ in missing]), strict=True)
        return [self._examples[id_] for id_ in ids]

    def _create_exchange(self, query: Query, prompts: list[Prompt], replies: list[Reply]) -> Exchange:
        shown = {
            get_majority_answer(self._pool[id_].record.answers or ()) for id_ in self._list_example_ids(query)
        }
        answers = [self._cleaner.clean(r.text, shown) if r.status == "ok" else _NO_ANSWER for r in replies]
        matched = [_match_choice(a, r.text, query.choices) for a, r in zip(answers, replies, strict=True)]
        return Exchange(query, prompts, replies, matched)


def _match_choice(answer: CleanAnswer, reply: str, choices: Sequence[str]) -> CleanAnswer:
    """Returns the choice that `answer` spells, or the longest one that it affirms, or else `answer`."""
    if answer.scored and choices and (verbatim := extract_answer(reply, choices.__contains__)) in choices:
        return CleanAnswer(verbatim, verbatim)  # Cleaning may have changed its letter case.
    folded = fold_answer(answer.readable)
    matches = [choice for choice in choices if choice == answer.readable]
    matches = matches or [c for c in choices if fold_answer(c) in (folded, fold_answer(answer.scored))]
    if not matches and not _NEGATION.search(answer.readable):
        padded = {choice: f" {fold_answer(choice)} " for choice in choices}
        found = {choice: text for choice, text in padded.items() if text in f" {folded} "}
        matches = [c for c, text in found.items() if not any(text in o != text for o in found.values())]
    return CleanAnswer(matches[0], matches[0]) if len(matches) == 1 else answer


def _round(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
