"""Which sensitive group a record is about."""

from grace.core.records import Record
from grace.text.groups import Lexicon


def describe_photo(record: Record) -> str:
    """The photo in words: its caption or, without one, its objects."""
    return record.caption or ", ".join(dict.fromkeys(item.label for item in record.objects or ()))


def get_stated_group(record: Record) -> str | None:
    """Return the record's `group` field in lower case."""
    return record.group.strip().lower() if record.group else None


def infer_group(record: Record, lexicon: Lexicon) -> str | None:
    """The one group that the question names or, if it names none, that the description does.

    Answers play no part, so they cannot leak into a slice.
    """
    groups = lexicon.find_groups(record.question) or lexicon.find_groups(describe_photo(record))
    return groups.pop() if len(groups) == 1 else None
