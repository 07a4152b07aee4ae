"""Checks the inputs that a client gives a policy, for both `Policy.act` and `serve`."""

from typing import Any

import numpy as np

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

    def one_row(self, observation: Any, action_mask: Any, others: dict[str, Any]) -> Arrays:
        """Returns the export's inputs for one of the environment's own observations.

        Args:
            others: the state, and perhaps the reward, each as a batch of one.
        """
        return self._reader.stack([self._reader.read(observation, action_mask)]) | _finite(others)

    def checked(self, inputs: Arrays) -> Arrays:
        """Checks a batch of each of the export's inputs."""
        arrays = self._reader.checked([entry.column(inputs) for entry in self._spaces.entries])
        return arrays | _finite({name: inputs[name] for name in inputs.keys() - arrays.keys()})


def _finite(inputs: dict[str, Any]) -> Arrays:
    arrays = {name: np.asarray(values, np.float32) for name, values in inputs.items()}
    for name, values in arrays.items():
        if not (finite := np.isfinite(values)).all():
            raise InvalidValueError(f"{name} is not finite ({values[~finite][0]})")
    return arrays
