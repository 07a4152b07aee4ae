"""An HTTP server for exports, which implements TensorFlow Serving's REST API."""
