"""What tells how far an answer can be trusted, and why it was given. It needs NumPy and ONNX Runtime alone."""
