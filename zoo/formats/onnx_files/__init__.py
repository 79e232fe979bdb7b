"""ONNX files: written layer by layer or by tracing, and their int8 and raw forms."""
