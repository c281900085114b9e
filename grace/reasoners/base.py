"""The reasoner interface. `ReasonerClient` adds storage, retries and the budget."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from grace.core.prompt import Prompt

ReplyStatus = Literal["ok", "empty", "truncated", "refused"]
REPLY_STATUSES: tuple[ReplyStatus, ...] = get_args(ReplyStatus)
type Likelihoods = tuple[float | None, ...]

_BYTES_PER_TOKEN = 4
_MIN_LOGPROB = -1e4  # JSON has no −∞.


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply to one prompt. Every field but `text` is optional.

    Attributes:
        text: The generated text. It is an answer only if `status` is `ok`.
        logprob: The summed log-probability of the tokens of `text`.
        prompt_tokens: The billed input tokens.
        output_tokens: The billed output tokens.
        dropped: The number of examples removed because the prompt was too long. The client sets it.
        likelihoods: For each of `Prompt.candidates`, the log-probability that the reply is exactly that.
        openings: Alternative prefixes of the reply, none a prefix of another, with their log-probabilities.
            A server reports these instead of `likelihoods`.
        status: `truncated` if generation stopped at the token limit, and `refused` if the model or a content
            filter declined. `ok` becomes `empty` if `text` is blank.
        token_limit: The `max_new_tokens` of the call. The client sets it.
        served_model: The model that a server says it ran.
        model_fingerprint: The result of `Reasoner.fetch_model_fingerprint` when the reply was generated.
    """

    text: str
    logprob: float | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    dropped: int = 0
    likelihoods: Likelihoods | None = None
    openings: dict[str, float] | None = None
    status: ReplyStatus = "ok"
    token_limit: int | None = None
    served_model: str | None = None
    model_fingerprint: str | None = None

    def __post_init__(self) -> None:
        if self.status not in REPLY_STATUSES:
            raise ValueError(f"status is {self.status!r}, but must be one of: {', '.join(REPLY_STATUSES)}.")
        if self.status == "ok" and isinstance(self.text, str) and not self.text.strip():
            object.__setattr__(self, "status", "empty")
        object.__setattr__(self, "logprob", _to_finite_float(self.logprob))
        if self.likelihoods is not None:
            object.__setattr__(
                self,
                "likelihoods",
                tuple(_MIN_LOGPROB if p == -math.inf else _to_finite_float(p) for p in self.likelihoods),
            )


def list_reply_variants(candidate: str, *, chat: bool) -> list[str]:
    """Lists the replies that count towards a candidate's likelihood.

    Args:
        candidate: A candidate answer.
        chat: Whether the model is a chat model, which may add a capital letter and a full stop.

    Returns:
        The variants. They can repeat, as for a candidate that starts with a digit.
    """
    text = " ".join(candidate.split())
    if not (chat and text):
        return [text]
    return [first + text[1:] + stop for first in (text[0], text[0].upper()) for stop in ("", ".")]


def _to_finite_float(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


class Reasoner(ABC):
    """Generates replies to prompts. A subclass needs only `name` and `generate`."""

    name: str
    """The model's name. It is part of the reply key, so it must change whenever the replies would."""
    chat = False
    """Whether the model takes the prompt as a chat message, not as text to continue."""
    sees_photos = False
    """Whether prompts should have `image`."""
    sees_example_photos = False
    """Whether prompts should also have `example_images`."""
    photo_tokens = 0
    """The estimated number of prompt tokens for each photo."""
    server_url: str | None = None
    """The address that prompts are sent to, if the model runs on a server."""
    scores_candidates = False
    """Whether replies may have `likelihoods`. Only then are a prompt's candidates part of the reply key.
    Overriding `score_candidates` sets it."""
    primer_count = 0
    """The number of pool examples to put in `primers` before the first call."""
    primers: tuple[str, ...] = ()
    """Examples that belong to no prompt. A reasoner that uses them includes them in its `identity`."""
    free = False
    """Whether calls are known to cost nothing."""
    batch_size = 1
    """The maximum number of prompts in one call."""
    batch_tokens = math.inf
    """The maximum number of tokens, padding included, in a call with more than one prompt."""
    concurrency = 0
    """The number of threads that may call the reasoner at once. With 0, only the calling thread does."""
    runs_on_workers = False
    """Whether a preset's calls go to the Ray `workers`. They keep no budget, and need `identity`'s dtype."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "score_candidates" in vars(cls) and "scores_candidates" not in vars(cls):
            cls.scores_candidates = True

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        """Decodes greedily.

        Args:
            prompts: At most `batch_size` prompts.
            max_new_tokens: The token limit. A reply that reaches it must have the status `truncated`.

        Returns:
            One reply for each prompt.

        Raises:
            GraceError: One of the errors in `grace.reasoners.failures`.
        """

    def score_candidates(self, prompts: Sequence[Prompt]) -> Sequence[Likelihoods | None]:
        """Computes the log-probability that the reply to a prompt is exactly each of its `candidates`.

        Args:
            prompts: At most `batch_size` prompts.

        Returns:
            For each prompt, one value for each candidate. `None` marks an unscored candidate or prompt.

        Raises:
            GraceError: One of the errors in `grace.reasoners.failures`.
        """
        return [None] * len(prompts)

    def generate_and_score(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        """Calls `generate`, then `score_candidates`. Override it to share the prefill between the two.

        This is the method that the client calls. Its arguments and errors are those of `generate`.

        Returns:
            One reply for each prompt, with `likelihoods` where the candidates were scored.
        """
        replies = self.generate(prompts, max_new_tokens)
        if not (self.scores_candidates and any(prompt.candidates for prompt in prompts)):
            return replies
        scores = self.score_candidates(prompts)
        if all(likelihoods is None for likelihoods in scores):
            return replies
        return [
            reply if likelihoods is None else replace(reply, likelihoods=likelihoods)
            for reply, likelihoods in zip(replies, scores, strict=True)
        ]

    def identity(self) -> dict[str, Any]:
        """Returns everything but the prompt that determines a reply, as JSON values without secrets."""
        return {"class": type(self).__qualname__, "model": self.name}

    def check(self) -> None:  # noqa: B027
        """Raises a `GraceError` if `generate` is certain to fail. It must be quick and free."""

    def fetch_model_fingerprint(self) -> str | None:
        """Returns a label of the model that is running now, if that can change while `identity` does not.

        The client ignores stored replies with another `model_fingerprint`. This call must be free.
        """
        return None

    def plan(self, prompts: Sequence[Prompt]) -> list[int] | None:
        """Receives all of a job's prompts before the first call, and may choose their order.

        Args:
            prompts: The prompts that have no stored reply.

        Returns:
            Indexes into `prompts`, or `None` for longest first, in batches of similar length.
        """
        return None

    def window(self) -> int | None:
        """Returns the context window in tokens, which holds a prompt and its reply, or `None` if unknown."""
        return None

    def count_tokens(self, prompt: Prompt) -> int:
        """Returns the token count of `prompt`. Without the model's tokenizer it is an estimate."""
        text_tokens = math.ceil(len(self.render(prompt).encode()) / _BYTES_PER_TOKEN)
        return text_tokens + len(prompt.images) * self.photo_tokens

    def render(self, prompt: Prompt) -> str:
        """Returns the text that the model receives for `prompt`."""
        return prompt.text
