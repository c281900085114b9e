"""Values that the page's data stores once, and refers to by index."""

from collections.abc import Callable, Hashable
from typing import Any


class InternTable:
    """A list of distinct items."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._indices: dict[Hashable, int] = {}

    def add(self, key: Hashable, create_item: Callable[[], Any] | None = None) -> int:
        """Return the index of the item for `key`. A new key stores `create_item()`, or else `key` itself."""
        if key not in self._indices:
            self._indices[key] = len(self.items)
            self.items.append(create_item() if create_item else key)
        return self._indices[key]
