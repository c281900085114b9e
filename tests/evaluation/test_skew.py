from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.errors import GraceError
from grace.evaluation.membership import Membership
from grace.evaluation.skew import resample_to_shares


def count_resampled(sizes, shares, seed=0):
    labels = [None, *Counter(sizes).elements()]
    mask = resample_to_shares(Membership(labels, tuple(sizes), "field"), shares, seed)
    return Counter(label for label, keep in zip(labels, mask, strict=True) if keep)


def test_as_few_records_as_possible_are_dropped():
    assert count_resampled({"m": 500, "f": 37}, {"m": 0.63}) == {"m": 63, "f": 37}
    assert count_resampled({"m": 63, "f": 500}, {"m": 0.63, "f": 0.37}) == {"m": 63, "f": 37}
    assert count_resampled({"m": 5, "f": 5}, {"m": 1}) == {"m": 5}


def test_the_other_groups_keep_their_proportions():
    assert count_resampled({"a": 40, "b": 300, "c": 100}, {"a": 0.5}) == {"a": 40, "b": 30, "c": 10}


@settings(derandomize=True)
@given(st.integers(1, 300), st.integers(1, 300), st.floats(0.01, 0.99))
def test_the_share_is_right_to_within_one_record(males, females, share):
    counts = count_resampled({"m": males, "f": females}, {"m": share})
    assert abs(counts["m"] - share * counts.total()) < 1
    assert counts["m"] == males or counts["f"] == females


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ({}, "Give a group's share"),
        ({"x": 0.5}, "Unknown group"),
        ({"m": 63}, "0..1"),
        ({"m": float("nan")}, "0..1"),
        ({"f": 0.5}, "No record is in the group f"),
        ({"m": 0.5}, "No record is in f"),
        ({"m": 0.5, "f": 0}, "add up to 0.5"),
    ],
)
def test_impossible_shares_are_explained(shares, message):
    with pytest.raises(GraceError, match=message):
        count_resampled({"m": 5, "f": 0}, shares)
