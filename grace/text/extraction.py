"""Extracts the short answer from a reasoner's reply: thoughts, markup and lead-ins are removed."""

import re
from collections.abc import Callable

from grace.text.templates import collapse_whitespace

# A chat template may have put the opening tag in the prompt, so a closing tag alone also ends reasoning.
_THOUGHT_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_CLOSED_THOUGHTS = re.compile(
    rf"\A.*(?:[<◁\[]/{_THOUGHT_TAG}[>▷\]]|<\|channel\|>final<\|message\|>|<\|end_of_thought\|>|<channel\|>)",
    re.DOTALL | re.IGNORECASE,
)
_OPEN_THOUGHTS = re.compile(
    rf"\s*(?:[<◁]{_THOUGHT_TAG}[>▷]|\[THINK\]|<\|channel\|?>(?:analysis|thought)|<\|begin_of_thought\|>)",
    re.IGNORECASE,
)
_THOUGHT_HEADING = re.compile(r"[\s*#]*(?:thinking|thought) process[*:\s]*\n", re.IGNORECASE)
_DELIMITED_ANSWER = re.compile(
    r"<\|begin_of_box\|>(.{0,500}?)(?:<\|end_of_box\|>|\Z)"
    r"|<(?:final_)?answer>(.{0,500}?)(?:</(?:final_)?answer>|\Z)"
    r"|\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}"
    r"|[{,]\s*\"(?:final_)?answer\"\s*:\s*(?:\"([^\"]*)\"|([^\s,}]+))",
    re.DOTALL | re.IGNORECASE,
)
_MARKUP = re.compile(r"^```\w*$|<\|\w+\|>|</s>|<end_of_(?:turn|utterance)>", re.MULTILINE)
# A model that continues the prompt writes another example, whose answer is not this question's.
_PROMPT_ECHO = re.compile(r"\A(?:\s*(?:Context|Question|Candidates):.*)+")
_NEXT_EXAMPLE = re.compile(r"\s(?:Context|Question|Candidates):.*", re.DOTALL)
# Punctuation or a line break must follow, because "OK sign" is an answer.
_PREAMBLE = re.compile(r"\s*(sure|okay|ok|certainly|of course)(?:[.,!:]+\s| *\r?\n)\s*(?=\S)", re.IGNORECASE)
_FINAL_LABEL = re.compile(r"\bfinal answer\**(?::|$)\**", re.IGNORECASE | re.MULTILINE)
_LINE_LABEL = re.compile(r"^[ *#]*(?:short |correct )?answer\**(?::|$)\**", re.IGNORECASE | re.MULTILINE)
_INLINE_LABEL = re.compile(r"\banswer(?: to (?:the|this|your) question)?(?: is\b:?| would be\b|:)", re.I)
_BOLD_SPAN = re.compile(r"\*\*([^*\n]*[^*\n:])\*\*(?!:)")

_LEAD_IN = re.compile(r"^(?:(?:the )?(?:short |final |correct )?answer(?: is\b:?|:)|assistant:)", re.I)
_NEXT_FIELD = re.compile(r"(?:^| )(?:Context|Question|Candidates|Answer):.*")
# A full stop after a short word may end an abbreviation: St. Louis, U.S. Open.
_NEXT_SENTENCE = re.compile(
    r"(?<=\w{4})[.!] [A-Z].*|[.!] (?:It|The|They|There|These|This|That|He|She|An?|I)\b.*"
)
_YES_OR_NO = re.compile(r"(yes|no)(?:[,!]|\.(?! ?\d)) .*", re.IGNORECASE)
_FULL_STOP = re.compile(r"(?<=[^.!,;。 ])(?<!\.[^\W\d])[.!,;。]{1,3}$")
_BOLD = re.compile(r"(?<!\w)\*\*|\*\*(?!\w)")
_QUOTED = re.compile(r"\*([^*]+)\*|`+([^`]+)`+|\"([^\"]+)\"|“([^”]+)”|'([^']+)'|\\text(?:bf)?\{([^{}]*)\}")

