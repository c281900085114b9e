"""Renders a question and its examples as prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from grace.core.errors import ConfigError
from grace.core.prompt import Prompt
from grace.core.records import Record
from grace.text.answers import get_majority_answer
from grace.text.templates import Template


@dataclass(frozen=True, slots=True, eq=False)
class PromptItem:
    """A question or an example as a prompt shows it. `hint` is a VQA model's likeliest answers, if any."""

    record: Record
    context: str
    hint: str = ""
    has_photo: bool = False


class PromptBuilder:
    """Renders `template`, and caches each example's text.

    Args:
        template: A template with the blocks `header`, `example` and `query`.
        chat: Whether a chat model reads the prompts.
        has_hints: Whether the items have hints, which the template calls `candidates`.
        photos: Whether to attach the question's photo.
        example_photos: Whether to attach the examples' photos too.

    Raises:
        ConfigError: There are hints, and the template does not show them.
    """

    def __init__(
        self,
        template: Template,
        *,
        chat: bool = False,
        has_hints: bool = False,
        photos: bool = False,
        example_photos: bool = False,
    ) -> None:
        if has_hints and "candidates" not in template.variables:
            raise ConfigError(
                f"{template.path} never shows `candidates`. Add them, as the template `paper` does."
            )
        self._template, self._chat = template, chat
        self._photos, self._example_photos = photos, example_photos
        self._header = template.render_block("header", chat=chat, candidates=has_hints)
        self._segments: dict[PromptItem, str] = {}

    @property
    def shows_examples(self) -> bool:
        """Whether the template uses the examples' answers. If not, prompts have no examples."""
        return "answer" in self._template.variables

    def build_prompts(
        self,
        question: PromptItem,
        examples: Sequence[PromptItem],
        *,
        choices: Sequence[str] = (),
        candidates: Sequence[str] = (),
        facts: Sequence[str] = (),
        count: int = 1,
    ) -> list[Prompt]:
        """Returns up to `count` prompts, among which the examples are distributed in turn.

        Args:
            question: The question.
            examples: Its examples, best first. Each prompt ends on its best.
            choices: The allowed answers, which the prompt lists.
            candidates: The answers to score.
            facts: The facts that match the question, best first.
            count: The size of the ensemble.
        """
        values = {"choices": list(choices), "facts": list(facts), **self._get_values(question)}
        query = self._template.render_block("query", **values)
        count = max(1, min(count, len(examples)))
        return [
            Prompt(
                query=query,
                header=self._header,
                examples=tuple(map(self.render_example, items)),
                image=question.record.image if self._photos and question.has_photo else None,
                candidates=tuple(candidates),
                example_images=tuple(
                    i.record.image if i.has_photo else None for i in items if self._example_photos
                ),
            )
            for items in (examples[turn::count][::-1] for turn in range(count))
        ]

    def render_example(self, item: PromptItem) -> str:
        """Returns the text of one example."""
        if item not in self._segments:
            answer = get_majority_answer(item.record.answers or ())
            self._segments[item] = self._template.render_block(
                "example", answer=answer, **self._get_values(item)
            )
        return self._segments[item]

    def _get_values(self, item: PromptItem) -> Mapping[str, object]:
        return {
            "context": item.context,
            "question": item.record.question,
            "candidates": item.hint,
            "chat": self._chat,
        }
