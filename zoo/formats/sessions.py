"""ONNX Runtime sessions."""

from pathlib import Path
from typing import Any

from zoo._utils.machine import cores
from zoo.errors import ZooError


def _has_outside_data(message: Any) -> bool:
    """Whether any tensor, at any depth of a protocol buffer, says that its values are in another file."""
    if message.DESCRIPTOR.name == "TensorProto":
        return bool(message.external_data) or message.data_location == message.EXTERNAL
    inner = (value for field, value in message.ListFields() if field.message_type)
    return any(
        _has_outside_data(each) for value in inner for each in ([value] if hasattr(value, "ListFields") else value)
    )


def _refuse_outside_data(model: bytes) -> None:
    if b"location" in model:  # The key that names such a file. Without it, there is no need to load onnx.
        import onnx
        from google.protobuf.message import DecodeError

        try:
            parsed = onnx.load_from_string(model)
        except DecodeError:
            raise ZooError("the ONNX model is damaged.") from None
        if _has_outside_data(parsed):
            raise ZooError("the ONNX model keeps tensors in other files, which the zoo does not read.")


def _session(source: bytes | str, threads: int | None, optimize: bool, save_to: Path | None = None) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For a program that imported it before the zoo.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or cores()
    # Spinning threads would take the cores from image decoding, and from the user's own work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if save_to:
        options.optimized_model_filepath = str(save_to)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ZooError(f"the ONNX model cannot be run, or is damaged: {str(error)[:200]}") from None


def open_session(model: bytes, threads: int | None = None, *, optimize: bool = True) -> Any:
    """A stranger's model is safe to open: it cannot name other files to read."""
    _refuse_outside_data(model)
    return _session(model, threads, optimize)


def write_tuned(model: Path, path: Path) -> None:
    """One of the zoo's own files as ONNX Runtime arranges it for this processor, with its weights beside it."""
    _session(str(model), None, optimize=True, save_to=path)


def open_tuned(path: Path) -> Any:
    """It opens five times as fast, since its weights are mapped and not read."""
    return _session(str(path), None, optimize=False)
