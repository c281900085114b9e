from functools import cache
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from grace.reasoners.kv_reuse import eviction
from grace.reasoners.kv_reuse.eviction import BeladyEvictionPolicy, order_by_shared_items

REQUESTS = st.lists(st.lists(st.integers(0, 5), max_size=3), max_size=8)


def count_misses(requests, capacity):
    policy, cached, count = BeladyEvictionPolicy(requests, capacity), set(), 0
    for step, items in enumerate(requests):
        count += len(set(items) - cached)
        cached = cached.union(items).difference(policy.select_evictions(step, dict.fromkeys(items, 1)))
        assert len(cached) <= capacity
    assert not cached
    return count


@settings(derandomize=True, deadline=None)
@given(REQUESTS, st.integers(0, 4))
def test_no_other_eviction_policy_has_fewer_misses(requests, capacity):
    @cache
    def count_min_misses(step, cached):
        if step == len(requests):
            return 0
        both = cached.union(requests[step])
        choices = combinations(both, min(capacity, len(both)))
        return len(both - cached) + min(count_min_misses(step + 1, frozenset(kept)) for kept in choices)

    assert count_misses(requests, capacity) == count_min_misses(0, frozenset())


@settings(derandomize=True, deadline=None)
@given(REQUESTS, st.integers(0, 4))
def test_every_prompt_is_ordered_once(requests, capacity):
    assert sorted(order_by_shared_items(requests, capacity)) == list(range(len(requests)))


def test_prompts_that_share_examples_become_neighbours(monkeypatch):
    requests = ["ab", "xy", "pq", "bc", "yz", "qr", "ca", "zx", "rp"]
    order = order_by_shared_items(requests, 2)
    assert order == [0, 3, 6, 1, 4, 7, 2, 5, 8]
    assert (count_misses([requests[index] for index in order], 2), count_misses(requests, 2)) == (9, 14)
    monkeypatch.setattr(eviction, "_BLOCK_SIZE", 5)
    assert order_by_shared_items(requests, 2) == [0, 3, 1, 4, 2, 5, 8, 6, 7]


def test_the_policy_counts_sizes():
    policy = BeladyEvictionPolicy(["abc", "a", "b", "c"], 10)
    assert policy.select_evictions(0, {"a": 6, "b": 5, "c": 1}) == ["c", "b"]
