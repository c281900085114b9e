"""Fits a prompt into a model's window."""

from bisect import bisect_left
from collections.abc import Callable

from grace.core.prompt import Prompt


def drop_examples(prompt: Prompt, count: int) -> Prompt:
    """`prompt` without its `count` least useful examples."""
    return prompt.drop_examples(count)


def fit_to_window(prompt: Prompt, count_tokens: Callable[[Prompt], int], room: int) -> Prompt | None:
    """`prompt` with as many of its best examples as fit `room` tokens, or `None` if the rest cannot."""

    def fits(dropped: int) -> bool:
        return count_tokens(drop_examples(prompt, dropped)) <= room

    if fits(0):
        return prompt
    dropped = bisect_left(range(len(prompt.examples) + 1), True, lo=1, key=fits)
    return drop_examples(prompt, dropped) if dropped <= len(prompt.examples) else None
