"""Picks the kind of batch from what a factory returns. A new kind is a line in the table."""

import gymnasium

from keras_a3c.envs.batch import BatchSpec, EnvBatch
from keras_a3c.envs.factory import OLD_GYM
from keras_a3c.envs.gymnasium_batch import GymnasiumBatch
from keras_a3c.errors import ConfigError, UserCodeError

_KINDS: dict[type, type[EnvBatch]] = {gymnasium.Env: GymnasiumBatch}


def open_batch(spec: BatchSpec) -> EnvBatch:
    made = spec.create(0)
    for kind, batch in _KINDS.items():
        if isinstance(made, kind):
            return batch(spec, made)
    is_old = any(base.__module__.partition(".")[0] == "gym" for base in type(made).__mro__)
    raise ConfigError(
        f"{spec.factory.name} returned {type(made).__name__}, not a gymnasium.Env."
        + (f" {OLD_GYM}" if is_old else "")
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
