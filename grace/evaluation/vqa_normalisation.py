"""The answer normalisation of the official VQA scorer (Antol et al. 2015), quirks included."""

import re
from functools import lru_cache

from grace.text.answers import strip_answer

_PUNCTUATION = frozenset(';/[]"{}()=+\\_-><@`,?!')
_DIGIT_COMMA_DIGIT = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
_MAX_PERIODS = 32  # The official scorer passes a regex flag of this value where the count belongs.
_ARTICLES = frozenset({"a", "an", "the"})
_NUMBERS = "zero one two three four five six seven eight nine ten"
_CONTRACTIONS = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't needn't
    oughtn't shan't shouldn't wasn't weren't won't wouldn't
    could've might've must've not've should've they've we've what've where've who've would've you've
    couldn't've hadn't've mightn't've shouldn't've wouldn't've
    he'd how'd it'd somebody'd someone'd something'd there'd they'd where'd who'd you'd
    he'd've it'd've she'd've somebody'd've someone'd've something'd've there'd've they'd've we'd've
    who'd've y'all'd've you'd've
    how'll it'll somebody'll someone'll something'll they'll what'll who'll why'll y'all'll you'll
    he's how's somebody's someone's that's there's what's when's where's who's why's
    there're they're what're why're you're
    ma'am o'clock 'ow's'at 'twas y'all
"""

# Number words become digits, and a contraction that lacks one apostrophe gets it back.
_SPELLINGS = {
    "none": "0",
    **{word: str(value) for value, word in enumerate(_NUMBERS.split())},
    **{
        word[:index] + word[index + 1 :]: word
        for word in _CONTRACTIONS.split()
        for index, letter in enumerate(word)
        if letter == "'"
    },
}


@lru_cache(maxsize=1 << 17)
def normalise_answer(text: str) -> str:
    """Lower-case `text`, remove its punctuation and articles, and write numbers up to ten as digits."""
    text = strip_answer(text)
    has_thousands = _DIGIT_COMMA_DIGIT.search(text)
    marks = {
        ord(mark): "" if has_thousands or f"{mark} " in text or f" {mark}" in text else " "
        for mark in _PUNCTUATION.intersection(text)
    }
    words = _PERIOD.sub("", text.translate(marks), count=_MAX_PERIODS).lower().split()
    return " ".join(_SPELLINGS.get(word, word) for word in words if word not in _ARTICLES)
