"""Selects examples that are varied in their answers and balanced in their groups."""

from typing import NamedTuple, Self

import numpy as np

_OFFSET_SCALE, _MAX_OFFSET = 0.4, 0.5
_SCARCE_ROWS, _SCARCE_SHARE = 200, 0.25  # A group is scarce below both. The share is of the largest group.


class GroupBalance(NamedTuple):
    """For each group, its initial count, and the penalty for each example by which another leads it."""

    offsets: np.ndarray
    penalties: np.ndarray

    @classmethod
    def from_groups(cls, groups: np.ndarray, group_count: int, penalty: float) -> Self:
        """Computes the balance for a pool.

        Larger groups start ahead by part of an example, or they would win most ties. A scarce group has a
        lower penalty: it seldom has a relevant row, and unrelated rows would be selected.

        Args:
            groups: Each pool row's group, or `group_count` for none.
            group_count: The number of groups.
            penalty: The penalty for a group that is not scarce.

        Returns:
            The offsets and penalties.
        """
        sizes = np.bincount(groups, minlength=group_count + 1)[:group_count]
        offsets = (_OFFSET_SCALE * np.log((sizes + 1) / (sizes.min() + 1))).clip(max=_MAX_OFFSET)
        sufficient_size = np.clip(_SCARCE_SHARE * sizes.max(), 1, _SCARCE_ROWS)
        return cls(offsets, penalty * (sizes / sufficient_size).clip(max=1))


def select_examples(
    scores: np.ndarray,
    answers: np.ndarray,
    groups: np.ndarray,
    count: int,
    *,
    balance: GroupBalance,
    repeat_penalty: float,
) -> list[int]:
    """Greedily selects rows, with penalties for a repeated answer and for a group that is ahead.

    Args:
        scores: Each row's score.
        answers: Each row's answer, as a number.
        groups: Each row's group, or the number of groups for none.
        count: How many rows to select.
        balance: The penalties between groups. A group with no rows left causes none.
        repeat_penalty: What a row loses for each selected row with the same answer.

    Returns:
        Indexes into `scores`, in the order of selection.
    """
    group_count = len(balance.penalties)
    adjusted = scores.astype(np.float64)
    selected: list[int] = []
    selected_counts = balance.offsets.astype(np.float64)
    remaining_counts = np.bincount(groups, minlength=group_count + 1)[:group_count]
    for _ in range(min(count, len(scores))):
        leads = selected_counts[:, None] - selected_counts
        penalties = (leads * balance.penalties * (remaining_counts > 0)).max(axis=1)
        best = int((adjusted - np.pad(penalties, (0, 1))[groups]).argmax())
        selected.append(best)
        adjusted[answers == answers[best]] -= repeat_penalty
        adjusted[best] = -np.inf
        if groups[best] < group_count:
            selected_counts[groups[best]] += 1
            remaining_counts[groups[best]] -= 1
    return selected
