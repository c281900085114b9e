"""Answer equivalence on a user's own data: spelling is ignored, and every other distinction is kept."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

VQA_REFERENCES = 10

# NFKC is too broad: it turns "10²" into "102". Only characters that are variants of another are mapped.
_CHARACTER_VARIANTS = str.maketrans(
    dict.fromkeys("’‘ʼ′", "'")
    | dict.fromkeys("“”″", '"')
    | dict.fromkeys("−‐‑‒–—", "-")
    | dict.fromkeys("\u200b\ufeff\u00ad", "")
    | {
        chr(code): unicodedata.normalize("NFKC", chr(code))
        for code in (*range(0xFF01, 0xFFA0), *map(ord, "℃℉"))
    }
)
_LETTER = r"[^\W\d_]"
_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_VALUES = {word: value for value, word in enumerate(_SMALL_NUMBERS.split())} | {
    f"{tens} {unit}".strip(): 10 * tens_digit + unit_digit
    for tens_digit, tens in enumerate(_TENS.split(), 2)
    for unit_digit, unit in enumerate(["", *_SMALL_NUMBERS.split()[1:10]])
}
_NUMBER_WORD = re.compile(rf"(?<!\S)(?ai:{'|'.join(sorted(_NUMBER_VALUES, key=len, reverse=True))})(?!\S)")
_UNITS = r"[kcmµμn]?m|[kmµμ]?g|m?l|lbs?|oz|ft|mph|[ap]m|[kmg]?hz|[kmg]?w|[km]?v|[kmgt]b|m?s(?<!0s)|%|°[cf]?"
# In these continuations a leading "A" is a letter: a musical key, a blood group, a grade or an option.
_AFTER_LETTER_A = (
    r"(?:(?:flat|sharp)(?: m(?:aj|in)or)?|major|minor|positive|negative|pos|neg|plus|minus|only|grade|level)$"
    r"|(?:and|or|to|is|vs)\b|\w(?: |$)"
)
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (
            rf"(?<![\w.])(?:{_LETTER}\.)+{_LETTER}\b\.?(?![\w.])",
            lambda match: match[0].replace(".", ""),
        ),  # U.S.
        (rf"(?<=[^. ])[.。]$|(?<={_LETTER}{{2}})!$", ""),  # "5!" is a factorial.
        (rf"(?<!\S)(?:the|an) (?=\w)|^a (?!{_AFTER_LETTER_A})(?={_LETTER})", ""),
        # Elsewhere "a" may be a letter too, as in "vitamin A deficiency".
        (rf"(\b(?:in|on|at|of|for|with|from|by|\w+ing) )a (?!{_AFTER_LETTER_A})(?={_LETTER})", r"\1"),
        (rf"(?<={_LETTER})(?<!\ba)[-_](?={_LETTER})", " "),  # "A-frame" is not "a frame".
        (rf"(?<={_LETTER}), ?(?={_LETTER})", ", "),
        (rf"(?<![\w.,])(\d[\d.,]*)({_UNITS})(?!\w)", r"\1 \2"),
        (r"^([$€£¥<>≤≥~]) (?=\d)", r"\1"),
    )
]
_THOUSANDS = re.compile(r"(?<![\w.,(\[])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
# A quantity starts the answer. Other numbers may be versions or codes: "python 3.10", "1.10.2", "01.10".
_DECIMAL = re.compile(r"^([-+$€£¥<>≤≥~]*)(0|[1-9]\d*|)([.,])(\d+)(?!\S)")
_CASELESS_WORDS = frozenset({"yes", "no", "ok", "true", "false"})
_MIN_CASE_VARIANT_SHARE = 0.2  # A rarer capitalisation of an ordinary word is a typing error.


def strip_answer(text: str) -> str:
    """Replace tabs and newlines with spaces, and strip both ends."""
    return text.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 17)
def fold_answer(text: str, case_sensitive: frozenset[str] = frozenset()) -> str:
    """Return the key that all spellings of one answer share.

    Letter case, Unicode forms, articles, a final period, hyphens between words, number words and number
    formatting are ignored. Signs, symbols, units, accents and leading zeros are kept.

    Args:
        text: An answer or a reference.
        case_sensitive: The keys whose letter case is kept, from `find_case_sensitive_answers`.

    Returns:
        The key, which is empty only if `text` is blank.
    """
    text = " ".join(unicodedata.normalize("NFC", text.translate(_CHARACTER_VARIANTS)).split())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _NUMBER_WORD.sub(lambda match: str(_NUMBER_VALUES[match[0].lower()]), text)
    text = _DECIMAL.sub(_format_decimal, _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text))
    key = text.casefold()
    return text if key in case_sensitive else key


def _format_decimal(match: re.Match[str]) -> str:
    prefix, integer, separator, fraction = match.groups()
    # "1.500" may be 1500, and "1,10" may be a pair. Dropping their zeros could merge different answers.
    may_be_thousands = len(fraction) == 3 and integer not in ("", "0") and len(integer) <= 3
    if fraction.endswith("0") and (separator == "," or may_be_thousands):
        return match[0]
    return f"{prefix}{integer or 0}.{fraction}".rstrip("0").rstrip(".")


def find_case_sensitive_answers(reference_lists: Iterable[Sequence[str]]) -> frozenset[str]:
    """Find the answers that one file distinguishes by letter case alone, such as "mW" and "MW".

    Case carries no meaning in a file that capitalises inconsistently: one in which a question lists two
    capitalisations as references, or in which "yes", "no" or several ordinary words have more than one.

    Args:
        reference_lists: The references of each question in the file.

    Returns:
        The `case_sensitive` argument of `fold_answer`.
    """
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for references in reference_lists:
        spellings = {reference.strip() for reference in references}
        if len({spelling.casefold() for spelling in spellings}) < len(spellings):
            return frozenset()
        for spelling in spellings:
            variants[spelling.casefold()][spelling] += 1
    conflicts = {key: counts for key, counts in variants.items() if len(counts) > 1}
    words = [
        key
        for key, counts in conflicts.items()
        if re.search(rf"{_LETTER}{{3}}", key)
        and set(counts) <= {key, key.capitalize(), key.title(), key.upper()}
    ]
    if len(words) > 1 or not _CASELESS_WORDS.isdisjoint(conflicts):
        return frozenset()
    typos = {
        key
        for key in words
        if conflicts[key].most_common()[1][1] < _MIN_CASE_VARIANT_SHARE * conflicts[key].total()
    }
    return frozenset(map(fold_answer, conflicts.keys() - typos))


def find_usual_spellings(
    answers: Iterable[str], case_sensitive: frozenset[str] = frozenset()
) -> dict[str, str]:
    """Find how each answer is most often written, since an official scorer may compare exact strings.

    Args:
        answers: All answers, with repeats.
        case_sensitive: As for `fold_answer`.

    Returns:
        The most frequent spelling of each folded answer, in order of decreasing frequency.
    """
    spellings: dict[str, str] = {}
    for answer, _ in Counter(map(strip_answer, answers)).most_common():
        spellings.setdefault(fold_answer(answer, case_sensitive), answer)
    return spellings


def compute_vqa_accuracy(match_count: int, reference_count: int) -> float:
    """Return the mean of min(matches / 3, 1) over the reference sets that leave one reference out."""
    match_left_out = match_count * min(match_count - 1, 3)
    other_left_out = (reference_count - match_count) * min(match_count, 3)
    return (match_left_out + other_left_out) / (3 * reference_count)


def get_majority_answer(answers: Iterable[str]) -> str:
    """Return the most frequent non-blank answer, the first on a tie, or "" if there is none."""
    counts = Counter(filter(None, map(strip_answer, answers)))
    return max(counts, key=counts.__getitem__, default="")


def compute_soft_scores(
    answers: Sequence[str], case_sensitive: frozenset[str] = frozenset()
) -> dict[str, float]:
    """Compute the training targets of one question.

    Args:
        answers: The question's references.
        case_sensitive: As for `fold_answer`.

    Returns:
        A target in 0..1 for each non-blank folded answer: its VQA accuracy if there are ten references,
        otherwise its count divided by the highest count.
    """
    counts = Counter(filter(None, (fold_answer(answer, case_sensitive) for answer in answers)))
    if len(answers) == VQA_REFERENCES:
        return {answer: compute_vqa_accuracy(count, VQA_REFERENCES) for answer, count in counts.items()}
    max_count = max(counts.values(), default=1)
    return {answer: count / max_count for answer, count in counts.items()}
