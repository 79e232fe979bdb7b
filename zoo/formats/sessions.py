"""ONNX Runtime sessions."""

from typing import Any

from zoo._utils.machine import cores
from zoo.errors import ZooError


def open_session(model: bytes, threads: int | None = None) -> Any:
    """From bytes and not from a path, so that a stranger's model cannot name other files to read."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or cores()
    # Spinning threads would take the cores from image decoding, and from the user's own work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ZooError(f"the ONNX model is damaged or cannot be run: {str(error)[:200]}") from None
