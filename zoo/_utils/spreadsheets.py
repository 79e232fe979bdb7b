"""Keeping users' text as text in the CSV files that the zoo writes."""

import re
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; a leading apostrophe stops it. Numbers stay."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ")[:1] in tuple("=+-@\t\r") and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
