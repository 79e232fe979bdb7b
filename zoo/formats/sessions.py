"""ONNX Runtime sessions."""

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

        if _has_outside_data(onnx.load_from_string(model)):
            raise ZooError("it keeps tensors in other files, which the zoo does not read")


def open_session(model: bytes, threads: int | None = None) -> Any:
    """A stranger's model is safe to open: it cannot name other files to read."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For a program that imported it before the zoo.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or cores()
    # Spinning threads would take the cores from image decoding, and from the user's own work.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        _refuse_outside_data(model)
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ZooError(f"the ONNX model cannot be run, or is damaged: {str(error)[:200]}") from None
