import numpy as np
import pytest

from grace.retrieval.selection import GroupBalance, select_examples

SCORES = np.array([1.0, 0.95, 0.9, 0.85, 0.2])


def select_rows(answers, groups, count=3, repeat=0.2, balance=0.2, offsets=(0, 0)):
    balance = GroupBalance(np.array(offsets), np.full(2, balance))
    return select_examples(
        SCORES, np.array(answers), np.array(groups), count, balance=balance, repeat_penalty=repeat
    )


def compute_balance(*sizes):
    return GroupBalance.from_groups(np.repeat(range(3), sizes), 2, 0.5)


def test_without_penalties_the_best_rows_are_selected():
    assert select_rows([0] * 5, [0] * 5, repeat=0, balance=0) == [0, 1, 2]


def test_repeated_answer_ranks_below_a_close_score_but_above_a_low_one():
    assert select_rows([0, 0, 0, 1, 2], [2] * 5) == [0, 3, 1]


def test_selected_examples_alternate_between_groups():
    assert select_rows(range(5), [0, 0, 1, 1, 2], count=4) == [0, 2, 1, 3]


def test_a_missing_group_causes_no_penalty():
    assert select_rows(range(5), [0, 0, 0, 2, 2], count=9) == [0, 1, 2, 3, 4]


def test_an_offset_gives_a_near_tie_to_the_smaller_group():
    assert select_rows(range(5), [0, 1, 2, 2, 2], count=1, offsets=(0.4, 0)) == [1]
    assert select_rows(range(5), [0, 2, 2, 2, 2], count=1, offsets=(0.4, 0)) == [0]


def test_offsets_grow_with_a_groups_size_and_stay_below_one_example():
    assert compute_balance(19, 9, 99).offsets == pytest.approx([0.4 * np.log(2), 0])
    assert compute_balance(999, 0, 0).offsets.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("sizes", "penalty"),
    [((8, 2), 0.5), ((9000, 200), 0.5), ((9000, 100), 0.25), ((100, 1), 0.02), ((100, 0), 0)],
)
def test_a_group_has_a_lower_penalty_if_it_is_small_absolutely_and_relatively(sizes, penalty):
    assert compute_balance(*sizes, 50).penalties == pytest.approx([0.5, penalty])


@pytest.mark.parametrize(("score", "is_selected"), [(0.1, False), (0.9, True)])
def test_a_groups_only_row_selects_no_unrelated_rows(score, is_selected):
    scores, groups = np.repeat([1, score, 0.3], [100, 1, 60]), np.repeat(range(3), [100, 1, 60])
    rows = select_examples(
        scores, np.arange(161), groups, 20, balance=compute_balance(100, 1, 60), repeat_penalty=0
    )
    assert np.bincount(groups[rows], minlength=3).tolist() == [20 - is_selected, is_selected, 0]
