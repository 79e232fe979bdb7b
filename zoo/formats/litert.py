"""LiteRT files, in float32 or int8. Both take and return float32."""

import json
import warnings
from pathlib import Path

import numpy as np

from zoo._utils.libraries import keras, tf
from zoo.errors import ZooError, import_extra
from zoo.formats.master import Inputs, Master, frozen
from zoo.formats.opening import DESCRIPTION
from zoo.formats.writers import Format, attach


def litert_format(int8: bool = False, calibration: Inputs | None = None) -> Format:
    """Of `int8` weights. With `calibration` all values are int8, in the ranges that those inputs give."""
    if keras.backend.backend() != "tensorflow":
        raise ZooError("LiteRT files are made by TensorFlow. Export with KERAS_BACKEND=tensorflow.")
    interpreters = import_extra("ai_edge_litert.interpreter", "litert")

    def write(master: Master, path: Path) -> None:
        converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen(master.function)])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] * int8
        if calibration:
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.representative_dataset = lambda: (
                [x[None] for x in row] for row in zip(*calibration, strict=True)
            )
        with warnings.catch_warnings(action="ignore"):
            path.write_bytes(converter.convert())
        # LiteRT's own convention for files that go with a model is a zip archive at its end.
        attach(
            path, {"labels.txt": "\n".join(master.description["classes"]), DESCRIPTION: json.dumps(master.description)}
        )

    def run(path: Path, inputs: Inputs) -> np.ndarray:
        interpreter = interpreters.Interpreter(model_content=path.read_bytes())
        interpreter.allocate_tensors()
        results = []
        for row in zip(*inputs, strict=True):
            for details, x in zip(interpreter.get_input_details(), row, strict=True):
                interpreter.set_tensor(details["index"], x[None])
            interpreter.invoke()
            results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        return np.concatenate(results)

    return Format("model.tflite", write, run)
