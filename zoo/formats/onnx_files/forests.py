"""The layers that stand for boosted trees, as ONNX's own operator, which visits a few nodes a tree and not all."""

from typing import Any

import numpy as np
from onnx import helper

from zoo.formats.onnx_files.sketch import ML, Sketch
from zoo.surgery.graph import Graph, Step
from zoo.surgery.layer_names import TREES

_PARTS = ("nodes", "steep", "step", "rows", "leaves", "flatten", "values")


def forests(graph: Graph) -> list[list[Step]]:
    """The steps of each forest that is still as it was grown."""
    by_name, found = {step.layer.name: step for step in graph.steps}, []
    for name in (name for name in by_name if name.endswith(TREES + _PARTS[0])):
        steps = [step for part in _PARTS if (step := by_name.get(name.removesuffix(_PARTS[0]) + part))]
        kernels = [step.weights[0].numpy() for step in steps if step.weights][:2]
        if len(steps) == len(_PARTS) and all(np.array_equal(kernel, np.sign(kernel)) for kernel in kernels):
            found.append(steps)
    return found


def _nodes(tree: int, paths: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Each node's tree, its number and its two children's. A node is known by its leaves, and leaves come last."""
    count, bits = len(paths), 2 ** np.arange(paths.shape[1])
    sides = np.stack([(paths < 0) @ bits, (paths > 0) @ bits], axis=1)[paths.any(axis=1)].tolist()
    numbers = {left + right: node for node, (left, right) in enumerate(sides)}
    leaves = range(len(sides) + 1)
    numbers |= {2**leaf: count + leaf for leaf in leaves}
    splits = [(tree, node, numbers[left], numbers[right]) for node, (left, right) in enumerate(sides)]
    return splits + [(tree, count + leaf, 0, 0) for leaf in leaves]


def write_forest(sketch: Sketch, x: str, steps: list[Step]) -> str:
    (picking, thresholds), (paths, _), (values, bias) = (step.layer.get_weights() for step in steps if step.weights)
    count, rows = paths.shape[1], [row for tree, own in enumerate(paths) for row in _nodes(tree, own)]
    trees, nodes, left, right = np.array(rows).T
    is_leaf, places = nodes >= count, trees * count + np.minimum(nodes, count - 1)
    weights = values.reshape(*paths.shape[::2], -1)[trees[is_leaf], nodes[is_leaf] - count]
    leaves, targets = np.nonzero((weights != 0) | (weights.shape[1] == 1))
    # Nodes are numbered without gaps in each tree, as some runtimes expect.
    gap = count - np.bincount(trees[~is_leaf], minlength=len(paths))[trees]
    nodes, left, right = (np.where(each >= count, each - gap, each) for each in (nodes, left, right))
    arrays: dict[str, Any] = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_featureids": picking.argmax(axis=0)[places],
        "nodes_values": -thresholds[places],
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": left,
        "nodes_falsenodeids": right,
        "target_treeids": trees[is_leaf][leaves],
        "target_nodeids": nodes[is_leaf][leaves],
        "target_ids": targets,
        "target_weights": weights[leaves, targets],
        "base_values": bias,
    }
    name = sketch.op("TreeEnsembleRegressor", x, domain=ML, n_targets=len(bias))
    for key, array in arrays.items():
        # Filled directly, since the usual helper checks the type of every item.
        attribute = helper.make_attribute(key, array[:1].tolist())
        items = {"i": attribute.ints, "f": attribute.floats, "U": attribute.strings}[array.dtype.kind]
        items.extend((array.astype(bytes) if array.dtype.kind == "U" else array)[1:].tolist())
        sketch.graph.node[-1].attribute.append(attribute)
    return name
