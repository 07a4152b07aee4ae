"""Environments and their spaces, without TensorFlow. Private."""
