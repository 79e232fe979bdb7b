"""The processes that train one model together. Most often that is this one alone. It loads no Keras."""

from itertools import pairwise
from typing import Any


def spans(size: int, parts: int) -> list[tuple[int, int]]:
    """Where each part of a batch starts and stops."""
    return list(pairwise(size * number // parts for number in range(parts + 1)))


class Team:
    workers, index = 1, 0
    """How many processes there are, and this one's place among them."""
    devices = 1
    """How many each of them trains on."""
    parts: Any = None
    """The `Parts` in which a step shares out its batch, if it does."""

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @property
    def replicas(self) -> int:
        return self.workers * self.devices

    def own_share(self, size: int) -> slice:
        """This process's examples among so many. It may have none."""
        mine = spans(size, self.replicas)[self.index * self.devices : (self.index + 1) * self.devices]
        return slice(mine[0][0], mine[-1][1])

    def gathered(self, value: Any) -> list[Any]:
        """Each process's value: plain data, with arrays. It returns once all of them have come to the same call."""
        return [value]

    def part(self) -> None:
        """Before leaving. A worker that left at once could cut off another that is still reading the last exchange."""

    def from_chief(self, value: Any) -> Any:
        return self.gathered(value if self.is_chief else None)[0]


ALONE = Team()
