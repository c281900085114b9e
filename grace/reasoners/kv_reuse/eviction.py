"""Request ordering and eviction for a small cache of examples, when all prompts are known in advance."""

import math
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

_BLOCK_SIZE = 20_000  # Requests are ordered in blocks of this size, which keeps the work linear.


def order_by_shared_items(requests: Sequence[Collection[Hashable]], capacity: int) -> list[int]:
    """Orders requests greedily: the next is the one with the fewest misses in an LRU cache.

    Args:
        requests: The items that each prompt needs.
        capacity: The number of items in the cache.

    Returns:
        A permutation of the indexes of `requests`.
    """
    return [
        start + index
        for start in range(0, len(requests), _BLOCK_SIZE)
        for index in _order_block(requests[start : start + _BLOCK_SIZE], capacity)
    ]


def _order_block(requests: Sequence[Collection[Hashable]], capacity: int) -> list[int]:
    uses = {item: np.array(indexes) for item, indexes in _index_uses(requests).items()}
    miss_counts = np.array([len(set(items)) for items in requests], float)
    cached: OrderedDict[Hashable, None] = OrderedDict()
    order = []
    for _ in requests:
        order.append(index := int(miss_counts.argmin()))
        miss_counts[index] = math.inf
        for item in requests[index]:
            if item not in cached:
                cached[item] = None
                miss_counts[uses[item]] -= 1
            cached.move_to_end(item)
        while len(cached) > capacity:
            miss_counts[uses[cached.popitem(last=False)[0]]] += 1
    return order


def _index_uses(requests: Iterable[Collection[Hashable]]) -> dict[Hashable, list[int]]:
    uses = defaultdict(list)
    for index, items in enumerate(requests):
        for item in dict.fromkeys(items):
            uses[item].append(index)
    return uses


class BeladyEvictionPolicy:
    """Evicts the items whose next use is furthest away (Belady 1966).

    Args:
        requests: The items that each prompt needs, in the order of use.
        capacity: The maximum total size of the cached items.
    """

    def __init__(self, requests: Iterable[Collection[Hashable]], capacity: float) -> None:
        self._uses = _index_uses(requests)
        self._capacity = capacity
        self._cached: dict[Hashable, tuple[float, int]] = {}  # Each item's next use, and its size.
        self._size = 0

    def select_evictions(self, step: int, sizes: Mapping[Any, int]) -> list[Hashable]:
        """Records one request.

        Args:
            step: The request's index.
            sizes: The size of each item that it used.

        Returns:
            The items to evict.
        """
        evicted = []
        for item, size in sizes.items():
            uses = self._uses.get(item, [])
            next_index = bisect_right(uses, step)
            self._size += 0 if item in self._cached else size
            self._cached[item] = (uses[next_index] if next_index < len(uses) else math.inf), size
            if next_index == len(uses):
                evicted.append(self._evict(item))
        if self._size > self._capacity:
            by_next_use = sorted(self._cached, key=self._cached.__getitem__)
            while self._size > self._capacity:
                evicted.append(self._evict(by_next_use.pop()))
        return evicted

    def _evict(self, item: Hashable) -> Hashable:
        self._size -= self._cached.pop(item)[1]
        return item
