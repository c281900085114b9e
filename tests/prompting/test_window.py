from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.prompt import Prompt
from grace.prompting.window import fit_to_window


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab", min_size=1, max_size=6), max_size=8), st.integers(0, 40))
def test_window_keeps_the_longest_prefix_of_examples_that_fits(examples, token_limit):
    candidates = [Prompt("query", "head", tuple(examples[n:])) for n in range(len(examples) + 1)]
    expected = next((prompt for prompt in candidates if len(prompt.text) <= token_limit), None)
    assert fit_to_window(candidates[0], lambda prompt: len(prompt.text), token_limit) == expected
