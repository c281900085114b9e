"""Maps names to retrievers, scorers, reasoners and objectives, so that users can add their own."""

import pkgutil
from collections.abc import Mapping
from importlib.metadata import entry_points

from grace.core.errors import ConfigError


class Registry[T]:
    """The built-in, registered and installed components of one kind.

    Args:
        kind: The component's noun, such as `scorer`. Installed packages add names through the entry point
            group `grace.<kind>s`.
        built_in: Each built-in name's `module:attribute`, which is imported on first use.
    """

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self._kind = kind
        self._built_in = built_in
        self._registered: dict[str, T] = {}

    def register(self, name: str, value: T) -> None:
        """Registers `value` under `name`, replacing any earlier registration of that name.

        Raises:
            ConfigError: `name` is blank or built in.
        """
        if not (isinstance(name, str) and name.strip()) or name in self._built_in:
            raise ConfigError(
                f"Cannot register a {self._kind} as {name!r}. Give it a name that is not blank and not one "
                f"of: {', '.join(self._built_in)}."
            )
        self._registered[name] = value

    def list_names(self) -> list[str]:
        """Returns every name that `get` accepts, built-in names first."""
        installed = sorted(entry_points(group=f"grace.{self._kind}s").names)
        return list(dict.fromkeys([*self._built_in, *self._registered, *installed]))

    def get(self, name: str) -> T:
        """Returns the component called `name`.

        Raises:
            ConfigError: No component has that name.
        """
        if name in self._built_in:
            return pkgutil.resolve_name(self._built_in[name])
        if name in self._registered:
            return self._registered[name]
        for entry_point in entry_points(group=f"grace.{self._kind}s", name=name):
            return entry_point.load()
        raise ConfigError(
            f"There is no {self._kind} called {name!r}. Choose one of: {', '.join(self.list_names())}. "
            f"For your own, call grace.register_{self._kind} first; see docs/extending.md."
        )
