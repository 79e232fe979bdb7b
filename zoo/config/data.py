"""The keys of `[data]`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.config.section import ClassName, Count, NonNegative, OneOrMany, Positive, Section

Names = Annotated[tuple[ClassName, ...], OneOrMany]
ColumnType = Literal["number", "category", "date", "date_day_first", "date_month_first", "id", "text"]

# What describes one data set, and so does not carry over when a recipe is given other data.
PARTICULAR_KEYS = (
    "target", "classes", "per_class", "validation_per_class", "validation_from", "train_on", "handwriting",
    "positive", "group", "time", "exclude", "types", "header", "decimal", "sheet", "classes_from",
    "unlabelled", "missing", "weight", "threshold",
)  # fmt: skip


Chance = Annotated[float, Field(gt=0, le=1)]


class Least(Section):
    recall: Chance | None = Field(default=None, description="Find at least this share of the positive examples.")
    precision: Chance | None = Field(default=None, description="Be right about at least this share of those found.")

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.recall is None) == (self.precision is None):
            raise ValueError("give either a recall or a precision.")
        return self


class Costs(Section):
    false_positive: Positive = Field(default=1.0, description="The cost of a false alarm.")
    false_negative: Positive = Field(default=1.0, description="The cost of a miss.")


Threshold = Literal["auto", "f1"] | Chance | Least | Costs


class Data(Section):
    source: str | None = Field(default=None, description="A named data set, a file, a folder or a file pattern.")
    seed: Annotated[int, Field(ge=0, lt=2**32)] | None = Field(
        default=None, description="The seed of the splits. Default: the recipe's seed."
    )
    validation: NonNegative = Field(
        default=0.1, description="The share (below 1) or number of training examples to validate on."
    )
    test: NonNegative = Field(
        default=0.2, description="The share or number to test on, for data with no test split of its own."
    )
    folds: Annotated[int, Field(ge=2, le=100)] | None = Field(
        default=None, description="Score by cross-validation, and then train on all but the data's own test split."
    )
    keep_copies_together: bool = Field(default=True, description="No held-out example is a copy of a training one.")
    validation_from: Literal["random", "first"] = Field(
        default="random", description='"first" takes the first training examples: a fixed validation set.'
    )
    train_on: Literal["train", "validation"] = Field(
        default="train", description='"validation" swaps the two, to train on what another run held out.'
    )
    classes: Names = Field(default=(), description="Keep only these classes.")
    per_class: Count | None = Field(default=None, description="Keep this many training examples of each class.")
    validation_per_class: Count | None = Field(default=None, description="The same for validation examples.")
    task: Literal["auto", "multiclass", "binary", "multilabel", "regression"] = Field(
        default="auto", description="By default it follows from the target."
    )
    positive: ClassName | None = Field(default=None, description="The positive class of two. Default: the rarer one.")
    threshold: Threshold = Field(
        default="auto",
        description="For two classes or tags: a number, the best F1, a least `recall` or `precision`, or the costs "
        'of a `false_positive` and a `false_negative`. "auto" is the best F1 for tags and a rare class, or else 0.5.',
    )
    standardize: bool = Field(default=True, description="Give numeric columns mean 0 and variance 1 in the model.")
    image_size: Annotated[tuple[Annotated[int, Field(ge=4, le=2048)], ...], OneOrMany] = Field(
        default=(),
        max_length=2,
        description="Image files: a side, or height and width. Default: chosen from the files.",
    )
    most_side: Annotated[int, Field(ge=8, le=2048)] = Field(
        default=64, description="Image files: a chosen size has at most the area of a square of this side."
    )
    classes_from: Literal["auto", "top", "innermost", "names"] = Field(
        default="auto",
        description="Image folders: the top or the innermost folders are the classes, or the files' names.",
    )
    unlabelled: str | None = Field(
        default=None, description="A folder of more pictures, with no labels, for a stage that has a teacher."
    )
    channels: Literal[1, 3] | None = Field(default=None, description="Image files. Default: 1 if they are all grey.")
    handwriting: bool | None = Field(
        default=None, description="Bring image files to MNIST's form. Default: as the named data set needs."
    )
    target: Names = Field(default=(), description="Tables: the columns to predict, by name or position from 1.")
    exclude: Names = Field(default=(), description="Tables: columns to leave out.")
    types: dict[str, ColumnType] = Field(default={}, description="Tables: the type of a column, by its name.")
    missing: Literal["auto"] | Annotated[tuple[float, ...], OneOrMany] = Field(
        default="auto", description='Tables: numbers that stand for an empty cell. "auto" finds codes such as -999.'
    )
    most_one_hot: Count | None = Field(
        default=None, description="Tables: a category with more values is target-encoded. Default: it is cut off."
    )
    weight: str | None = Field(default=None, description="Tables: the column that says how much each row counts.")
    group: str | None = Field(
        default=None, description='Tables: keep rows that share this column on one side. "rows" splits by row.'
    )
    time: str | None = Field(default=None, description="Tables: validate and test on the latest rows by this column.")
    header: Literal["auto", "yes", "no"] = Field(default="auto", description="Tables: whether a row names the columns.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Tables: the decimal mark, where it is unclear."
    )
    sheet: str | None = Field(default=None, description="Workbooks: the sheet. Default: the only one with cells.")
    hold_out: Literal["examples", "classes"] = Field(
        default="examples", description='Pairs: "classes" validates and tests on classes that training never sees.'
    )
    turned_classes: bool = Field(
        default=False, description="Pairs: add each training class's quarter turns and mirror images as new classes."
    )

    @model_validator(mode="after")
    def _shares_leave_training_data(self) -> Self:
        for name, amount in (("validation", self.validation), ("test", self.test)):
            if amount >= 1 and amount != int(amount):
                raise ValueError(f"{name} is {amount}, but should be a share below 1 or a whole number.")
        if self.group and self.time:
            raise ValueError("split by group or by time, not both.")
        return self
