"""The concepts that a caption names, and the pieces of a caption."""

import re

from grace.text.phrases import Phrase, extract_phrases, parse_word_set
from grace.text.sentences import split_sentences

# Words about the picture, or about nothing, that name no thing in it.
_STOP_WORDS = parse_word_set(
    "image picture photo photograph scene view background foreground setting front side top type kind "
    "variety number part lot couple group question answer information something he she they him them someone "
    "being having doing using including showing featuring suggesting indicating depicting"
)
_OPENING = re.compile(
    r"^(?:(?:the|this) (?:image|picture|photo(?:graph)?) "
    r"(?:shows|depicts|showcases|captures|features|displays|portrays|presents|is of)"
    r"|in (?:the|this) (?:image|picture|photo),? (?:i|we|you) can see) ",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"[a-zA-Z]{1,12}|\d{1,3}|\S")


def extract_caption_concepts(caption: str) -> list[Phrase]:
    """The things, with their modifiers, and the activities in a caption, in order."""
    return [
        phrase
        for phrase in extract_phrases(caption)
        if phrase.text not in _STOP_WORDS
        and (phrase.tag == "noun" or (phrase.tag == "verb" and phrase.text.endswith("ing")))
    ]


def split_caption(caption: str) -> list[str]:
    """A caption's sentences, each on one line and without an opening such as "The image shows"."""
    parts = split_sentences(" ".join(caption.split()))
    bodies = [(part, _OPENING.sub("", part)) for part in parts if part]
    return [part if body == part else body[:1].upper() + body[1:] for part, body in bodies]


def count_tokens(text: str) -> int:
    """Words and punctuation marks: close to a language model's count, and the same for every reasoner."""
    return len(_TOKEN.findall(text))


def truncate_text(text: str, tokens: int) -> str:
    """Return the longest prefix of `text` within `tokens` tokens, cut at a word boundary if possible."""
    token_matches = list(_TOKEN.finditer(text))
    if len(token_matches) <= tokens:
        return text
    cut_offset = token_matches[tokens].start()
    prefix = text[:cut_offset]
    return (prefix.rpartition(" ")[0] or prefix if text[cut_offset].isalnum() else prefix).rstrip(" ,;:")
