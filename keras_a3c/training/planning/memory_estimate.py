"""Estimates the memory that a run needs, and refuses a run that cannot fit.

The estimate is low on purpose. It leaves out the environments' own memory, convolutions and the
user's own torso, and counts the core as two dense layers.
"""

import itertools
import math
import sys

from gymnasium import spaces

from keras_a3c.algorithms.interface import Workload
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.grids import planes_shape
from keras_a3c.errors import ConfigError
from keras_a3c.machine import available_memory
from keras_a3c.model.architecture import Architecture
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import TORSOS

# The private memory of one process. On Linux, workers are forked, and share most of their memory.
_PROCESS_BYTES = 60e6 if sys.platform == "linux" else 300e6
_FLOAT_BYTES = 4
_SCALAR_COLUMN_BYTES = 24  # the rewards, flags and values of one step


def check_memory(
    config: ResolvedConfig, kind: EnvKind, env_spaces: EnvSpaces, workload: Workload
) -> None:
    """Raises `ConfigError` if the run cannot fit, naming the flags behind its largest part."""
    inputs = sum(spaces.flatdim(leaf.space) for leaf in env_spaces.read_leaves if not leaf.is_image)
    pixels = sum(leaf.size for leaf in env_spaces.inputs if leaf.is_image)
    pixels += sum(math.prod(planes_shape(leaf)) for leaf in env_spaces.inputs if leaf.is_grid)
    outputs = sum(spaces.flatdim(leaf.space) for leaf in env_spaces.actions)
    core = [config.lstm_units] * 2 if config.lstm_units else []
    # The user's own torso has an unknown size, and gets a Discrete entry as a number, not one-hot.
    torso = [max(1, inputs * config.frame_stack), *config.hidden_units]
    widths = [*(torso if config.torso in TORSOS else [1]), *core, outputs]
    weights = sum(fan_in * fan_out for fan_in, fan_out in itertools.pairwise(widths))

    action_bytes = _FLOAT_BYTES * sum(leaf.size for leaf in env_spaces.actions)
    step_bytes = env_spaces.observation_bytes + action_bytes + _SCALAR_COLUMN_BYTES
    units = 4 * Architecture.of(config).row_units
    in_sets = sum((each.capacity or 0) * (each.row_size + units) for each in env_spaces.sets)
    activation_bytes = _FLOAT_BYTES * (pixels * config.frame_stack + 2 * sum(widths) + in_sets)
    processes = config.num_runners * (config.runtime == "local") + 1 + bool(config.eval_episodes)
    # A trajectory is in its runner, in the queue, and twice in the trainer.
    steps_in_flight = config.num_runners * kind.trajectory_steps(config) * (config.queue_length + 4)
    wide = f", and the action space's {outputs:,} outputs" if 2 * outputs > sum(widths) else ""
    wide += ", --max_set_size" if env_spaces.sequences else ""
    parts = {
        "processes (--num_runners)": processes * _PROCESS_BYTES,
        f"the batch (--num_runners, --envs_per_runner, --num_local_steps, --queue_length{wide})": (
            steps_in_flight * step_bytes + workload.steps_per_gradient * activation_bytes
        ),
        # Each process has two copies of the weights. Gradients and the optimizer add a dozen.
        f"weights (--lstm_units, --hidden_units, and the action space's {outputs:,} outputs)": (
            weights * _FLOAT_BYTES * (2 * processes + 12)
        ),
    } | {purpose: steps * step_bytes for purpose, steps in workload.steps_kept.items()}
    if (total := sum(parts.values())) > (available := available_memory()):
        raise ConfigError(
            f"These settings need about {total / 1e9:,.1f} GB of memory, and there is "
            f"{available / 1e9:,.1f} GB. Most is for {max(parts, key=parts.__getitem__)}."
        )
