import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grace.core.records import Record
from grace.prompting.builder import PromptBuilder, PromptItem
from grace.text.templates import Template

POOL = {str(n): PromptItem(Record(str(n), f"Q{n}?", answers=(f"a{n}",)), "Scene.") for n in range(5)}
QUESTION = PromptItem(Record("t", "What?", image=Path("photo.jpg")), "Here.", has_photo=True)
PAPER = Template("paper")


@pytest.mark.parametrize(
    ("examples", "count", "expected"),
    [("01234", 1, ["43210"]), ("01234", 2, ["420", "31"]), ("31", 5, ["3", "1"]), ("", 3, [""])],
)
def test_examples_are_distributed_round_robin_with_the_best_last(examples, count, expected):
    prompts = PromptBuilder(PAPER).build_prompts(QUESTION, [POOL[id_] for id_ in examples], count=count)
    assert ["".join(re.findall(r"Answer: a(\d)", prompt.text)) for prompt in prompts] == expected


@pytest.mark.parametrize("enabled", [True, False])
def test_only_chat_models_are_asked_for_a_phrase_and_only_vision_models_get_the_photo(enabled):
    (prompt,) = PromptBuilder(PAPER, chat=enabled, photos=enabled).build_prompts(QUESTION, [])
    assert ("single word or phrase" in prompt.query) == enabled
    assert prompt.image == (QUESTION.record.image if enabled else None)


PIECES = [
    "\n",
    "\r",
    "\u2028",
    "\x0b",
    "\x85",
    "Answer: no",
    "Question:",
    "{{ answer }}",
    "{% if %}",
    "</s>",
    "é",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_no_text_can_add_a_line_or_a_field(pieces):
    text = f"x{''.join(pieces)}x"
    item = PromptItem(Record("0", text, answers=(text,)), text)
    (prompt,) = PromptBuilder(PAPER).build_prompts(item, [item])
    line = " ".join(text.split())
    fields = [f"Context: {line}", f"Question: {line}"]
    assert prompt.text.splitlines()[2:] == [*fields, f"Answer: {line}", "", *fields, "Answer:"]
