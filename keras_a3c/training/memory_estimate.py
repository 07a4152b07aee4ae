"""Estimates a run's memory, to refuse one that could only end in the kernel killing it."""

import math
import sys

from gymnasium import spaces

from keras_a3c.algorithms.interface import Algorithm
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.errors import ConfigError
from keras_a3c.machine import available_memory
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.variants import TORSOS

_PROCESS = 60e6 if sys.platform == "linux" else 300e6  # beside what they share; forks share more
_FLOAT = 4


def check_memory(
    config: Config, kind: EnvKind, env_spaces: EnvSpaces, algorithm: type[Algorithm]
) -> None:
    parts = estimate(config, kind, env_spaces, algorithm.share_in_one_gradient(config))
    parts |= algorithm.memory_needed(config, kind, env_spaces)
    if (total := sum(parts.values())) > (available := available_memory()):
        raise ConfigError(
            f"These settings need about {total / 1e9:,.1f} GB of memory, and there is "
            f"{available / 1e9:,.1f} GB. Most is for {max(parts, key=parts.__getitem__)}."
        )


def estimate(
    config: Config, kind: EnvKind, env_spaces: EnvSpaces, at_once: float
) -> dict[str, float]:
    """Returns bytes by purpose. It errs low, and leaves out the environments' own memory.

    `at_once` is the share of a batch that is differentiated at once.
    """
    weights, activations = _network_size(Architecture.of(config), env_spaces)
    processes = config.num_runners * (config.runtime == "local") + 1 + bool(config.eval_episodes)
    steps = config.num_runners * config.envs_per_runner * kind.agents * config.num_local_steps
    inputs = sum(spaces.flatdim(leaf.space) for leaf in env_spaces.inputs) * config.frame_stack
    step = (env_spaces.observation_bytes + 32) * (config.queue_length + 3) + (
        inputs + 2 * activations * at_once
    ) * _FLOAT
    outputs = f"the action space's {_head_size(env_spaces):,} outputs"
    return {
        "processes (--num_runners)": processes * _PROCESS,
        "the batch (--num_runners, --envs_per_runner, --num_local_steps, --queue_length)": steps
        * step,
        f"weights (--lstm_units, --hidden_units, --conv_filters, and {outputs})": weights
        * _FLOAT
        * (2 * processes + 12),
    }


def _network_size(architecture: Architecture, env_spaces: EnvSpaces) -> tuple[int, int]:
    """Returns the number of weights, and of activations in one step."""
    weights = activations = features = 0
    for leaf in env_spaces.inputs if architecture.built_in_torso else ():
        size = spaces.flatdim(leaf.space) * architecture.frame_stack
        if leaf.is_image:
            channels = leaf.image_shape[2] * architecture.frame_stack
            for layer, shape in enumerate(architecture.feature_maps(leaf.image_shape)):
                weights += TORSOS[architecture.torso].window(layer)[0] ** 2 * channels * shape[2]
                channels, size = shape[2], math.prod(shape)
                activations += size
        features += size
    for units in architecture.hidden_units:
        weights, activations, features = weights + features * units, activations + units, units
    units = architecture.lstm_units  # any core is taken to be about as large as an LSTM
    if units:
        weights, activations = weights + 4 * units * (features + units), activations + 8 * units
    outputs = _head_size(env_spaces)
    return weights + (max(1, units or features) + 1) * outputs, activations + 2 * outputs


def _head_size(env_spaces: EnvSpaces) -> int:
    return sum(
        leaf.size * (1 if isinstance(leaf.space, spaces.Box) else int(leaf.choices()[0].max()))
        for leaf in env_spaces.actions
    )
