"""Picks the `EnvBatch` subclass for what a factory returns. A new kind is a line in `_KINDS`."""

from collections.abc import Callable
from typing import Any

from keras_a3c.envs.batches.gymnasium_batch import GymnasiumBatch
from keras_a3c.envs.batches.interface import BatchSpec, EnvBatch
from keras_a3c.envs.batches.program_batch import ProgramBatch
from keras_a3c.envs.batches.team_batch import TeamBatch
from keras_a3c.envs.batches.turn_batch import TurnBatch
from keras_a3c.envs.batches.vector_batch import VectorBatch
from keras_a3c.envs.factory import OLD_GYM
from keras_a3c.errors import ConfigError, UserCodeError

# The keys are a base class's package and name, so that PettingZoo need not be installed.
_KINDS: dict[tuple[str, str], Callable[[BatchSpec, Any], EnvBatch]] = {
    ("keras_a3c", "Program"): ProgramBatch,
    ("gymnasium", "Env"): GymnasiumBatch,
    ("gymnasium", "VectorEnv"): VectorBatch,
    ("pettingzoo", "ParallelEnv"): TeamBatch,
    ("pettingzoo", "AECEnv"): TurnBatch,
}


def open_batch(spec: BatchSpec) -> EnvBatch:
    """Makes a batch of the kind that suits the factory's environment."""
    env = spec.create(0)
    bases = [(base.__module__.partition(".")[0], base.__name__) for base in type(env).__mro__]
    for base in bases:
        if base in _KINDS:
            return _KINDS[base](spec, env)
    is_old_gym = any(package == "gym" for package, _ in bases)
    raise ConfigError(
        f"{spec.factory.name} returned {type(env).__name__}, not a gymnasium.Env, a VectorEnv or "
        "a PettingZoo ParallelEnv or AECEnv." + (f" {OLD_GYM}" if is_old_gym else "")
    )


def open_first_batch(spec: BatchSpec) -> EnvBatch:
    """Makes a batch of an environment that is not yet known to work.

    Raises:
        ConfigError: if making it fails in any way, or it cannot render although `spec` asks for it.
    """
    try:
        batch = open_batch(spec)
    except ConfigError:
        raise
    except Exception as error:
        raise UserCodeError(spec.factory.explain(error)) from error
    if spec.render and batch.description.frame_rate is None:
        batch.close()
        raise ConfigError(
            f"{spec.factory.name} does not render images. It, or its factory, has to take "
            "render_mode='rgb_array'."
        )
    return batch
