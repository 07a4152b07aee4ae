"""One version of an export, loaded as TensorFlow Serving loads it."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from gymnasium.spaces import flatdim

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.serving.inputs import InputChecker
from keras_a3c.serving.operations import check_operations
from keras_a3c.serving.rest.bodies import InputSpec, RequestError
from keras_a3c.serving.sets import size_fault
from keras_a3c.storage.containment import check_contained
from keras_a3c.storage.exports import loadable_path, read_policy_info
from keras_a3c.storage.reading import reading

# These limit the work of one request: its rows, the numbers that the model reads (a discrete value
# counts as its one-hot vector), and the numbers in the response.
MAX_ROWS, MAX_INPUT_NUMBERS, MAX_OUTPUT_NUMBERS = 10_000, 8_000_000, 500_000


class Servable:
    """One loaded version of a model.

    Its session is never closed explicitly. It is garbage-collected, so requests in flight can
    finish after the version has been unloaded.

    Attributes:
        signature_defs: the signatures, in the form that `/metadata` returns.
        max_rows: the most rows that one request may have.
        max_numbers: how many input numbers a request with `max_rows` rows has.
    """

    def __init__(self, export: Path, role: str | None = None, *, trust: bool = False) -> None:
        """Loads `export` and runs each signature once. Raises `ConfigError` if either fails."""
        if not trust:
            check_contained(export, export)
            check_operations(export)
        with reading(export):
            whole, _ = read_policy_info(export)
        info = whole.for_role(role)
        prefix = "" if info.role == whole.role else f"{info.role}/"
        with reading(export), loadable_path(export) as path:
            session = tf.compat.v1.Session(graph=tf.Graph())
            meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
            own = {k: x for k, x in meta_graph.signature_def.items() if k.startswith(prefix)}
            own = {name.removeprefix(prefix): signature for name, signature in own.items()}
            self.signature_defs = {
                name: MessageToDict(
                    signature,
                    always_print_fields_with_no_presence=True,
                    preserving_proto_field_name=True,
                )
                for name, signature in own.items()
            }
            self._signatures = {
                name: _Signature(session, signature)
                for name, signature in own.items()
                if signature.inputs
            }
            for signature in self._signatures.values():
                specs = signature.specs.items()
                row = {k: np.zeros((1, *map(abs, s.shape)), s.dtype) for k, s in specs}
                outputs = signature(row)
        self._spaces = info.served_spaces
        self._checker = InputChecker(self._spaces)
        observation_size = sum(flatdim(leaf.space) for leaf in self._spaces.observations)
        max_input_rows = MAX_INPUT_NUMBERS // (observation_size + row["state"].size)
        max_output_rows = MAX_OUTPUT_NUMBERS // sum(array.size for array in outputs.values())
        self.max_rows = max(1, min(MAX_ROWS, max_input_rows, max_output_rows))
        self.max_numbers = self.max_rows * sum(array.size for array in row.values())
        self.max_numbers += MAX_INPUT_NUMBERS if self._spaces.sequences else 0

    def too_many_rows(self) -> RequestError:
        return RequestError(
            f"A request to this model may have at most {self.max_rows:,} rows.", 413
        )

    def checked(self, inputs: Arrays) -> Arrays:
        """Returns `inputs`, or raises `RequestError` for too many rows or an invalid value."""
        if len(inputs["state"]) > self.max_rows:
            raise self.too_many_rows()
        if fault := size_fault(self._spaces, inputs, MAX_INPUT_NUMBERS):
            raise RequestError(fault, 413)
        try:
            return self._checker.checked(inputs)
        except InvalidValueError as error:
            raise RequestError(f"{error}.") from None

    def signature(self, name: str) -> "_Signature":
        if name not in self._signatures:
            raise RequestError(
                f'Serving signature name: "{name[:100]}" not found in signature def. It has '
                f"{', '.join(sorted(self._signatures))}."
            )
        return self._signatures[name]


class _Signature:
    """One signature of a loaded SavedModel, as a function of named arrays."""

    def __init__(self, session: tf.compat.v1.Session, signature_def: Any) -> None:
        self._session = session
        self._feeds = {name: tensor.name for name, tensor in signature_def.inputs.items()}
        self._fetches = {name: tensor.name for name, tensor in signature_def.outputs.items()}
        self.specs = {
            name: InputSpec(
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
