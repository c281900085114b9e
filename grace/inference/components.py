"""The retriever, scorers and reasoner that a user passes as objects, and the settings that name them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from grace.core.config import Config, Settings, merge_flags
from grace.core.config.retrieval import BUILT_IN_SCORERS
from grace.core.errors import ConfigError
from grace.reasoners.base import Reasoner
from grace.retrieval.methods import RETRIEVERS, Method

if TYPE_CHECKING:
    from grace.scoring.base import CandidateScorer

type ScorerArgument = str | CandidateScorer


@dataclass(frozen=True)
class Components:
    """Objects that take precedence over the registries. A run stores only their names."""

    method: Method | None = None
    scorers: Mapping[str, "CandidateScorer"] = field(default_factory=dict)
    reasoner: Reasoner | None = None

    def get_method(self, config: Config) -> Method:
        """Returns the retriever that `config` names.

        Raises:
            ConfigError: It was neither passed nor registered.
        """
        return self.method or RETRIEVERS.get(config.retrieval.retriever)

    def get_scorers(self, config: Config) -> dict[str, Any]:
        """Returns the scorers that `config` names, as objects or classes.

        Raises:
            ConfigError: One was neither passed nor registered.
        """
        from grace.scoring.base import SCORERS

        return {name: self.scorers.get(name) or SCORERS.get(name) for name in config.retrieval.scorers}

    def has_vote(self, config: Config) -> bool:
        """Returns whether the scorers vote: with a debiased retriever, or if one of them is a user's."""
        has_own_scorer = not set(config.retrieval.scorers) <= set(BUILT_IN_SCORERS)
        return bool(config.retrieval.shots) and (has_own_scorer or self.get_method(config).debiased)

    def has_user_code(self, config: Config) -> bool:
        """Returns whether retrieval runs a user's code, which can change while its name stays."""
        is_built_in = self.get_method(config).parts.__module__ == Method.__module__
        return not (is_built_in and set(config.retrieval.scorers) <= set(BUILT_IN_SCORERS))


def parse_arguments(
    settings: Settings | None,
    *,
    retriever: str | Method | None = None,
    scorers: Sequence[ScorerArgument] = (),
    shots: int | None = None,
    reasoner: str | Reasoner | None = None,
    **reasoner_flags: Any,
) -> tuple[dict[str, Any], Components]:
    """Separates the keyword arguments of `GraceModel` and the stages into settings and objects.

    Args:
        settings: Settings by dotted key, which the other arguments override.
        retriever: A retriever's name, or a `Method`.
        scorers: Names or objects to add to the built-in scorers. An object's name is its `name` attribute,
            or else its class's.
        shots: `retrieval.shots`.
        reasoner: A reasoner's name, or a `Reasoner`.
        **reasoner_flags: Settings under `reasoner`. Those that are `None` are ignored.

    Returns:
        The settings, and the objects.

    Raises:
        ConfigError: An object is of the wrong type, or two scorers have one name.
    """
    if not isinstance(retriever, str | Method | None):
        raise ConfigError(f"retriever is a {type(retriever).__name__}. Give a name, or a grace.Method.")
    names = [
        s if isinstance(s, str) else getattr(s, "name", getattr(s, "__name__", type(s).__name__))
        for s in scorers
    ]
    objects = {name: s for name, s in zip(names, scorers, strict=True) if not isinstance(s, str)}
    if len({*BUILT_IN_SCORERS, *names}) < len(BUILT_IN_SCORERS) + len(names):
        raise ConfigError(
            f"The scorers {names} repeat a name, or have a built-in one. Give each its own `name`."
        )
    if invalid := [name for name, scorer in objects.items() if not hasattr(scorer, "score_candidates")]:
        raise ConfigError(f"The scorer {invalid[0]} has no score_candidates. Subclass grace.CandidateScorer.")
    method = retriever if isinstance(retriever, Method) else None
    flags = {f"reasoner.{key}": value for key, value in reasoner_flags.items()} | {
        "reasoner.name": reasoner if isinstance(reasoner, str) else None,
        "retrieval.retriever": method.name if method else retriever,
        "retrieval.shots": shots,
    }
    merged = merge_flags(settings, flags)
    if names:
        base = merged.get("retrieval.scorers", BUILT_IN_SCORERS)
        merged["retrieval.scorers"] = list(
            dict.fromkeys([*(base.split(",") if isinstance(base, str) else base), *names])
        )
    return merged, Components(method, objects, None if isinstance(reasoner, str) else reasoner)
