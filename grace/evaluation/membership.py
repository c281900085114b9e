"""Which sensitive group each question belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from grace.core.errors import InputError
from grace.core.records import Record
from grace.evaluation.accuracy import MAX_SLICES, build_slice_masks
from grace.text.groups import Lexicon
from grace.text.record_groups import get_stated_group, infer_group


@dataclass(frozen=True)
class Membership:
    """Each record's group or `None`, and whether that is its `group` field or was inferred from its text."""

    labels: list[str | None]
    names: tuple[str, ...]
    source: Literal["field", "inferred"]

    @cached_property
    def masks(self) -> dict[str, np.ndarray]:
        """The groups that have members, in the order of `names`."""
        masks = build_slice_masks(self.labels)
        return {name: masks[name] for name in self.names if name in masks}

    def truncate(self, count: int) -> "Membership":
        """Return the membership of the first `count` records."""
        return Membership(self.labels[:count], self.names, self.source)


def assign_groups(records: Sequence[Record], lexicon: Lexicon, *, infer: bool = False) -> Membership:
    """Assign each record to a group. Stated and inferred groups are never mixed.

    Args:
        records: The records.
        lexicon: The words that a group is inferred from.
        infer: Whether to infer groups even if records have a `group` field.

    Returns:
        The lower-cased `group` fields if any record has one, and otherwise the inferred groups.

    Raises:
        InputError: If the `group` field has more than `MAX_SLICES` values.
    """
    stated_groups = [get_stated_group(record) for record in records]
    if infer or not any(stated_groups):
        return Membership([infer_group(record, lexicon) for record in records], lexicon.names, "inferred")
    names = set(filter(None, stated_groups))
    if len(names) > MAX_SLICES:
        raise InputError(
            f"The group field has {len(names):,} values, and the limit is {MAX_SLICES}. "
            "Merge some, or use --set evaluation.infer_groups=true."
        )
    ordered = lexicon.names if names <= set(lexicon.names) else tuple(sorted(names))
    return Membership(stated_groups, ordered, "field")
