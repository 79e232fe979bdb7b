"""Where in a picture a model's answer comes from, after class activation maps (Zhou et al., 2016).

The graph is cut wherever it gives up the places of a map or the tokens of a transformer for one row. The body runs
once. The head then runs once for each channel, with that value of the row nudged. A place's heat is what its
channels add to the answer. In a CNN only those that speak for it count, much as in LayerCAM (Jiang et al., 2021).
Where the map was flattened, the head runs with each place blanked instead.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from threadpoolctl import threadpool_limits

from zoo.errors import ZooError
from zoo.formats.onnx_files.parts import with_outputs
from zoo.formats.sessions import open_session

_MOST_CELLS_A_SIDE, _NUDGE, _MAPS_READ = 14, 0.05, 2
_BLUR = 0.05
"""As a share of the picture's side. An object warms several cells together, and noise warms one."""
_UNSUITED = "a heat map needs a model of one picture that ends in a pooled or flattened map."
type Shapes = dict[str, list[int]]
type Change = Callable[[np.ndarray], np.ndarray]
"""From other values for a cut's row to how much each raises the answer."""


@dataclass(frozen=True)
class _Cut:
    places: str
    row: str
    kind: str
    """The operation that makes the row."""


def _patch_grid(graph: onnx.GraphProto, shapes: Shapes) -> list[int]:
    return next((shapes[node.output[0]][2:] for node in graph.node if node.op_type == "Conv"), [10**9])


def _cuts(graph: onnx.GraphProto, shapes: Shapes, tokens: int) -> tuple[list[_Cut], list[onnx.NodeProto]]:
    """Walking back from the output: the cuts, and the head's nodes."""

    def has_places(name: str) -> bool:
        sides = shapes.get(name, [])[1:]
        return sorted(sides)[1] > 1 if len(sides) == 3 else len(sides) == 2 and sides[0] >= tokens

    wanted, cuts, head = {graph.output[0].name}, [], []
    for node in reversed(graph.node):
        if wanted.intersection(node.output) and node.input and has_places(node.input[0]):
            cuts.append(_Cut(node.input[0], node.output[0], node.op_type))
        elif wanted.intersection(node.output):
            wanted.update(node.input)
            head.append(node)
    return cuts, head


def _deepest(graph: onnx.GraphProto, cuts: list[_Cut]) -> list[_Cut]:
    """Early maps, and deviations from a map's mean, show texture all over a picture. A class token has no place."""
    makers = {node.output[0]: (place, node) for place, node in enumerate(graph.node)}

    def is_deviation(name: str) -> bool:
        before = makers.get(makers[name][1].input[0]) if name in makers else None
        return before is not None and before[1].op_type == "Sub"

    plain = [cut for cut in cuts if cut.kind != "Slice" and not is_deviation(cut.places)] or cuts
    maps = sorted({cut.places for cut in plain}, key=lambda name: makers.get(name, (-1,))[0])[-_MAPS_READ:]
    return [cut for cut in plain if cut.places in maps]


