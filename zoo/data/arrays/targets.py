"""Targets that come as an array: labels of any type, numbers, or one-hot rows."""

from functools import cached_property

import numpy as np

from zoo.data.arrays.reading import as_numbers
from zoo.data.labels import class_name, number_classes
from zoo.data.targets import TargetColumns
from zoo.errors import ZooError


class ArrayTargets(TargetColumns):
    def __init__(self, y: np.ndarray, where: str, are_classes: bool = False) -> None:
        if y.ndim > 2:
            raise ZooError(f"{where}: the labels have the shape {y.shape}. Give one label a row, or one-hot rows.")
        self.y, self.where, self.names = y, where, []
        self.width, self.are_numbers = y[0].size, y.dtype.kind in "buif"
        are_flags = self.width > 1 and self.are_numbers and np.isin(y, (0, 1)).all()
        self._are_one_hot = bool(are_flags and (y.sum(axis=1) == 1).all())
        self.are_classes = self._are_one_hot or are_classes

    @cached_property
    def numbers(self) -> np.ndarray:
        return as_numbers(self.y, f"{self.where}: the target").astype(np.float32).reshape(len(self.y), -1)

    @cached_property
    def labels(self) -> tuple[np.ndarray, list[str]]:
        if self.width > 1 and not self._are_one_hot:
            raise ZooError(f"{self.where}: classes need one label a row, or one-hot rows with exactly one 1.")
        return number_classes(self.y.argmax(axis=1) if self._are_one_hot else self.y, self.where)

    def texts(self, place: int) -> tuple[np.ndarray, list[str]]:
        distinct, codes = np.unique(self.y.reshape(len(self.y), -1)[:, place], return_inverse=True)
        return codes, list(map(class_name, distinct))

    def sample(self, place: int) -> list[str]:
        some = self.y.reshape(len(self.y), -1)[:: -(-len(self.y) // 2000), place]
        return [text for text in map(class_name, np.unique(some)) if text]
