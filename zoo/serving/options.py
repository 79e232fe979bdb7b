"""The query parameters of `POST /predict`."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from pydantic import BaseModel, Field, ValidationError

from zoo.errors import ZooError, unknown
from zoo.inference.predictor import Predictor
from zoo.inference.streaming import Wishes
from zoo.serving import limits


class Query(BaseModel):
    top: Annotated[int, Field(ge=1, description="Give this many of the likeliest classes.")] = 1
    probabilities: Annotated[bool, Field(description="Give each class's probability.")] = False
    threshold: Annotated[float | None, Field(ge=0, le=1, description="Overrule the model's own threshold.")] = None
    interval: Annotated[
        float | None, Field(gt=0, lt=1, description="Give a low and a high that hold this share of true values.")
    ] = None
    explain: Annotated[bool, Field(description="Give a heat map, or what each column adds to the prediction.")] = False


@dataclass(frozen=True, eq=False)
class Options:
    """Requests with the same query get the same one."""

    wishes: Wishes
    explain: bool
    most_inputs: int
    """How many inputs can be answered in this much detail."""


def _query(text: str) -> Query:
    given: dict[str, str] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        if name not in Query.model_fields:
            raise unknown("query parameter", name[:100], Query.model_fields)
        if name in given:
            raise ZooError(f'the query parameter "{name}" is given twice.')
        given[name] = value
    try:
        return Query.model_validate(given)
    except ValidationError as error:
        mistake = error.errors()[0]
        name = str(mistake["loc"][0])
        raise ZooError(f'the query parameter "{name}" is "{given[name][:100]}". {mistake["msg"]}.') from None


def most_explained(predictor: Predictor) -> int:
    used = sum(column.kind != "ignored" for column in predictor.card.input.columns)
    return max(limits.EXPLAINED_CELLS // used, 1) if used else limits.EXPLAINED_PICTURES


def options_in(predictor: Predictor, text: bytes) -> Options:
    query, width = _query(text.decode("latin-1")), predictor.task.width
    wishes = Wishes(query.top, query.probabilities, query.threshold, predictor.knows_the_familiar, query.interval)
    wishes.check(predictor)
    most = min(limits.ROWS, limits.CELLS // (2 * min(query.top, width) + width * query.probabilities))
    if query.explain:
        predictor.require_reasons()
        most = min(most, most_explained(predictor))
    return Options(wishes, query.explain, most)


def usable_parameters(predictor: Predictor) -> list[str]:
    """Those that this model does not refuse."""
    examples = {"top": 2, "probabilities": 1, "threshold": 0.5, "interval": 0.9, "explain": 1}

    def is_usable(name: str) -> bool:
        try:
            options_in(predictor, f"{name}={examples[name]}".encode())
        except ZooError:
            return False
        return True

    return list(filter(is_usable, Query.model_fields))
