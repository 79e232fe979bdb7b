"""What one cell says: nothing, a number, a date or a label."""

import calendar
import math
import re
import unicodedata
from collections.abc import Container, Mapping
from datetime import date

Cell = str | float
"""Workbooks and Python callers give real numbers. All else is text."""

EMPTY_SPELLINGS = {
    "",
    "n/a",
    "na",
    "nan",
    "null",
    "?",
    "<na>",
    "nat",
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#num!",
    "#name?",
}
NA_CODE = "na"
"""The key of the label "NA" in a column where that is a place, such as North America or Namibia, and not a gap."""
_NO_NUMBER = {"none", "-", "--", "–", "—", ".", "missing", "n.a."}
_CURRENCY = "$€£¥₹"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?)[{_CURRENCY}]? ?(?P<late_sign>-?)"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<power>[eE][-+]?[0-9]{1,3})?"
    rf" ?[%{_CURRENCY}]?(?P<last_sign>-?)(?(open)\))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:([{other}' ])[0-9]{{2,3}})*?[{other}' ][0-9]{{3}})(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_UNIT = re.compile(r"(.*[0-9]) ?([^\W\d][^\s\d]{0,7}|°[CF])")
_MONTHS = {
    name.lower(): number for names in (calendar.month_name, calendar.month_abbr) for number, name in enumerate(names)
} | {"sept": 9}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?,?\.?[-/. ] ?(\d{1,4})"
    r"(?:,?[t ](\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?(am|pm)? ?(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)?)?",
    re.ASCII,
)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(-?)(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(am|pm)?", re.ASCII)
_EPOCH = date(1970, 1, 1).toordinal()
_LONGEST = 64
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
_SERIALS = range(25_569, 73_051)
"""A spreadsheet's numbers for the days from 1970 to 2099."""
LARGEST = 3.4028234663852886e38
"""Of float32."""
UNSEEN, UNSEEN_EMPTY = -1, -2
"""In place of a category's number."""


def tidy(cell: Cell) -> str:
    """The cell without stray spaces, in one Unicode form. A whole number has no decimal point."""
    if not isinstance(cell, str):
        return str(int(cell)) if cell.is_integer() else repr(cell)
    if cell.isascii():
        return " ".join(cell.split())
    return " ".join(unicodedata.normalize("NFKC", cell).replace("−", "-").replace("\u200b", "").split())


def name_key(name: str) -> str:
    """What a column's name is matched by: letter case, spaces and underscores do not count."""
    return re.sub(r"[\s_-]+", "", tidy(name).casefold()) or name


def is_empty(cell: Cell, in_numbers: bool = True) -> bool:
    """Among labels, "none" and "-" are labels too."""
    text = tidy(cell).casefold()
    return text in EMPTY_SPELLINGS or (in_numbers and text in _NO_NUMBER)


def label(cell: Cell) -> str:
    """A category or class as it is spelled, or "" for an empty cell. "1.0" and "1" are one label."""
    text = tidy(cell)
    return "" if text.casefold() in EMPTY_SPELLINGS else re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def label_key(cell: Cell) -> str:
    """What labels are told apart by: not letter case, nor a full stop at the end."""
    text = label(cell).casefold()
    return text.removesuffix(".") or text


def category_key(cell: Cell, known: Container[str]) -> str:
    return NA_CODE if NA_CODE in known and tidy(cell).lower() == NA_CODE else label_key(cell)


def category_number(cell: Cell, numbers: Mapping[str, int]) -> int:
    return numbers.get(category_key(cell, numbers), UNSEEN)


def _seconds(text: str) -> float | None:
    """Of a duration such as "2 days 01:30:00", or of a time of day since midnight."""
    if not (match := _DURATION.fullmatch(text.lower())):
        return None
    days, sign, hour, minute, seconds, half = match.groups()
    clock = _hours(hour, half) * 3600 + int(minute) * 60 + float(seconds or 0)
    return int(days or 0) * 86400 + (-clock if sign else clock)


def _hours(hour: str | None, half: str | None) -> int:
    return int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)


def parse_number(cell: Cell, decimal: str, unit: str = "") -> float | None:
    """None if it is no finite number. Currency signs, per cent signs and thousands marks are passed over."""
    if not isinstance(cell, str):
        return cell if math.isfinite(cell) else None
    if decimal == "." and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    text = tidy(cell).replace("’", "'").removesuffix(unit).rstrip()
    if len(text) > _LONGEST:
        return None
    if ":" in text:
        return _seconds(text)
    match = _NUMBER.fullmatch(text)
    if not match or not _DIGITS[decimal].fullmatch(match["digits"]) or match["digits"] == decimal:
        return None
    signs = [each for each in match.group("open", "sign", "late_sign", "last_sign") if each]
    value = float(re.sub(rf"[^0-9{decimal}]", "", match["digits"]).replace(",", ".") + (match["power"] or ""))
    if len(signs) > 1 or not math.isfinite(value):
        return None
    return -value if signs and signs != ["+"] else value


def is_number(cell: Cell, unit: str = "") -> bool:
    return any(parse_number(cell, mark, unit) is not None for mark in ".,")


def unit_of(cell: Cell) -> str:
    """The "kg" of "12 kg"."""
    text = tidy(cell)
    match = _UNIT.fullmatch(text) if len(text) <= _LONGEST else None
    return match[2] if match and ":" not in text and is_number(match[1]) else ""


def parse_date(cell: Cell, day_first: bool) -> float | None:
    """Days since 1970, with the time as a fraction. `day_first` matters only for dates such as 01/02/2024."""
    text = tidy(cell).lower()
    match = _DATE.fullmatch(text) if len(text) <= _LONGEST else None
    if not match:
        return None
    first, mark, second, third, hour, minute, seconds, half, zone, zone_hours, zone_minutes = match.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif second.isalpha() or (first.isdigit() and (day_first or mark == ".")):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    if len(year) not in (2, 4) or (len(year) == 2 and mark == "." and len(day + month) < 4):
        return None  # Such as the version number 1.2.10.
    hours = _hours(hour, half)
    try:
        full_year = int(year) if len(year) == 4 else int(year) + (2000 if int(year) < 69 else 1900)
        days = date(full_year, int(_MONTHS.get(month, month)), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None
    if hours > 24 or int(minute or 0) > 59:
        return None
    ahead = int(f"{zone}1") * (int(zone_hours) * 60 + int(zone_minutes or 0)) if zone else 0
    return days + (hours * 60 + int(minute or 0) - ahead + int(seconds or 0) / 60) / 1440


def parse_serial(cell: Cell) -> float | None:
    """Days since 1970, from a spreadsheet's number for a date, such as 45292."""
    number = parse_number(cell, ".")
    return number - _SERIALS.start if number is not None and int(number) in _SERIALS else None


def is_date(cell: Cell) -> bool:
    return parse_date(cell, True) is not None or parse_date(cell, False) is not None
