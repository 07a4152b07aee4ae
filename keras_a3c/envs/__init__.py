"""Makes, checks and steps environments. This package is private, and imports no TensorFlow."""
