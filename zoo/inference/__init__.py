"""Using a finished run: prediction and evaluation, which never import TensorFlow, and export."""
