"""Runs a file beside the policy that it was made from.

The observations are made up, because the environment need not be where the export is made.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import REWARD, Arrays, EnvSpaces, Leaf
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.portable import narrowed
from keras_a3c.serving.files.formats import Runtime
from keras_a3c.serving.policy import GREEDY_NOISE

TOLERANCE = 1e-4
_BATCH_SIZES, _STEPS = (1, 5, 2), 100  # an episode for each row
_WIDEST = 64  # of a deviation that is guessed from bounds, which are often far too wide
_TIES = 0.01  # the share of whole-numbered actions that rounding may tip the other way

Typical = dict[str, tuple[np.ndarray, np.ndarray]]  # a mean and a deviation, by observation
DrawInputs = Callable[[int, np.random.Generator], Arrays]


def disagreement(file: Runtime, step: Any, draw_inputs: DrawInputs) -> str | None:
    """Says how `file` differs from a `step_function`, if it does."""
    steps = list(_side_by_side(file, step, draw_inputs))
    for name in steps[0][0]:
        expected, found = (np.concatenate([pair[side][name] for pair in steps]) for side in (0, 1))
        if (found.shape, found.dtype) != (expected.shape, narrowed(expected.dtype)):
            return f"{name} has the wrong shape or type"
        errors = np.abs(found.astype(np.float64) - expected)
        largest = np.abs(expected.astype(np.float64)).max(axis=0)
        if expected.dtype.kind != "f":
            # How far float32 may move a whole number is under 1 unless it is in the thousands.
            if (share := np.mean(errors > TOLERANCE * largest)) > _TIES:
                return f"{name} differs in {share:.0%} of cases"
            continue
        relative = max(TOLERANCE, float(np.finfo(expected.dtype).eps))
        if not np.all(errors <= relative * np.maximum(1, largest)):
            return f"{name} differs by up to {errors.max():.2g}"
    return None


def typical_observations(network: ActorCritic, preprocessor: Preprocessor) -> Typical:
    """Returns what the normalisers have seen, of the observations that reach them unchanged."""
    typical: Typical = {}
    encoder = network.encoder
    seen = {name: (x.mean, np.sqrt(x.variance)) for name, x in encoder.statistics.items()}
    seen |= {name: scaler.centre_and_scale() for name, scaler in encoder.scalers.items()}
    for name, both in seen.items() if not preprocessor.reducer else ():
        sources = preprocessor.sources[name]
        edges = np.cumsum([leaf.size for leaf in sources])[:-1]
        means, deviations = (np.split(np.ravel(x), edges) for x in both)
        for leaf, mean, deviation in zip(sources, means, deviations, strict=True):
            typical[leaf.name] = (mean.reshape(leaf.shape), deviation.reshape(leaf.shape))
    return typical


def _side_by_side(
    file: Runtime, step: Any, draw_inputs: DrawInputs
) -> Iterator[tuple[Arrays, Arrays]]:
    """Both get the policy's own state, so that rounding does not add up over an episode."""
    random, specs = np.random.default_rng(0), step.input_signature[0]
    for size in _BATCH_SIZES:
        carried: Arrays = {}
        for index in range(_STEPS):
            inputs = draw_inputs(size, random) | carried
            if index % 2 == 0:
                inputs["noise"] = random.random(inputs["noise"].shape, np.float32)
            wide = {name: inputs[name].astype(x.dtype.as_numpy_dtype) for name, x in specs.items()}
            outputs = step(wide, inputs["state"], inputs["noise"])
            expected, found = {name: x.numpy() for name, x in outputs.items()}, file(inputs)
            found["state"] = found.pop("next_state")
            yield expected, found
            carried = {"state": expected["state"]}


def random_inputs(step: Any, env_spaces: EnvSpaces, typical: Typical, float64: bool) -> DrawInputs:
    """Returns a function that draws a batch of a file's inputs."""
    observation_specs, state_spec, noise_spec = step.input_signature
    leaves = [x for x in (*env_spaces.observations, REWARD) if x.name in observation_specs]
    dtypes = {leaf.name: leaf.dtype if float64 else narrowed(leaf.dtype) for leaf in leaves}

    def draw_inputs(size: int, random: np.random.Generator) -> Arrays:
        drawn = {leaf.name: _draw(leaf, size, typical, random) for leaf in leaves}
        drawn |= _masks(env_spaces, size, random)
        return {name: drawn[name].astype(dtype) for name, dtype in dtypes.items()} | {
            "state": np.zeros((size, state_spec.shape[1]), np.float32),
            "noise": np.full((size, noise_spec.shape[1]), GREEDY_NOISE, np.float32),
        }

    return draw_inputs


def _draw(leaf: Leaf, size: int, typical: Typical, random: np.random.Generator) -> np.ndarray:
    shape = (size, *leaf.shape)
    if not isinstance(leaf.space, spaces.Box):
        counts, start = leaf.choices()
        return np.reshape(start + random.integers(counts, size=(size, leaf.size)), shape)
    centre, radius = (x.reshape(leaf.shape) for x in leaf.centre_and_radius())
    mean, deviation = typical.get(leaf.name, (centre, np.minimum(radius / 2, _WIDEST)))
    values = mean + deviation * random.standard_normal(shape, np.float32)
    return np.asarray(np.clip(values, leaf.space.low, leaf.space.high))


def _masks(env_spaces: EnvSpaces, size: int, random: np.random.Generator) -> Arrays:
    """Each part of the action keeps at least one choice."""
    if not env_spaces.masks:
        return {}
    draws = [random.random((size, choices)) for choices in env_spaces.mask_parts()]
    allowed = np.hstack([x >= np.minimum(0.5, x.max(axis=1, keepdims=True)) for x in draws])
    parts = np.split(allowed, np.cumsum([leaf.size for leaf in env_spaces.masks])[:-1], axis=1)
    return {leaf.name: part for leaf, part in zip(env_spaces.masks, parts, strict=True)}
