"""What kind of column each one is, judged from its name and from cells all over it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from zoo.data.labels import ANSWERS
from zoo.data.tables.cells import Cell, is_date, is_empty, is_number, label, parse_number, parse_serial, tidy, unit_of

_ID_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "#", "unnamed"}
_ENTITIES = {
    "customer", "client", "user", "patient", "subject", "participant", "person", "account", "member", "student",
    "household", "employee", "session", "device",
}  # fmt: skip
_PLACES = {"region", "country", "continent", "market", "territory", "geo", "geography", "zone", "area", "iso"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
_MANY = 20


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_an_entity(name: str) -> bool:
    """As `customer` and `patient_no` do, and `customer_age` does not."""
    words = [word.removesuffix("id") if word != "id" else word for word in words_of(name)]
    return (
        bool(words) and words[0] in _ENTITIES and set(words[1:]) <= {"id", "no", "nr", "number", "code", "key", "name"}
    )


@dataclass
class Profile:
    name: str
    sample: list[Cell]
    rows: int = 0
    """How many the whole table has."""
    _numbers: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def counts(self) -> Counter[Cell]:
        return Counter({cell: count for cell, count in Counter(self.sample).items() if not is_empty(cell)})

    @cached_property
    def unit(self) -> str:
        """The one unit that all of the cells with a unit have, if most cells have it."""
        some = list(self.counts)[:50]
        units = {unit_of(cell) for cell in some} - {""}
        return units.pop() if len(units) == 1 and sum(bool(unit_of(cell)) for cell in some) * 2 > len(some) else ""

    def numbers(self, decimal: str) -> np.ndarray:
        """For each of `counts`, with NaN where it is none."""
        if decimal not in self._numbers:
            self._numbers[decimal] = np.array([parse_number(cell, decimal, self.unit) for cell in self.counts], float)
        return self._numbers[decimal]

    @property
    def has_na_code(self) -> bool:
        """Whether "NA" stands among other short codes, or in a column of places that it is not just a gap in."""
        texts = {tidy(cell) for cell in self.counts}
        if not texts or "NA" not in map(tidy, set(self.sample)) or any(text.lower() in ANSWERS for text in texts):
            return False
        are_codes = all(re.fullmatch("[A-Z]{2,5}", text) for text in texts)
        is_places = bool(_PLACES & set(words_of(self.name)))
        return (are_codes and (is_places or min(map(len, texts)) == 2)) or (is_places and "" in self.sample)

    def _mostly(self, fits: list[bool]) -> bool:
        """A few odd cells do not change a column's kind. They are reported when it is read."""
        share = sum(count for count, fit in zip(self.counts.values(), fits, strict=True) if fit) / self.counts.total()
        odd = len(fits) - sum(fits)
        return share >= 0.85 or (odd <= 3 and share >= 0.5 and sum(fits) > 3 * odd)

    @cached_property
    def is_numeric(self) -> bool:
        def fits(cell: Cell) -> bool:
            return is_number(cell, self.unit) or (
                " " in tidy(cell) and bool(unit_of(cell)) and len(self.counts) > _MANY
            )

        are_plain = (~np.isnan(self.numbers("."))).tolist()
        return bool(self.counts) and self._mostly(
            [is_plain or fits(cell) for cell, is_plain in zip(self.counts, are_plain, strict=True)]
        )

    @property
    def has_serial_dates(self) -> bool:
        """It is named as a date, and holds the numbers that a spreadsheet has for dates."""
        words = set(words_of(self.name))
        is_named = bool(_DATE_WORDS & words) and "to" not in words  # "Sales to date" is an amount.
        return is_named and all(parse_serial(cell) is not None or is_date(cell) for cell in self.counts)

    @property
    def is_named_as_id(self) -> bool:
        words = words_of(self.name)
        has_word = bool(words) and (words[-1] in _ID_WORDS or words[0] in ("id", "unnamed"))
        return names_an_entity(self.name) or (has_word and words[-2:] != [words[0], "index"])

    @cached_property
    def counts_rows(self) -> bool:
        """Whole numbers that are all different and leave few gaps: from the start, or in order over many rows."""
        if len(self.sample) < _MANY or not all(re.fullmatch(r"\d{1,18}", label(cell)) for cell in self.sample):
            return False
        if len(set(texts := list(map(label, self.sample)))) < len(texts):
            return False
        numbers = list(map(int, texts))
        rises, starts_low = numbers == sorted(numbers), min(numbers) <= 1 + self.rows // 200
        is_long = self.rows >= 200 and (rises or starts_low)
        return max(numbers) - min(numbers) < 1.5 * self.rows and ((rises and starts_low) or is_long)

    def _is_id(self) -> bool:
        distinct = len(self.counts)

        if self.is_numeric and not all(re.fullmatch(r"-?\d+", label(cell)) for cell in self.counts):
            return False
        if names_an_entity(self.name):
            return distinct >= 5
        if self.is_named_as_id:
            return distinct >= min(_MANY, len(self.sample))

        patterns = {re.sub(r"\d+", "0", tidy(cell)) for cell in self.counts}
        return not self.is_numeric and distinct > 50 and len(patterns) == 1 and "0" in patterns.pop()

    def kind(self) -> str:
        """One of "number", "date", "category", "id", "text" and "empty"."""
        if not any(map(label, set(self.sample))):
            return "empty"
        if self.counts and not self.is_numeric and self._mostly([is_date(cell) for cell in self.counts]):
            return "date"
        if self.counts and self.has_serial_dates:
            return "date"
        is_code = bool({"zip", "zipcode", "postcode", "postal", "plz"} & set(words_of(self.name)))
        if not is_code and self._is_id():
            return "id"
        if self.is_numeric and not is_code and not any(re.fullmatch(r"0\d{3,}", tidy(cell)) for cell in self.counts):
            return "number"
        distinct = len({label(cell).casefold() for cell in self.counts})
        if distinct > max(self.counts.total() / 2, 10) and not is_code:
            return "text" if any(" " in tidy(cell) for cell in self.counts) or distinct < self.counts.total() else "id"
        return "category"
