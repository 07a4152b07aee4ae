"""TensorFlow Serving's REST API, for our exports. Private."""
