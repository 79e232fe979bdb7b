"""Prediction and evaluation on ONNX Runtime: the only code that predicts. It never imports TensorFlow."""
