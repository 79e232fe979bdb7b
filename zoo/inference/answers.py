"""A model's answers to one batch, with all that can be said about them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.data.tables.encoding import Encoding
from zoo.errors import ZooError
from zoo.inference.preparing import Batch
from zoo.trust.knowledge import Knowledge


@dataclass
class Answers:
    batches: tuple[Batch, ...]
    """One for each input of the model."""
    outputs: np.ndarray
    embeddings: np.ndarray | None
    knowledge: Knowledge
    encoding: Encoding

    @cached_property
    def causes(self) -> list[str]:
        """Why each input is unfamiliar, or "". A table's row that comes encoded already is taken for familiar."""
        pictures, rows, values = self.knowledge.pictures, self.knowledge.rows, self.batches[0].values
        if pictures and self.embeddings is not None and pictures.by_embedding:
            return pictures.causes(self.embeddings)
        if pictures:
            return [max(each) for each in zip(*(pictures.causes(batch.x) for batch in self.batches), strict=True)]
        return rows.causes(values, self.encoding) if rows and values else [""] * len(self.outputs)

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        if not 0 < level < 1:
            raise ZooError(f"an interval covers a share between 0 and 1, such as 0.9, not {level}.")
        assert self.knowledge.errors
        return self.knowledge.errors.interval(self.outputs, self.embeddings, level)
