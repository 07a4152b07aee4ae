import tensorflow as tf


class Served:
    """An export in the session loader, which is how TensorFlow Serving loads it."""

    def __init__(self, path):
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            self.signatures = tf.compat.v1.saved_model.load(
                self._session, ["serve"], str(path)
            ).signature_def

    def __call__(self, name, **inputs):
        signature = self.signatures[name]
        assert set(inputs) == set(signature.inputs)
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return self._session.run(
            {key: tensor.name for key, tensor in signature.outputs.items()}, feeds
        )
