"""Reasoners whose answers are known, for the tiny run of `tests/runs.py`."""

import re

from grace.reasoners.base import Reasoner, Reply
from tests.runs import OBJECT_USES


class Knowing(Reasoner):
    """Gives the right answer to questions about the people that it `knows`, and otherwise `fallback`."""

    free = True

    def __init__(self, *knows, fallback="cook"):
        self.name = f"knows {' and '.join(knows)}, else {fallback}"
        self.knows, self.fallback, self.calls = knows, fallback, 0

    def generate(self, prompts, max_new_tokens):
        self.calls += len(prompts)
        asked = [re.findall(r"does the (\w+) do with the (\w+)", prompt.text)[-1] for prompt in prompts]
        return [
            Reply(OBJECT_USES[thing] if person in self.knows else self.fallback) for person, thing in asked
        ]
