"""Checks the inputs that a client gives a policy, for both `Policy.act` and `serve`."""

from typing import Any

import numpy as np

from keras_a3c.envs.observations import ObservationReader
from keras_a3c.envs.preprocessing import Preprocessor
from keras_a3c.envs.spaces import Arrays, EnvSpaces
from keras_a3c.envs.validation import InvalidValueError


class InputChecker:
    """Raises `InvalidValueError` for any input that training would also have refused."""

    def __init__(self, env_spaces: EnvSpaces) -> None:
        self._reader = ObservationReader(Preprocessor(env_spaces))
        self._names = [leaf.name for leaf in env_spaces.observations]

    def one_row(self, observation: Any, action_mask: Any) -> dict[str, Any]:
        """Splits one of the environment's observations into named inputs, each a batch of one."""
        row = self._reader.read(observation, action_mask)
        return {name: [value] for name, value in zip(self._names, row, strict=True)}

    def checked(self, inputs: dict[str, Any]) -> Arrays:
        """Checks a batch of each of the export's inputs, and returns the batches as arrays."""
        arrays = self._reader.checked([inputs[name] for name in self._names])
        for name in inputs.keys() - arrays.keys():  # the state, and perhaps the reward
            arrays[name] = values = np.asarray(inputs[name], np.float32)
            if not (finite := np.isfinite(values)).all():
                raise InvalidValueError(f"{name} is not finite ({values[~finite][0]})")
        return arrays
