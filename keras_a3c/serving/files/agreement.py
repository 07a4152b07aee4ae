"""Runs a file beside the policy that it was made from.

The observations are made up, because the environment need not be where the export is made.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import REWARD, Arrays, EnvSpaces, Leaf
from keras_a3c.model.network import ActorCritic
from keras_a3c.model.portable import narrowed
from keras_a3c.serving.files.interface import Runtime
from keras_a3c.serving.policy import GREEDY_NOISE

TOLERANCE = 1e-4
_BATCH_SIZES, _STEPS = (1, 5, 2), 100  # an episode for each row
_WIDEST = 64  # of a deviation that is guessed from bounds, which are often far too wide
_TIES = 0.01  # the share of whole-numbered actions that rounding may tip the other way

Typical = dict[str, tuple[np.ndarray, np.ndarray]]  # a mean and a deviation, by observation


def disagreement(
    file: Runtime, step: Any, env_spaces: EnvSpaces, typical: Typical, *, float64: bool
) -> str | None:
    """Says how `file` differs from a `step_function`, if it does.

    Args:
        float64: the file takes float64 observations as they are.
    """
    steps = list(_side_by_side(file, step, env_spaces, typical, float64))
    for name in steps[0][0]:
        expected, found = (np.concatenate([pair[side][name] for pair in steps]) for side in (0, 1))
        if (found.shape, found.dtype) != (expected.shape, narrowed(expected.dtype)):
            return f"{name} has the wrong shape or type"
        errors = np.abs(found.astype(np.float64) - expected)
        if expected.dtype.kind != "f":
            if (share := np.mean(errors > _rounding(expected))) > _TIES:
                return f"{name} differs in {share:.0%} of cases"
        elif not np.all(errors <= _tolerance(expected)):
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


def _rounding(expected: np.ndarray) -> np.ndarray:
    """How far float32 may move a whole number, which is under 1 unless it is in the thousands."""
    return np.asarray(TOLERANCE * np.abs(expected.astype(np.float64)).max(axis=0))


def _tolerance(expected: np.ndarray) -> np.ndarray:
    """Relative, for an output whose values go above 1."""
    relative = max(TOLERANCE, float(np.finfo(expected.dtype).eps))
    return np.asarray(relative * np.maximum(1, np.abs(expected).max(axis=0), dtype=np.float64))


def _side_by_side(
    file: Runtime, step: Any, env_spaces: EnvSpaces, typical: Typical, float64: bool
) -> Iterator[tuple[Arrays, Arrays]]:
    """Both get the policy's own state, so that rounding does not add up over an episode."""
    random = np.random.default_rng(0)
    observed, state_spec, noise_spec = step.input_signature
    for size in _BATCH_SIZES:
        state = np.zeros((size, state_spec.shape[1]), np.float32)
        for index in range(_STEPS):
            drawn = made_up_observations(step, env_spaces, typical, size, random, float64=float64)
            noise = random.random((size, noise_spec.shape[1]), np.float32)
            if index % 2:
                noise[:] = GREEDY_NOISE
            wide = {
                name: x.astype(observed[name].dtype.as_numpy_dtype) for name, x in drawn.items()
            }
            expected = {name: x.numpy() for name, x in step(wide, state, noise).items()}
            found = file(drawn | {"state": state, "noise": noise})
            found["state"] = found.pop("next_state")
            yield expected, found
            state = expected["state"]


def made_up_observations(
    step: Any,
    env_spaces: EnvSpaces,
    typical: Typical,
    size: int,
    random: np.random.Generator,
    *,
    float64: bool,
) -> Arrays:
    """Returns `size` rows for each of a file's inputs but the state and the noise."""
    leaves = [x for x in (*env_spaces.observations, REWARD) if x.name in step.input_signature[0]]
    drawn = {leaf.name: _draw(leaf, size, typical, random) for leaf in leaves}
    drawn |= _masks(env_spaces, size, random)
    return {x.name: drawn[x.name].astype(x.dtype if float64 else narrowed(x.dtype)) for x in leaves}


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
