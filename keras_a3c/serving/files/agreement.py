"""Checks that an ONNX or LiteRT file gives the same outputs as the policy it was converted from.

The check uses random observations, because the environment may not be installed on the machine that
exports.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import REWARD, Arrays, Leaf
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.model.architecture import GREEDY_NOISE
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.portable import without_float64
from keras_a3c.serving.files.formats import Runtime
from keras_a3c.serving.sets import random_sets

TOLERANCE = 1e-4
_BATCH_SIZES, _STEPS = (1, 5, 2), 100  # each row of a batch plays one episode of this many steps
# This caps a standard deviation that is guessed from a Box's bounds, which are often far too wide.
_MAX_GUESSED_STD = 64
# This share of integer actions may differ, because rounding can break a near tie the other way.
_MAX_MISMATCH_RATE = 0.01

# The mean and the standard deviation of each entry of the observation, by name.
ObservationStats = dict[str, tuple[np.ndarray, np.ndarray]]
DrawInputs = Callable[[int, np.random.Generator], Arrays]


def disagreement(run_file: Runtime, step: Any, draw_inputs: DrawInputs) -> str | None:
    """Returns how a file's outputs differ from a `step_function`'s, or None if they agree."""
    steps = list(_run_both(run_file, step, draw_inputs))
    for name in steps[0][0]:
        expected, found = (np.concatenate([pair[side][name] for pair in steps]) for side in (0, 1))
        if (found.shape, found.dtype) != (expected.shape, without_float64(expected.dtype)):
            return f"{name} has the wrong shape or type"
        errors = np.abs(found.astype(np.float64) - expected)
        largest = np.abs(expected.astype(np.float64)).max(axis=0)
        if expected.dtype.kind != "f":
            # Integers have to be equal, unless they reach 10,000. For such large ones the tolerance
            # reaches 1, which allows for float32's rounding.
            if (share := np.mean(errors > TOLERANCE * largest)) > _MAX_MISMATCH_RATE:
                return f"{name} differs in {share:.0%} of cases"
            continue
        # The tolerance is absolute for outputs within [-1, 1], and relative for larger ones.
        tolerance = max(TOLERANCE, float(np.finfo(expected.dtype).eps))
        if not np.all(errors <= tolerance * np.maximum(1, largest)):
            return f"{name} differs by up to {errors.max():.2g}"
    return None


def observation_stats(network: ActorCritic, preprocessor: Preprocessor) -> ObservationStats:
    """Returns the statistics that the network's normalisers collected during training.

    The result is empty if frames are resized, because the statistics then do not describe the raw
    observation.
    """
    stats: ObservationStats = {}
    encoder = network.encoder
    own = {leaf.name: [leaf] for leaf in network.spaces.read_leaves}
    by_model_input = {name: (x.mean, np.sqrt(x.variance)) for name, x in encoder.statistics.items()}
    by_model_input |= {name: scaler.centre_and_scale() for name, scaler in encoder.scalers.items()}
    for name, mean_and_std in by_model_input.items() if not preprocessor.reducer else ():
        sources = joined if len(joined := preprocessor.sources.get(name, [])) > 1 else own[name]
        edges = np.cumsum([leaf.size for leaf in sources])[:-1]
        means, stds = (np.split(np.ravel(x), edges) for x in mean_and_std)
        for leaf, mean, std in zip(sources, means, stds, strict=True):
            stats[leaf.name] = (mean.reshape(leaf.shape), std.reshape(leaf.shape))
    return stats


def _run_both(
    run_file: Runtime, step: Any, draw_inputs: DrawInputs
) -> Iterator[tuple[Arrays, Arrays]]:
    """Yields the policy's outputs and the file's at each step, sampled and greedy in turn.

    Both are given the policy's state, so that rounding errors do not accumulate over an episode.
    """
    random, specs = np.random.default_rng(0), step.input_signature[0]
    for size in _BATCH_SIZES:
        carried_state: Arrays = {}
        for index in range(_STEPS):
            inputs = draw_inputs(size, random) | carried_state
            if index % 2 == 0:
                inputs["noise"] = random.random(inputs["noise"].shape, np.float32)
            wide = {name: inputs[name].astype(x.dtype.as_numpy_dtype) for name, x in specs.items()}
            outputs = step(wide, inputs["state"], inputs["noise"])
            expected, found = {name: x.numpy() for name, x in outputs.items()}, run_file(inputs)
            found["state"] = found.pop("next_state")
            yield expected, found
            carried_state = {"state": expected["state"]}


def random_inputs(
    step: Any, env_spaces: EnvSpaces, stats: ObservationStats, float64: bool
) -> DrawInputs:
    """Returns a function that draws random observations, with a zero state and greedy noise.

    Args:
        float64: whether the file takes float64 observations as they are, not as float32.
    """
    observation_specs, state_spec, noise_spec = step.input_signature
    leaves = [x for x in (*env_spaces.observations, REWARD) if x.name in observation_specs]
    dtypes = {name: np.dtype(x.dtype.as_numpy_dtype) for name, x in observation_specs.items()}
    dtypes = {name: x if float64 else without_float64(x) for name, x in dtypes.items()}

    def draw_inputs(size: int, random: np.random.Generator) -> Arrays:
        drawn = {leaf.name: _random_values(leaf, size, stats, random) for leaf in leaves}
        drawn |= _random_masks(env_spaces, size, random)
        drawn |= random_sets(
            env_spaces, size, lambda leaf, count: _random_values(leaf, count, stats, random), random
        )
        return {name: drawn[name].astype(dtype) for name, dtype in dtypes.items()} | {
            "state": np.zeros((size, state_spec.shape[1]), np.float32),
            "noise": np.full((size, noise_spec.shape[1]), GREEDY_NOISE, np.float32),
        }

    return draw_inputs


def _random_values(
    leaf: Leaf, size: int, stats: ObservationStats, random: np.random.Generator
) -> np.ndarray:
    """Draws a batch of one entry of the observation, distributed roughly as in training."""
    shape = (size, *leaf.shape)
    if not isinstance(leaf.space, spaces.Box):
        counts, start = leaf.choices()
        return np.reshape(start + random.integers(counts, size=(size, leaf.size)), shape)
    centre, radius = (x.reshape(leaf.shape) for x in leaf.centre_and_radius())
    mean, std = stats.get(leaf.name, (centre, np.minimum(radius / 2, _MAX_GUESSED_STD)))
    values = mean + std * random.standard_normal(shape, np.float32)
    return np.asarray(np.clip(values, leaf.space.low, leaf.space.high))


def _random_masks(env_spaces: EnvSpaces, size: int, random: np.random.Generator) -> Arrays:
    """Draws action masks that allow at least one choice in each part of the action."""
    if not env_spaces.masks:
        return {}
    draws = [random.random((size, choices)) for choices in env_spaces.mask_parts()]
    allowed = np.hstack([x >= np.minimum(0.5, x.max(axis=1, keepdims=True)) for x in draws])
    # A set that is picked from may have only its first row. With no such set, this matches nothing.
    allowed |= env_spaces.picking.rows_of_choices == 0
    parts = np.split(allowed, np.cumsum([leaf.size for leaf in env_spaces.masks])[:-1], axis=1)
    return {leaf.name: part for leaf, part in zip(env_spaces.masks, parts, strict=True)}
