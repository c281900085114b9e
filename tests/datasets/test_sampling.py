from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.errors import ConfigError
from grace.core.records import Record
from grace.datasets.sampling import sample_records


def make_records(strata):
    return [
        Record(str(i), "Why?", subset=subset, question_type=kind) for i, (subset, kind) in enumerate(strata)
    ]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(["head", "tail"]), st.sampled_from(["a", "b", None])), min_size=1),
    st.integers(1, 30),
    st.integers(),
)
def test_strata_are_proportional_to_within_one(strata, sample_size, seed):
    records = make_records(strata)
    sample = sample_records(records, sample_size, seed)
    assert len({record.id for record in sample}) == len(sample) == min(sample_size, len(records))
    assert sample == [record for record in records if record in sample]
    assert sample_records(records[::-1], sample_size, seed) == sample[::-1]
    for key in (lambda r: r.subset, lambda r: (r.subset, r.question_type)):
        sampled_counts = Counter(map(key, sample))
        for stratum, size in Counter(map(key, records)).items():
            assert abs(sampled_counts[stratum] - size * len(sample) / len(records)) < 1


def test_inclusion_probability_is_uniform():
    records = make_records([("head", "a")] * 9 + [("tail", "b")])
    selection_counts = Counter(
        record.id for seed in range(1_000) for record in sample_records(records, 2, seed)
    )
    assert len(selection_counts) == 10
    assert all(150 < count < 250 for count in selection_counts.values())


def test_boundary_sample_sizes():
    records = make_records([("head", "a")] * 3)
    assert sample_records(records, None) == sample_records(records, 9) == records
    with pytest.raises(ConfigError, match="at least 1"):
        sample_records(records, 0)
