"""OK-VQA's references are stemmed ("racing" is "race"). This learns such a convention from the pool."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from grace.core.records import Record

_Change = tuple[str, str]

# A suffix change is common if this many words show it, and this share of the words with that suffix.
_MIN_WORDS = 8
_MIN_SHARE = 0.05
_MIN_STEM_LENGTH = 3
_SUFFIX_LENGTH = 3  # Words that share this many final letters are assumed to stem alike.
_VERB_CHANGES = (("ing", ""), ("ed", ""))


class Stemmer:
    """Maps text as the pool maps `raw_answers` to `answers`. Where those agree, it changes nothing."""

    def __init__(self, pool: Sequence[Record]) -> None:
        pairs = [
            pair
            for record in pool
            if record.answers and record.raw_answers and len(record.answers) == len(record.raw_answers)
            for pair in dict.fromkeys(zip(record.raw_answers, record.answers, strict=True))
            if all(side.strip() for side in pair)
        ]
        self._stems_by_answer = _find_most_common_values(pairs)
        self._raw_by_stem = _find_most_common_values((stemmed, raw) for raw, stemmed in pairs)
        # OK-VQA leaves "4 hours" as it is, so answers with a digit have their own convention.
        self._word_stemmers = {
            digit: _WordStemmer([pair for pair in pairs if _has_digit(pair[0]) == digit])
            for digit in (False, True)
        }

    def unstem(self, text: str) -> str:
        """The usual raw form of an answer that the pool has only as a stem, as its examples show it."""
        return text if text in self._stems_by_answer else self._raw_by_stem.get(text, text)

    def stem(self, text: str) -> str:
        """Return `text` as the pool's `answers` would write it."""
        if text in self._stems_by_answer:
            return self._stems_by_answer[text]
        return " ".join(map(self._word_stemmers[_has_digit(text)].stem, text.split(" ")))


class _WordStemmer:
    """Stems an unseen word by the common suffix change that gives a known stem, or like similar words."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        split = ((raw.split(), stemmed.split()) for raw, stemmed in pairs)
        self._stems_by_word = _find_most_common_values(
            pair
            for words, stems in split
            if len(words) == len(stems)
            for pair in zip(words, stems, strict=True)
        )
        self._stems = set(self._stems_by_word.values())
        changes = {word: _get_suffix_change(word, stem) for word, stem in self._stems_by_word.items()}
        self._common_changes = [
            (old, new)
            for (old, new), count in Counter(changes.values()).most_common()
            if count >= _MIN_WORDS and count >= _MIN_SHARE * sum(word.endswith(old) for word in changes)
        ]
        self._changes_by_suffix = _find_most_common_values(
            (word[-_SUFFIX_LENGTH:], change) for word, change in changes.items()
        )

    def stem(self, word: str) -> str:
        if word in self._stems_by_word:
            return self._stems_by_word[word]
        if word in self._stems or not (word.isascii() and word.replace("'", "").isalpha()):
            return word
        options = {
            (old, new): stem
            for old, new in self._common_changes
            if word.endswith(old) and len(stem := word.removesuffix(old) + new) >= _MIN_STEM_LENGTH
        }
        change = self._changes_by_suffix.get(word[-_SUFFIX_LENGTH:], ("", ""))
        guess = options.get(change, word)
        repaired = _repair_verb_stem(guess, word) if change in _VERB_CHANGES and guess != word else guess
        return next((stem for stem in (repaired, guess, *options.values()) if stem in self._stems), repaired)


def _repair_verb_stem(stem: str, word: str) -> str:
    """Undo the spelling changes before "-ing" and "-ed", as step 1b of the Porter stemmer does."""
    if not re.search("[aeiouy]", stem) or word.endswith("eed"):  # "spring" and "speed" have no such suffix.
        return word
    if len(stem) > _MIN_STEM_LENGTH and re.search(r"([bdgmnprt])\1$", stem):
        return stem[:-1]
    return (
        f"{stem}e" if re.fullmatch(r"[^aeiou]+[aeiou][^aeiouwxy]|.*(?:[^aeo]at|bl|iz|[cv])", stem) else stem
    )


def _find_most_common_values[T](pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    counts: dict[str, Counter[T]] = defaultdict(Counter)
    for key, value in pairs:
        counts[key][value] += 1
    return {key: values.most_common(1)[0][0] for key, values in counts.items()}


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)


def _get_suffix_change(word: str, stem: str) -> _Change:
    """The ending that `word` loses and the one that it gains: ("ing", "e") for racing and race."""
    shared = max(n for n in range(len(word) + 1) if stem.startswith(word[:n]))
    return word[shared:], stem[shared:]
