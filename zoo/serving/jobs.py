"""One request to `POST /predict`, from its body to the batches that the model takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import Batch
from zoo.serving import limits
from zoo.serving.forms import FIELD, File, files_in
from zoo.serving.json_rows import Arrays, Rows
from zoo.serving.limits import Refusal
from zoo.serving.options import Options
from zoo.serving.pictures import Pictures
from zoo.serving.text_files import TextFiles


class Inputs(Protocol):
    count: int
    is_light: bool
    """Whether reading them takes no longer than their few bytes suggest."""

    def batches(self) -> Iterator[Batch]: ...


def _unpacked(content_type: bytes, body: bytes, predictor: Predictor) -> Inputs:
    described, media_type = predictor.card.input, content_type.partition(b";")[0].strip().lower()
    is_table = described.kind == "table"
    if not body:
        raise ZooError("the request has no body.")
    if media_type == b"application/json" or body.startswith(b"{"):  # curl sends any body as a form.
        return Rows(body, predictor) if is_table else Arrays(body, predictor)
    if described.kind == "array":
        raise Refusal(415, f'this model takes JSON: {{"rows": [...]}}, each of the shape {described.shape}.')
    if media_type == b"multipart/form-data":
        files = files_in(content_type, body)
    else:
        files = [File("the CSV" if is_table else "image", body)]
    return TextFiles(files, predictor) if is_table else Pictures(files, described)


@dataclass(slots=True)
class Job:
    predictor: Predictor
    options: Options
    content_type: bytes
    body: bytes
    as_csv: bool
    _inputs: Inputs | None = None

    def inputs(self) -> Inputs:
        """They are unpacked on first use, so that a waiting request holds only its body."""
        if self._inputs is None:
            self._inputs = _unpacked(self.content_type, self.body, self.predictor)
        return self._inputs

    def batches(self) -> Iterator[Batch]:
        inputs, sides, count = self.inputs(), len(self.predictor.task.inputs), 0
        if inputs.count % sides:
            raise ZooError(
                f"this model compares inputs two by two, but the request has {inputs.count}. "
                f'Send an even number in the field "{FIELD}".'
            )
        self._require_answerable(inputs.count // sides)
        for batch in inputs.batches():
            self._require_answerable((count := count + len(batch.x)) // sides)
            yield batch

    def _require_answerable(self, count: int) -> None:
        most = self.options.most_inputs
        limits.require_at_most(count, most, "rows" if most == limits.ROWS else "inputs to answer in this much detail")
