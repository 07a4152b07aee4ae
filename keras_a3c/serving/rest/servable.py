"""One version of an export, loaded as TensorFlow Serving loads it."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict

from keras_a3c.envs.spaces import Arrays
from keras_a3c.serving.rest.bodies import RequestError, Spec
from keras_a3c.storage.exports import loadable_path
from keras_a3c.storage.reading import reading


class Servable:
    """It is never closed: the last request that holds it frees it.

    Attributes:
        signature_defs: as the metadata shows them.
    """

    def __init__(self, export: Path) -> None:
        """Also runs each signature once. Raises `DamagedError`."""
        with reading(export), loadable_path(export) as path:
            self._session = tf.compat.v1.Session(graph=tf.Graph())
            stored = tf.compat.v1.saved_model.load(self._session, ["serve"], str(path))
            self.signature_defs = {
                name: MessageToDict(
                    signature,
                    always_print_fields_with_no_presence=True,
                    preserving_proto_field_name=True,
                )
                for name, signature in stored.signature_def.items()
            }
            self._signatures = {
                name: _Signature(self._session, signature)
                for name, signature in stored.signature_def.items()
                if signature.inputs
            }
            for signature in self._signatures.values():
                signature({k: np.zeros((1, *s.shape), s.dtype) for k, s in signature.specs.items()})

    def signature(self, name: str) -> "_Signature":
        if name not in self._signatures:
            raise RequestError(
                f'Serving signature name: "{name[:100]}" not found in signature def. It has '
                f"{', '.join(sorted(self._signatures))}."
            )
        return self._signatures[name]


class _Signature:
    def __init__(self, session: tf.compat.v1.Session, signature_def: Any) -> None:
        self._session = session
        self._feeds = {name: tensor.name for name, tensor in signature_def.inputs.items()}
        self._fetches = {name: tensor.name for name, tensor in signature_def.outputs.items()}
        self.specs = {
            name: Spec(
                np.dtype(tf.as_dtype(tensor.dtype).as_numpy_dtype),
                tuple(axis.size for axis in tensor.tensor_shape.dim[1:]),
            )
            for name, tensor in sorted(signature_def.inputs.items())
        }

    def __call__(self, inputs: Arrays) -> Arrays:
        feeds = {tensor: inputs[name] for name, tensor in self._feeds.items()}
        try:
            return dict(self._session.run(self._fetches, feeds))
        except tf.errors.InvalidArgumentError as error:  # such as an index outside an embedding
            raise RequestError(" ".join(error.message.split())[:500]) from None
