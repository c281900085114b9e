"""Renders a workbook cell's stored value as the text that a spreadsheet displays."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

_LITERAL = r'"[^"]*"|\\.|[$€£¥ +(),./:-]'
_AFFIX = rf"(?:{_LITERAL}|%)*?"
_NUMBER = re.compile(rf"({_AFFIX})(#,##0|#*0+)(?:\.(0+))?({_AFFIX})")
_INVISIBLE_CODES = re.compile(
    r"[_*].|\[(?:Red|Black|Blue|Green|Color ?\d+)\]", re.IGNORECASE
)  # Padding, colours.
_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]")
_DATETIME_TOKENS = re.compile(rf"{_LITERAL}|am/pm|y+|m+|d+|h+|s+|.", re.IGNORECASE)
# The built-in short date formats, whose display depends on the locale.
_LOCALE_DATE_FORMATS = ("mm-dd-yy", "m/d/yy h:mm")
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def format_cell(value: Any, number_format: str) -> str:
    """Apply an Excel number format.

    Args:
        value: The cell's stored value.
        number_format: The cell's format code.

    Returns:
        The displayed text.

    Raises:
        ValueError: The text depends on the locale, or the format is not supported.
    """
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # How a workbook stores a carriage return.
    if isinstance(value, bool):
        return str(value).upper()
    text = (
        _format_numeric(value, number_format)
        if isinstance(value, int | float)
        else _format_datetime(value, number_format)
    )
    if text is None:
        raise ValueError(
            f"holds {value} in the format {number_format!r}, so the text that you see is not known; "
            "format the cell as Text and type it again, or save the sheet as CSV UTF-8"
        )
    return text


def _unquote_literal(text: str) -> str:
    return re.sub(r'"([^"]*)"|\\(.)', lambda match: match[1] or match[2] or "", text)


def _format_numeric(value: float, number_format: str) -> str | None:
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # A spreadsheet keeps 15 digits.
    if not number.is_finite():
        return None
    if number_format.lower() in ("general", "@"):
        return f"{number:f}"
    sections = _CURRENCY.sub(r'"\1"', _INVISIBLE_CODES.sub("", number_format)).split(";")
    section = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    match = _NUMBER.fullmatch(sections[section])
    if not match or match[1].endswith((".", ",")) or match[4].startswith(","):
        return None
    prefix, integer_format, decimals, suffix = match.groups("")
    percent = re.sub(_LITERAL, "", prefix + suffix).count("%")
    magnitude = _EXACT.quantize(abs(number).scaleb(2 * percent), Decimal(1).scaleb(-len(decimals)))
    width = integer_format.count("0") + len(decimals) + bool(decimals)
    digits = f"{magnitude:,f}" if "," in integer_format else f"{magnitude:f}".zfill(width)
    return (
        "-" * (number < 0 < magnitude and section == 0)
        + _unquote_literal(prefix)
        + digits
        + _unquote_literal(suffix)
    )


def _format_datetime(value: date | time | timedelta, number_format: str) -> str | None:
    """Apply an all-numeric date or time format. Month and day names depend on the locale."""
    if isinstance(value, timedelta) or number_format in _LOCALE_DATE_FORMATS:
        return None
    parts = _DATETIME_TOKENS.findall(number_format.removesuffix(";@"))
    codes = [part.lower() for part in parts if not re.fullmatch(_LITERAL, part)]
    numbers: dict[str, int] = {}
    if isinstance(value, date):
        numbers |= {"y": value.year, "m": value.month, "d": value.day}
    time_of_day = (
        value.time() if isinstance(value, datetime) else value if isinstance(value, time) else time()
    )
    hour = (time_of_day.hour % 12 or 12) if "am/pm" in codes else time_of_day.hour
    numbers |= {"h": hour, "minute": time_of_day.minute, "s": time_of_day.second}
    texts = []
    for previous_code, code, next_code in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        unit = "minute" if code[0] == "m" and (previous_code[:1] == "h" or next_code[:1] == "s") else code[0]
        if code == "am/pm":
            texts.append("AM" if time_of_day.hour < 12 else "PM")
        elif unit not in numbers or (len(code) > 2 and code != "yyyy"):
            return None
        else:
            texts.append(f"{numbers[unit] % 100:02}" if code == "yy" else f"{numbers[unit]:0{len(code)}}")
    field_texts = iter(texts)
    return "".join(
        _unquote_literal(part) if re.fullmatch(_LITERAL, part) else next(field_texts) for part in parts
    )
