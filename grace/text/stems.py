"""Word stems, for comparing texts whatever their inflection."""

import re
from collections.abc import Callable
from functools import cache, lru_cache


@cache
def _load_stemmer() -> Callable[[str], str]:
    from nltk.stem import PorterStemmer

    return lru_cache(2**17)(PorterStemmer().stem)


def extract_stems(text: str) -> frozenset[str]:
    """Returns the Porter stems of the words of `text`."""
    return frozenset(map(_load_stemmer(), re.findall(r"\w+", text.lower())))
