"""A policy as one file that needs no TensorFlow: ONNX or LiteRT. Private."""
