"""`GET /model`: what the model takes and gives. It holds no path, and nothing of the machine that trained it."""

from datetime import date, timedelta
from typing import Any

from pydantic import BaseModel, Field

from zoo.data.tables.cells import label_key
from zoo.inference.predictor import Predictor
from zoo.runs.card import Column
from zoo.serving import limits
from zoo.serving.options import most_explained, usable_parameters

_EPOCH = date(1970, 1, 1)


class TableColumn(BaseModel):
    name: str
    kind: str = Field(description="number, date or category.")
    categories: list[str]
    unit: str | None
    usual: float | str | None = Field(description="The median in training, or a category.")


class ModelInput(BaseModel):
    kind: str = Field(description="image, table or array.")
    shape: list[int]
    count: int = Field(description="How many inputs make one answer: 2 for a pair model.")
    handwriting: bool
    cropped: bool = Field(description="Whether the model sees only the middle of a picture.")
    columns: list[TableColumn] = Field(description="Those of a table that the model uses.")


class ModelFacts(BaseModel):
    name: str
    description: str
    task: str
    result: str = Field(description="The main score, in words.")
    metrics: dict[str, dict[str, float]]
    classes: list[str]
    targets: list[str]
    positive: str | None
    threshold: float | None
    input: ModelInput
    parameters: list[str] = Field(description="The query parameters of POST /predict that suit this model.")
    limits: dict[str, int]


def _spelled_categories(column: Column) -> list[str]:
    """The card has them in lower case, and beside that how the training file spelled them."""
    spellings = {label_key(text): text.strip() for text in reversed(column.spellings)}
    return [spellings.get(name, name) for name in column.categories if name]


def _table_column(column: Column) -> TableColumn:
    categories = _spelled_categories(column)
    usual: Any = float(f"{column.fill:.7g}")
    if column.kind == "date":
        usual = (_EPOCH + timedelta(days=column.fill)).isoformat()
    elif column.kind == "category":
        usual = categories[0] if categories else None
    return TableColumn(name=column.name, kind=column.kind, categories=categories, unit=column.unit, usual=usual)


def facts_of(predictor: Predictor) -> ModelFacts:
    card, described = predictor.card, predictor.card.input
    return ModelFacts(
        **card.model_dump(
            include={"name", "description", "task", "metrics", "classes", "targets", "positive", "threshold"}
        ),
        result=card.headline if card.result_split else "",
        input=ModelInput(
            kind=described.kind,
            shape=list(described.shape),
            count=len(predictor.task.inputs),
            handwriting=bool(described.ink_box),
            cropped=bool(described.crop),
            columns=[_table_column(column) for column in described.columns if column.kind != "ignored"],
        ),
        parameters=usable_parameters(predictor),
        limits=limits.stated() | {"explained_inputs": most_explained(predictor)},
    )
