"""Exports a policy as one ONNX or LiteRT file, which runs without TensorFlow."""
