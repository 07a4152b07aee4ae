"""Converts a policy to an ONNX or LiteRT file, checks the file's outputs, and writes it."""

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
from keras_a3c.serving.files.agreement import disagreement, observation_stats, random_inputs
from keras_a3c.serving.files.formats import UnsupportedOps, format_of
from keras_a3c.serving.files.precision import needs_float64
from keras_a3c.serving.graph import raw_step_function
from keras_a3c.storage import atomic
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.exports import strict_json
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.user_code import one_line

# Inputs of any other dtype are cast to floats at once, as the network would do later anyway.
_PORTABLE_INTEGER_DTYPES = (tf.uint8, tf.int32, tf.int64)
_HIGH_PRECISION_DTYPES = (tf.float64, tf.uint32, tf.uint64)


def export_file(
    network: ActorCritic,
    info: PolicyInfo,
    output: Path,
    score: Score | None = None,
    reference_step: Any = None,
) -> None:
    """Writes `output` and `output.json`. If the conversion or its check fails, it writes neither.

    Args:
        reference_step: the `step_function` that the file has to agree with. By default it is built
            from `network`.
    """
    with (
        atomic.output_file("output", output) as file,
        atomic.output_file("output", output.with_name(f"{output.name}.json")) as json_file,
    ):
        content, call_description = _convert_and_check(network, info, output, reference_step)
        file.write_bytes(content)
        json_file.write_bytes(strict_json(describe_policy(network, info, score) | call_description))


def _convert_and_check(
    network: ActorCritic, info: PolicyInfo, output: Path, reference_step: Any
) -> tuple[bytes, dict[str, Any]]:
    """Returns the file's bytes, and the result of `describe_call` for the file."""
    target, architecture = format_of(output), Architecture.of(info.config)
    step, subject = raw_step_function(network, info), architecture.user_code() or "The policy"
    stats = observation_stats(network, architecture.preprocessor(info.spaces))
    served = info.served_spaces
    if group := info.group:
        names = {leaf.name: group.joint_name(leaf.name) for leaf in served.read_leaves}
        stats = {own: stats[joint] for own, joint in names.items() if joint in stats}
    float64 = bool(network.encoder.scalers) and needs_float64(served, stats, target)
    draw_inputs = random_inputs(step, served, stats, float64)
    try:
        # The converters print their progress, and whole graphs when they fail.
        with standard_error_hidden(), contextlib.redirect_stdout(io.StringIO()):
            converter = importlib.import_module(target.module)
            content = converter.convert(_portable_function(step, float64))
            run_file = converter.load(content)
            mismatch = disagreement(run_file, reference_step or step, draw_inputs)
    except UnsupportedOps as error:
        raise ConfigError(
            f"{subject} uses {error}, which {target.name} lacks. "
            "Replace that operation, or serve the SavedModel."
        ) from error
    except Exception as error:  # converters and runtimes raise many different types
        cause = one_line(error)[:500]
        raise ExportError(f"{subject} cannot be converted to {target.name}: {cause}") from error
    if mismatch:
        raise ExportError(f"Nothing was written, because in {target.name} the policy's {mismatch}.")
    example = draw_inputs(1, np.random.default_rng(0))
    return content, describe_call(served, example, run_file(example))


def _portable_function(step: Any, float64: bool) -> Any:
    """Wraps a `step_function` for the converters, using only operations that they support.

    The inputs are a flat list. The output `state` is renamed to `next_state`, so that no input and
    output share a name.
    """
    observation_specs, state, noise = step.input_signature
    widest = tf.float64 if float64 else tf.float32
    specs = [
        tf.TensorSpec(spec.shape, widest if spec.dtype == tf.float64 else spec.dtype, spec.name)
        for spec in (*observation_specs.values(), state, noise)
    ]

    def policy(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        cast_inputs = [
            x
            if x.dtype in _PORTABLE_INTEGER_DTYPES
            else tf.cast(x, widest if x.dtype in _HIGH_PRECISION_DTYPES else tf.float32)
            for x in tensors[:-2]
        ]
        observations = dict(zip(observation_specs, cast_inputs, strict=True))
        with portable.tracing(float64=float64):
            outputs = step.python_function(observations, *tensors[-2:])
        return {"next_state" if name == "state" else name: x for name, x in outputs.items()}

    return tf.function(policy, input_signature=specs, autograph=False)
