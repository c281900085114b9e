"""The registry of training objectives, and the config field that names one."""

import uuid
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from grace.core.registry import Registry

ObjectiveFactory = Callable[..., Any]

BUILT_IN_OBJECTIVES = {
    "ce": "grace.debias.objectives:CrossEntropy",
    "lpf": "grace.debias.objectives:LPF",
    "focal": "grace.debias.objectives:Focal",
    "precomputed": "grace.debias.objectives:Precomputed",
    "rubi": "grace.debias.objectives:RUBi",
    "lmh": "grace.debias.objectives:LMH",
}
OBJECTIVES: Registry[ObjectiveFactory] = Registry("objective", BUILT_IN_OBJECTIVES)


def register_objective(name: str, factory: ObjectiveFactory) -> None:
    """Makes an objective available as `vqa.loss` and `retrieval.network.objective`.

    Args:
        name: The name that settings use and results report.
        factory: An `Objective` subclass, a function that returns an `Objective`, or an instance, which is
            copied for each training. A class or function receives those of `question_dim`, `joint_dim`,
            `answers`, `gamma` and `hidden_dim` that its signature names.

    Raises:
        ConfigError: `name` is blank or built in.
    """
    OBJECTIVES.register(name, factory)


def get_objective_cache_key(name: str) -> list[str]:
    """Returns the values to append to the cache key of a training under the objective `name`.

    A built-in objective is identified by its name, so the list is empty. A user's code can change under one
    name, so it gets a unique key on every call, unless it declares its version as a `cache_key` attribute.

    Raises:
        ConfigError: No objective has that name.
    """
    if name in BUILT_IN_OBJECTIVES:
        return []
    factory = OBJECTIVES.get(name)
    # Not `getattr`: a subclass with another loss must not inherit its parent's version.
    return [
        _get_default_name(factory),
        str(getattr(factory, "__dict__", {}).get("cache_key") or uuid.uuid4()),
    ]


def _get_default_name(factory: ObjectiveFactory) -> str:
    unwrapped = getattr(factory, "func", factory)  # A `functools.partial` has no name of its own.
    return getattr(unwrapped, "__name__", type(unwrapped).__name__)


def _register_if_callable(value: Any) -> Any:
    if not callable(value):
        return value
    name = getattr(value, "name", None) or _get_default_name(value)
    register_objective(name, value)
    return name


# Not checked against the registry: a finished run must open in a process that lacks its objective.
ObjectiveName = Annotated[str, Field(min_length=1), BeforeValidator(_register_if_callable)]
