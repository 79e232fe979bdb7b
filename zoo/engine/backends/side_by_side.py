"""Running a traced loop whose shards each have a core to themselves.

A small convolution gains little from a second thread, since its data has to cross between the cores' caches. Whole
shards of a batch on one core each gain nearly all. The process's own thread settings belong to the user, so the loop
runs in a session that has its own, on copies of the variables.
"""

import threading
from typing import Any

import numpy as np

from zoo._utils.libraries import tf

_v1 = tf.compat.v1


class SideBySide:
    def __init__(self, traced: Any, sources: list[Any], state: list[Any], threads: int) -> None:
        """Each of `sources` is one that `traced` has captured: a place in `state`, or a constant."""
        self._places = [source for source in sources if isinstance(source, int)]
        constants = {index: source.numpy() for index, source in enumerate(sources) if not isinstance(source, int)}
        with tf.Graph().as_default() as graph:
            specs = tf.nest.flatten(traced.structured_input_signature)
            arguments = [_v1.placeholder(spec.dtype, spec.shape) for spec in specs]
            before = [_v1.placeholder(state[place].dtype, state[place].shape) for place in self._places]
            copies = [tf.raw_ops.VarHandleOp(dtype=v.dtype, shape=v.shape, shared_name=v.op.name) for v in before]
            handles = dict(zip(self._places, copies, strict=True))
            captured = [
                tf.constant(constants[n]) if n in constants else handles[each] for n, each in enumerate(sources)
            ]
            pairs = list(zip(copies, before, strict=True))
            with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=copy, value=v) for copy, v in pairs]):
                results = traced._call_flat(arguments, captured)
            with tf.control_dependencies([tf.group(results[0].op)]):
                after = [tf.raw_ops.ReadVariableOp(resource=copy, dtype=v.dtype) for copy, v in pairs]
        self._in_use = threading.Lock()  # Alike models in several threads share the copies.
        config = _v1.ConfigProto(
            intra_op_parallelism_threads=1, inter_op_parallelism_threads=threads, use_per_session_threads=True
        )
        self._run = _v1.Session(graph=graph, config=config).make_callable([results, after], [*arguments, *before])

    def __call__(self, arguments: list[Any], state: list[Any]) -> list[np.ndarray]:
        variables = [state[place].value for place in self._places]
        # Unlike `numpy()`, a view does not copy the data set on each call.
        views = [np.asarray(memoryview(each)) if tf.is_tensor(each) else each for each in arguments]
        with self._in_use:
            results, after = self._run(*views, *(variable.numpy() for variable in variables))
        for variable, value in zip(variables, after, strict=True):
            variable.assign(value)
        return results