def _cells(rows: int, columns: int) -> np.ndarray:
    """For each place of a map, its cell in a coarser grid."""
    down, across = (np.arange(side) * min(side, _MOST_CELLS_A_SIDE) // side for side in (rows, columns))
    return down[:, None] * (across[-1] + 1) + across


@functools.lru_cache(maxsize=16)
def _spread(cells: int, pixels: int) -> np.ndarray:
    """Along one side, how much of each cell's heat each pixel gets: a bell curve around the cell's middle."""
    gaps = np.subtract.outer((np.arange(pixels) + 0.5) / pixels, (np.arange(cells) + 0.5) / cells)
    width = math.hypot(_BLUR, 0.4 / cells)
    return (np.exp(-0.5 * (gaps / width) ** 2) / (width * cells)).astype(np.float32)


class HeatMaps:
    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), data_prop=True)
        values = (*model.graph.input, *model.graph.value_info, *model.graph.output)
        shapes = {value.name: [side.dim_value for side in value.type.tensor_type.shape.dim] for value in values}
        self._grid = _patch_grid(model.graph, shapes)
        self._cuts, head = _cuts(model.graph, shapes, math.prod(self._grid))
        if not self._cuts or len(model.graph.input) > 1:
            raise ZooError(_UNSUITED)
        # Before the softmax or sigmoid, where a sure answer still has a slope.
        links = [node for node in head if node.op_type in ("Softmax", "Sigmoid")]
        self._link = links[0].op_type if len(links) == 1 else ""
        end = links[0].input[0] if self._link else model.graph.output[0].name
        rows = [cut.row for cut in self._cuts]
        self._head = open_session(onnx.utils.Extractor(model).extract_model(rows, [end]).SerializeToString(), threads)
        self._read = _deepest(model.graph, self._cuts)
        self._names = list(dict.fromkeys([model.graph.output[0].name, *rows, *(cut.places for cut in self._read)]))
        self._input, self._body = model.graph.input[0].name, open_session(with_outputs(graph, self._names[1:]), threads)

    def _by_cell(self, cut: _Cut, places: np.ndarray, row: np.ndarray, change: Change) -> np.ndarray:
        """The heat in a coarse grid."""
        if are_tokens := places.ndim == 2:
            places = places[-math.prod(self._grid) :].reshape(*self._grid, -1)
        elif cut.kind.endswith("Pool"):
            places = places.transpose(1, 2, 0)
        cells = _cells(*places.shape[:2])
        grid = cells[-1, -1] // (cells[0, -1] + 1) + 1, cells[0, -1] + 1
        members = (cells.ravel() == np.arange(cells[-1, -1] + 1)[:, None]).astype(np.float32)
        flat = places.reshape(cells.size, -1)
        if row.size == places.size:
            return -change((flat * (1 - members[:, :, None])).reshape(-1, *row.shape)).reshape(grid)
        means = members @ flat / members.sum(axis=1, keepdims=True)
        steps = _NUDGE * means.std(axis=0) + 1e-12
        slopes = change(row + np.diag(steps).reshape(-1, *row.shape if row.size == len(steps) else (1, len(steps))))
        parts = (means - means.mean(axis=0)) * (slopes / steps)
        # A few tokens of the background are huge in every channel, and cancel out only in the whole sum.
        heat = (parts if are_tokens else np.maximum(parts, 0)).sum(axis=1)
        return (heat - heat.mean()).reshape(grid)

    def _support(self, rows: dict[str, np.ndarray], column: int, width: int) -> np.ndarray:
        count = max(map(len, rows.values()))
        feed = {name: np.broadcast_to(each, (count, *each.shape[1:])) for name, each in rows.items()}
        (found,) = self._head.run(None, {name: np.ascontiguousarray(each, np.float32) for name, each in feed.items()})
        if found.shape[1] < width:  # One sigmoid for two classes.
            return found[:, 0] * (2 * column - 1)
        return found[:, column] - (found.mean(axis=1) if self._link == "Softmax" else 0)

    def _one(self, x: np.ndarray, column: int) -> np.ndarray:
        values = dict(zip(self._names, self._body.run(self._names, {self._input: np.float32(x[None])}), strict=True))
        rows, width = {cut.row: values[cut.row] for cut in self._cuts}, values[self._names[0]].shape[1]
        usual, heat = self._support(rows, column, width), np.zeros(x.shape[:2], np.float32)

        def change(name: str, variants: np.ndarray) -> np.ndarray:
            return self._support(rows | {name: variants}, column, width) - usual

        for cut in self._read:
            cells = self._by_cell(cut, values[cut.places][0], values[cut.row][0], functools.partial(change, cut.row))
            heat += _spread(len(cells), len(heat)) @ cells @ _spread(cells.shape[1], heat.shape[1]).T
        return np.maximum(heat, 0) / max(heat.max(), 1e-30)

    def __call__(self, x: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each picture, a map from 0 to 1 of what speaks for one column of the outputs."""
        try:
            with threadpool_limits(1):  # NumPy's idle threads would spin on the cores that the model needs.
                return np.stack([self._one(*each) for each in zip(x, columns.tolist(), strict=True)])
        except Exception as error:  # The places do not fit the row. ONNX Runtime's errors share no base class.
            raise ZooError(_UNSUITED) from error
