"""Chooses the reasoner and the prompt template for a question, by whether it has a photo."""

from collections.abc import Iterable
from pathlib import Path

from grace.core.cache import Cache
from grace.core.config import Config
from grace.core.config.answering import AUTO, ReasonerConfig
from grace.core.errors import ConfigError
from grace.inference.components import Components
from grace.knowledge.implicit import MAX_FACT_TOKENS, build_fact_prompts, parse_facts
from grace.reasoners.client.budget import Budget, Estimate
from grace.reasoners.client.client import ReasonerClient
from grace.reasoners.client.consent import require_consent
from grace.reasoners.registry import resolve_preset
from grace.retrieval.methods import RETRIEVERS
from grace.text.templates import Template

_TEXT_PRESET, _PHOTO_PRESET = "local", "vlm"


class ReasonerRouter:
    """Creates each reasoner's client on first use.

    Args:
        config: The run's settings.
        components: The user's objects, of which the reasoner replaces any in `config`.
        budget: The budget that all calls share.
        replies_path: The run's own store of replies.
    """

    def __init__(
        self, config: Config, components: Components, budget: Budget, replies_path: Path | None
    ) -> None:
        self._config, self._components = config, components
        self._budget, self._replies_path = budget, replies_path
        self.clients: dict[ReasonerConfig, ReasonerClient] = {}

    def resolve_reasoner(self, has_photo: bool) -> ReasonerConfig:
        """Returns the reasoner's settings with a name other than `auto`.

        `auto` is the VLM for a photo, unless a setting is about a language model, or the retriever is a
        baseline, whose examples only a language model reads.
        """
        settings = self._config.reasoner
        if settings.name != AUTO:
            return settings
        uses_vlm = has_photo and not (settings.model or settings.fast) and self._is_debiased
        return settings.model_copy(update={"name": _PHOTO_PRESET if uses_vlm else _TEXT_PRESET})

    def get_client(self, has_photo: bool, **overrides: object) -> ReasonerClient:
        """Returns the client for such a question. `overrides` replace settings under `reasoner`.

        Raises:
            ConfigError: The settings are invalid, or would send a key or photos without the user's consent.
        """
        settings = self.resolve_reasoner(has_photo and not self._components.reasoner).model_copy(
            update=overrides
        )
        if settings not in self.clients:
            require_consent(settings)
            self.clients[settings] = ReasonerClient(
                settings,
                Cache(),
                device=self._config.device,
                budget=self._budget,
                custom=self._components.reasoner,
                own_copy=self._replies_path,
                workers=self._config.workers,
            )
        return self.clients[settings]

    def resolve_template(self, has_photo: bool) -> str:
        """Returns `prompt.template`. `auto` is `vision` for a local VLM with a photo, else `paper`."""
        if self._config.prompt.template != AUTO:
            return self._config.prompt.template
        return "vision" if has_photo and self._get_backend(has_photo) == "vision" else "paper"

    def needs_descriptions(self) -> bool:
        """Returns whether a photo's prompt or its retriever reads a caption."""
        is_read = (
            self._get_backend(True) != "none" and "context" in Template(self.resolve_template(True)).variables
        )
        return is_read or not self._is_debiased

    def check_vote(self, has_vote: bool) -> None:
        """Raises `ConfigError` if neither a reasoner nor a vote would answer."""
        if self._config.reasoner.name == "none" and not (has_vote and self._config.prompt.vote_weight):
            raise ConfigError(
                "--reasoner none needs the vote: --retriever grace, "
                "and --shots and prompt.vote_weight above 0."
            )

    def get_fact_client(self) -> ReasonerClient:
        """Returns the client that writes implicit knowledge. `--fast` must not change the graphs."""
        return self.get_client(False, fast=False)

    def identify_fact_writer(self) -> list[object]:
        """Returns what determines the implicit facts, besides the concepts."""
        client = self.get_fact_client()
        return [client.identity, client.max_new_tokens]

    def estimate_facts(self, concepts: Iterable[str]) -> Estimate:
        """Returns what `write_facts` would call and cost."""
        return self.get_fact_client().estimate(
            build_fact_prompts(sorted(concepts)), max_new_tokens=MAX_FACT_TOKENS
        )

    def write_facts(self, concepts: Iterable[str]) -> list[str]:
        """Asks the reasoner for a fact about each concept."""
        ordered = sorted(concepts)
        prompts = build_fact_prompts(ordered)
        replies = self.get_fact_client().complete(
            prompts, max_new_tokens=MAX_FACT_TOKENS, label="Writing facts"
        )
        return parse_facts(ordered, [reply.text if reply.status == "ok" else "" for reply in replies])

    @property
    def _is_debiased(self) -> bool:
        """A user's retriever that this process does not know counts as a baseline."""
        is_known = self._components.method or self._config.retrieval.retriever in RETRIEVERS.list_names()
        return bool(is_known) and self._components.get_method(self._config).debiased

    def _get_backend(self, has_photo: bool) -> str | None:
        return None if self._components.reasoner else resolve_preset(self.resolve_reasoner(has_photo))[0]
