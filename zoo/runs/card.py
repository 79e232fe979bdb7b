"""`card.json`: what a model takes, what it returns, how good it is and how it was made."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from zoo._utils.files import write_text
from zoo.errors import ZooError
from zoo.runs.migrations import migrated_card

FORMAT_VERSION = 2
type Scores = dict[str, float]
CROSS_VALIDATED, BY_TIME = "cross-validated", "split by time"
"""Beside the held-out splits, the names that scores can stand under."""


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Column(Record):
    """How one column of a table becomes numbers."""

    name: str
    kind: Literal["number", "category", "date", "ignored"]
    reason: str = ""
    fill: float = 0.0
    """What stands in for an empty cell: the training rows' median."""
    flag_empty: bool = False
    missing: list[float] = []
    """Codes, such as -999, that stand for an empty cell."""
    categories: list[str] = []
    spellings: list[str] = []
    """How the training file spelled them, where that differs."""
    one_hot: int | None = None
    effects: list[list[float]] = []
    """With many categories, only the first `one_hot` get an input each, and all get these: how the target differs
    among their rows, and how common they are."""
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    unit: str | None = None
    span: tuple[float, float] | None = None
    """The least and the largest number in training."""
    cycles: list[Literal["year", "week", "day"]] = []
    """A date gives its days since 1970, then a sine and a cosine for each of these."""

    @property
    def account(self) -> str:
        """What is done with the column, in words."""
        if self.kind == "ignored":
            return f"left out ({self.reason})"
        if self.kind == "category":
            how = "each by how it goes with the target" if self.effects else "one-hot"
            return f"category, {len(self.categories):,} values, {how}"
        order = {True: ", day first", False: ", month first", None: ""}[self.day_first]
        empty = ", empty cells filled and flagged" if self.flag_empty else ""
        return ("number" if self.kind == "number" else f"date{order}, as numbers") + empty


class Crop(Record):
    """A published model sees the middle of a picture: its shorter side is resized to the input's over `share`."""

    share: Annotated[float, Field(ge=0.1, le=2)]
    squash: bool = False
    """Both sides are resized to that, whatever their proportions."""
    interpolation: Literal["bilinear", "bicubic"]


class Input(Record):
    """How a user's file, array or row becomes what the model takes."""

    kind: Literal["image", "array", "table"]
    shape: tuple[Annotated[int, Field(ge=1, le=10**7)], ...]
    white: float | None = None
    """For pixels, the value of white: 255, or the top of the range that the model was trained on."""
    depth: tuple[float, float] | None = None
    """For image files of more than 8 bits, their values of black and white, as the training set had them."""
    crop: Crop | None = None
    """Without one, the whole picture is resized."""
    ink_box: int | None = None
    """For handwriting, the side of the box that the ink is fitted into, light on dark and centred."""
    pen: float = 0.125
    """For handwriting, the width that a thin stroke is brought to, as a share of the character's size."""

    columns: list[Column] = []
    id_column: str | None = None
    has_header: bool = True
    header: Literal["auto", "yes", "no"] = "auto"
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    """These three are what the recipe said of the table's file. They hold for later files too."""


class Similarity(Record):
    """A pair is the same with the probability `sigmoid(scale * m + offset)`: m is the cosine or squared distance."""

    join: Literal["cosine", "distance"]
    scale: float
    offset: float


class Outcome(Record):
    """What the model's columns mean, and how they become a decision."""

    task: str
    classes: list[str] = []
    targets: list[str] = []
    positive: str | None = None
    threshold: float | None = None
    """Of two classes, `positive` is predicted when its probability is at least this."""
    thresholds: list[float] = []
    """With tags, each is given when its probability is at least its own one of these."""
    similarity: Similarity | None = None


class DataFacts(Record):
    source: str = ""
    fingerprint: str = ""
    credit: str = ""
    examples: dict[str, int] = {}
    """The size of each split."""
    splits: dict[str, int] = {}
    """A checksum of each held-out split's row numbers."""
    left_out: int = 0


class Member(Record):
    name: str
    metrics: dict[str, Scores]
    headlines: dict[str, str]


class Card(Outcome):
    format_version: int = FORMAT_VERSION
    name: str
    description: str = ""
    input: Input
    metrics: dict[str, Scores] = {}
    headlines: dict[str, str] = {}
    """Each split's main result in words."""
    seed: int | None = None
    data: DataFacts = Field(default_factory=DataFacts)
    parameters: int = 0
    zero_share: float = 0.0
    baselines: dict[str, Scores] = {}
    """The scores of simpler models, on the split that the result is from."""
    members: list[Member] = []
    notes: list[str] = []
    missing: dict[str, str] = {}
    """The files that could not be made, and why."""
    checksums: dict[str, str] = {}
    latency_ms: float | None = None
    versions: dict[str, str] = {}
    hardware: dict[str, str | int] = {}
    seconds: float = 0.0

    @property
    def result_split(self) -> str | None:
        return next((name for name in ("test", CROSS_VALIDATED, "validation") if name in self.headlines), None)

    @property
    def headline(self) -> str:
        """The main result in words, from the test split if there is one."""
        return f"{self.result_split} {self.headlines[self.result_split]}" if self.result_split else "no held-out score"

    @property
    def remarks(self) -> list[str]:
        """All that a user must be told beside the result."""
        return [
            *(f"Note: {note}" for note in self.notes),
            *(f"Not saved: {name}: {why}" for name, why in self.missing.items()),
        ]

    @property
    def for_exports(self) -> dict[str, Any]:
        """The part that travels inside each model file."""
        return self.model_dump(
            mode="json", include={"format_version", "name", "description", "input", *Outcome.model_fields}
        )

    def write(self, path: Path) -> None:
        table = {"format_version": self.format_version, "name": self.name} | self.model_dump(mode="json")
        write_text(path, json.dumps(table, indent=2, ensure_ascii=False) + "\n")


def read_card(path: Path) -> Card:
    return parse_card(path.read_bytes(), path)


def parse_card(text: str | bytes, path: Path, **defaults: Any) -> Card:
    try:
        table = defaults | json.loads(text)
        version = table["format_version"]
        newer = version > FORMAT_VERSION
        if not newer:
            return Card.model_validate(migrated_card(table))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise ZooError(f'{path} is damaged: "{key}": {error.errors()[0]["msg"]}.') from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{path} is damaged: {error}.") from None
    raise ZooError(
        f"{path} was saved by a newer zoo: its format is {version}, and this zoo reads up to "
        f"{FORMAT_VERSION}. Upgrade the zoo to open it."
    )
