"""The captioner's prompts, the parsing of its replies, and its extractor."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grace.compute.hub import ModelFiles
from grace.core.config.perception import PerceptionConfig
from grace.core.records import Record
from grace.perception.extraction import BatchFunction, Task
from grace.perception.pretrained import load_on_worker
from grace.text.templates import Template, collapse_whitespace

# A full stop ends the sentence unless it follows an initial or a short title: "U.S. flag", "St. Paul".
_END = re.compile(r"""(?:(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)\.|[!?])["”']?(?=\s)|(?<=\S)(?=[ \t]*\n)""")
_LINKS = "an?|the|and|or|but|of|in|on|at|to|by|with|for|from|that|which|who|is|are|has|its|his|her|next"
_DANGLING = re.compile(rf"(?:[,;:]?\s(?:{_LINKS}))+$")


@dataclass(frozen=True, slots=True)
class CaptionRequest:
    """`text` is the user's turn. The reply is made to start with `opening`."""

    photo: Path
    text: str
    opening: str


def has_sentence(reply: str) -> bool:
    """Returns whether `reply` already holds a complete sentence."""
    return bool(_END.search(reply))


def read_caption(reply: str, *, finished: bool) -> str:
    """The first sentence. A reply that ran out of tokens loses its last word, which may be half of one."""
    if end := _END.search(reply + " "):
        text = collapse_whitespace(reply[: end.end()])
    elif finished:
        text = collapse_whitespace(reply)
    else:
        text = _DANGLING.sub("", collapse_whitespace(reply).rpartition(" ")[0]).rstrip(",;:")
        if text.count('"') % 2:
            text = text.rstrip('" ') if text.endswith('"') else f'{text}"'
    return text[:1].upper() + text[1:]


def build_caption_tasks(
    records: Sequence[Record], photos: Mapping[int, Task[Path]], config: PerceptionConfig
) -> dict[int, Task[CaptionRequest]]:
    """Adds the prompt to each task of `photos`, and sorts them so that a photo's questions share a batch."""
    template = Template(config.caption_template)
    questions = {index: records[index].question if config.question_aware else None for index in photos}
    prompts = {
        question: [template.render_block(name, question=question).strip() for name in ("request", "opening")]
        for question in set(questions.values())
    }
    return {
        index: Task((*identity, *prompts[questions[index]]), CaptionRequest(path, *prompts[questions[index]]))
        for index, (identity, path) in sorted(photos.items(), key=lambda item: item[1].identity)
    }


class CaptionExtractor:
    """The `Extractor` of the captioner in `files`."""

    cache_kind = "captions"
    progress_label = "Captioning"

    def __init__(self, files: ModelFiles, config: PerceptionConfig) -> None:
        self._files, self._config, self.batch_size = files, config, config.batch_size
        self.settings = (files.revision, config.caption_tokens, config.bfloat16)

    def load_model(self, device: str) -> BatchFunction[CaptionRequest]:
        """Loads the captioner."""
        from grace.perception.captioner import Captioner

        captioner = load_on_worker(Captioner, self._files, self._config, device)
        return lambda requests: [caption.encode() for caption in captioner.caption(requests)]

    def deserialize(self, data: bytes) -> str:
        """Returns the caption."""
        return data.decode()
