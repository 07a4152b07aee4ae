"""Picks the kind of batch from what a factory returns. A new kind is a line in the table."""

from collections.abc import Callable
from typing import Any

from keras_a3c.envs.batch import BatchSpec, EnvBatch
from keras_a3c.envs.factory import OLD_GYM
from keras_a3c.envs.gymnasium_batch import GymnasiumBatch
from keras_a3c.envs.team_batch import TeamBatch, refuse_turns
from keras_a3c.envs.vector_batch import VectorBatch
from keras_a3c.errors import ConfigError, UserCodeError

# By a base class's package and name, so that none has to be installed.
_KINDS: dict[tuple[str, str], Callable[[BatchSpec, Any], EnvBatch]] = {
    ("gymnasium", "Env"): GymnasiumBatch,
    ("gymnasium", "VectorEnv"): VectorBatch,
    ("pettingzoo", "ParallelEnv"): TeamBatch,
    ("pettingzoo", "AECEnv"): refuse_turns,
}


def open_batch(spec: BatchSpec) -> EnvBatch:
    made = spec.create(0)
    bases = [(base.__module__.partition(".")[0], base.__name__) for base in type(made).__mro__]
    for base in bases:
        if base in _KINDS:
            return _KINDS[base](spec, made)
    is_old = any(package == "gym" for package, _ in bases)
    raise ConfigError(
        f"{spec.factory.name} returned {type(made).__name__}, not a gymnasium.Env, a VectorEnv or "
        "a PettingZoo ParallelEnv." + (f" {OLD_GYM}" if is_old else "")
    )


def open_first_batch(spec: BatchSpec) -> EnvBatch:
    """As `open_batch`, for an environment not yet known to work: any failure is a `ConfigError`."""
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
