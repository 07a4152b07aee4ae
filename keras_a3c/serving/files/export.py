"""Writes a policy as one file, once that file has been seen to agree with it."""

import contextlib
import importlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.errors import ConfigError, ExportError
from keras_a3c.model import portable
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import standard_error_hidden
from keras_a3c.model.network import ActorCritic
from keras_a3c.serving.description import describe_call, describe_policy
from keras_a3c.serving.files.agreement import disagreement, random_inputs, typical_observations
from keras_a3c.serving.files.formats import UnsupportedOps, format_of
from keras_a3c.serving.files.precision import needs_float64
from keras_a3c.serving.graph import raw_step_function
from keras_a3c.storage import atomic
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.exports import strict_json
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.user_code import one_line

_WIDELY_SUPPORTED = (tf.uint8, tf.int32, tf.int64)  # the network reads any other as a float anyway
_WIDE = (tf.float64, tf.uint32, tf.uint64)


def export_file(
    network: ActorCritic,
    info: PolicyInfo,
    output: Path,
    score: Score | None = None,
    original: Any = None,
) -> None:
    """Writes `output` and `output.json`, or nothing.

    Args:
        original: the `step_function` to agree with. By default the network's.
    """
    with (
        atomic.output_file("output", output) as file,
        atomic.output_file("output", output.with_name(f"{output.name}.json")) as beside,
    ):
        content, call = _converted(network, info, output, original)
        file.write_bytes(content)
        beside.write_bytes(strict_json(describe_policy(network, info, score) | call))


def _converted(
    network: ActorCritic, info: PolicyInfo, output: Path, original: Any
) -> tuple[bytes, dict[str, Any]]:
    """Returns the file's content, and the description of a call of it."""
    entry, architecture = format_of(output), Architecture.of(info.config)
    step, what = raw_step_function(network, info), architecture.user_code() or "The policy"
    typical = typical_observations(network, architecture.preprocessor(info.spaces))
    float64 = bool(network.encoder.scalers) and needs_float64(info.spaces, typical, entry)
    draw_inputs = random_inputs(step, info.spaces, typical, float64)
    try:
        # The converters print their progress, and whole graphs when they fail.
        with standard_error_hidden(), contextlib.redirect_stdout(io.StringIO()):
            file_format = importlib.import_module(entry.module)
            content = file_format.convert(_portable_function(step, float64))
            file = file_format.load(content)
            fault = disagreement(file, original or step, draw_inputs)
    except UnsupportedOps as error:
        raise ConfigError(
            f"{what} uses {error}, which {entry.name} lacks. Replace that, or serve the SavedModel."
        ) from error
    except Exception as error:  # a converter or a runtime has many ways to refuse a graph
        cause = one_line(error)[:500]
        raise ExportError(f"{what} cannot be converted to {entry.name}: {cause}") from error
    if fault:
        raise ExportError(f"Nothing was written, because in {entry.name} the policy's {fault}.")
    example = draw_inputs(1, np.random.default_rng(0))
    return content, describe_call(info.spaces, example, file(example))


def _portable_function(step: Any, float64: bool) -> Any:
    """Returns a `step_function` traced anew, with flat inputs and no name used twice."""
    observations, state, noise = step.input_signature
    widest = tf.float64 if float64 else tf.float32
    specs = [
        tf.TensorSpec(spec.shape, widest if spec.dtype == tf.float64 else spec.dtype, spec.name)
        for spec in (*observations.values(), state, noise)
    ]

    def policy(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        plain = [
            x
            if x.dtype in _WIDELY_SUPPORTED
            else tf.cast(x, widest if x.dtype in _WIDE else tf.float32)
            for x in tensors[:-2]
        ]
        named = dict(zip(observations, plain, strict=True))
        with portable.tracing(float64=float64):
            outputs = step.python_function(named, *tensors[-2:])
        return {"next_state" if name == "state" else name: x for name, x in outputs.items()}

    return tf.function(policy, input_signature=specs, autograph=False)