_MAX_LINE_LENGTH = 500
_MAX_BARE_WORDS = 2  # A longer first line may be an explanation that precedes the answer.
_MAX_WRAPPER_LENGTH = 12  # Room for "Answer: " with quotes and a full stop.


def remove_thoughts(reply: str) -> str:
    """Returns `reply` without its tagged reasoning. A reply whose reasoning never ends becomes blank."""
    text = _CLOSED_THOUGHTS.sub("", reply)
    return "" if _OPEN_THOUGHTS.match(text) else text


def extract_answer(reply: str, is_known: Callable[[str], bool] = lambda _: False) -> str:
    """Extracts the answer from a reply.

    An explicit marker, such as `<answer>` or a line that starts with `Answer:`, takes precedence over the
    first line.

    Args:
        reply: The text of a reply that was not truncated.
        is_known: Whether a text is one of the pool's answers. Such a text is not shortened further.

    Returns:
        One line without surrounding whitespace, which is empty if the reply has no answer.
    """
    if is_known(whole := collapse_whitespace(reply)):
        return whole
    text = _NEXT_EXAMPLE.sub("", _PROMPT_ECHO.sub("", remove_thoughts(reply)))
    if matches := list(_DELIMITED_ANSWER.finditer(text)):
        return extract_answer(matches[-1][matches[-1].lastindex or 0], is_known)
    text = _remove_preamble(_MARKUP.sub("", text), is_known)
    labels = list(_FINAL_LABEL.finditer(text))[-1:] or list(_LINE_LABEL.finditer(text))
    if labels and (answer := _trim_first_line(text[labels[0].end() :], is_known)):
        return answer
    is_thought = bool(_THOUGHT_HEADING.match(text))
    first_line = "" if is_thought else _trim_first_line(text, is_known)
    if is_known(first_line) or 0 < len(first_line.split()) <= _MAX_BARE_WORDS:
        return first_line
    if labels := list(_INLINE_LABEL.finditer(text)):
        text = text[labels[-1].end() :]
        first_line = _trim_first_line(text, is_known)
    spans = _BOLD_SPAN.findall(text)
    if len(spans) == 1 and spans[0] in first_line and not is_known(first_line):
        return _trim_first_line(spans[0], is_known)
    return first_line


def is_bare_answer(reply: str) -> bool:
    """Returns whether the first line of `reply`, which its log-probability covers, is just the answer."""
    first_line = collapse_whitespace(reply.strip().partition("\n")[0])
    answer = extract_answer(reply)
    return answer in first_line and len(first_line) - len(answer) <= _MAX_WRAPPER_LENGTH


def _remove_preamble(text: str, is_known: Callable[[str], bool]) -> str:
    """Returns `text` without leading words such as "Sure!", unless they are or begin a known answer."""
    while (match := _PREAMBLE.match(text)) and not (
        is_known(match[1]) or is_known(_trim_first_line(text, is_known))
    ):
        text = text[match.end() :]
    return text


def _trim_first_line(text: str, is_known: Callable[[str], bool]) -> str:
    """Returns the first line that is not blank after trimming, which stops at a known answer."""
    for line in text.splitlines():
        answer = collapse_whitespace(line)[:_MAX_LINE_LENGTH]
        while not is_known(answer) and (shorter := _remove_one_wrapper(answer)) != answer:
            answer = shorter
        if answer:
            return answer
    return ""


def _remove_one_wrapper(text: str) -> str:
    for pattern in (_BOLD, _LEAD_IN, _NEXT_FIELD, _FULL_STOP, _NEXT_SENTENCE):
        if pattern.search(text):
            return pattern.sub("", text).strip()
    match = _QUOTED.fullmatch(text) or _YES_OR_NO.fullmatch(text)
    return match[match.lastindex or 0].strip() if match else text
