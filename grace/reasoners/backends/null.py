"""`none`: no model. Every reply is empty, so the pool's vote determines the answer."""

from collections.abc import Sequence

from grace.core.config.answering import ReasonerConfig
from grace.core.prompt import Prompt
from grace.reasoners.base import Reasoner, Reply


class NullReasoner(Reasoner):
    name = "none"
    free = True
    batch_size = 1024

    def __init__(self, config: ReasonerConfig, device: str) -> None:
        pass

    def generate(self, prompts: Sequence[Prompt], max_new_tokens: int) -> list[Reply]:
        return [Reply("")] * len(prompts)
