"""Checks the inputs that a client gives a policy, for both `Policy.act` and `serve`."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.envs.spaces.observations import ObservationReader
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.envs.spaces.validation import InvalidValueError


class InputChecker:
    """Raises `InvalidValueError` for any input that training would also have refused."""

    def __init__(self, env_spaces: EnvSpaces) -> None:
        self._reader = ObservationReader(Preprocessor(env_spaces))
        self._spaces = env_spaces

    def observations(self, given: Any, masks: Any) -> Arrays:
        """Takes a list of the environment's own observations, or a `VectorEnv`'s batch of them."""
        space = self._spaces.observation_space
        try:
            rows = given if isinstance(given, list) else list(iterate(batch_space(space), given))
        except (LookupError, TypeError, ValueError) as error:
            raise InvalidValueError(
                f"the observations are no list and no batch: {error!r}"
            ) from None
        masks = [None] * len(rows) if masks is None else masks
        if not rows:
            raise InvalidValueError("there are no observations")
        if len(masks) != len(rows):
            raise InvalidValueError(f"there are {len(rows)} observations, and {len(masks)} masks")
        return self._reader.stack(list(map(self._reader.read, rows, masks)))

    def checked(self, inputs: Arrays) -> Arrays:
        """Checks a batch of each of the export's inputs."""
        arrays = self._reader.checked([entry.column(inputs) for entry in self._spaces.entries])
        return arrays | finite({name: inputs[name] for name in inputs.keys() - arrays.keys()})


def finite(inputs: dict[str, Any]) -> Arrays:
    arrays = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
    for name, values in arrays.items():
        if not (is_finite := np.isfinite(values)).all():
            raise InvalidValueError(f"{name} is not finite ({values[~is_finite][0]})")
    return arrays
