"""The kinds of question, each of which has its own weights in the combiner."""

from typing import Literal, NamedTuple, Self, cast

type AnswerForm = Literal["choice", "yes-no", "open"]


class QuestionKind(NamedTuple):
    """`has_photo` means an image embedding. `form` is `choice` where the answers are a closed set."""

    has_photo: bool
    form: AnswerForm

    def __str__(self) -> str:
        return f"{'photo' if self.has_photo else 'text'}/{self.form}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Returns the kind whose `str` is `text`."""
        source, _, form = text.partition("/")
        return cls(source == "photo", cast("AnswerForm", form))
