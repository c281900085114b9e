"""A structured prompt, so that truncation, KV reuse and escaping never parse a string."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self


@dataclass(frozen=True, slots=True)
class Prompt:
    """The input of one reasoner call. Each text part includes its own separators.

    Attributes:
        query: The test question's part, which comes last.
        header: The instruction, which comes first.
        examples: The few-shot examples, from the least to the most useful.
        image: The test photo, for a reasoner with `sees_photos`.
        candidates: The answers to score for `Reply.likelihoods`. They are not part of `text`.
        example_images: Empty, or one photo or `None` for each of `examples`, for a reasoner with
            `sees_example_photos`.
    """

    query: str
    header: str = ""
    examples: tuple[str, ...] = ()
    image: Path | None = None
    candidates: tuple[str, ...] = ()
    example_images: tuple[Path | None, ...] = ()

    def __post_init__(self) -> None:
        if self.example_images and len(self.example_images) != len(self.examples):
            raise ValueError(
                f"example_images has {len(self.example_images)} items, but examples has {len(self.examples)}."
            )

    @property
    def text(self) -> str:
        """The concatenated text parts."""
        return "".join((self.header, *self.examples, self.query))

    @property
    def images(self) -> list[Path]:
        """Every photo of the prompt, in prompt order."""
        return [path for path in (*self.example_images, self.image) if path]

    def drop_examples(self, count: int) -> Self:
        """Returns the prompt without its `count` least useful examples and their photos."""
        return replace(self, examples=self.examples[count:], example_images=self.example_images[count:])
