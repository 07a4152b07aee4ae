"""The exponential moving average of the weights, which `--average_steps` evaluates."""

import math

import numpy as np

from keras_a3c.runtime.interface import Weights

_LONGEST_SHARE = 0.1  # of the steps so far


def averaged(
    average: Weights, latest: Weights, horizon: float, unaveraged: np.ndarray | None = None
) -> Weights:
    """Returns the moving average, updated with the `latest` weights.

    Args:
        horizon: weights that are this many steps old count 1/e as much as the latest. With 0,
            nothing is averaged.
        unaveraged: indices into the weight vector that take the latest values as they are.
    """
    if not horizon:
        return latest
    # A young run changes too fast to be averaged over much of its length.
    horizon = min(horizon, _LONGEST_SHARE * latest.step)
    decay = math.exp((average.step - latest.step) / horizon)
    vector = decay * average.vector + (1 - decay) * latest.vector
    if unaveraged is not None:
        vector[unaveraged] = latest.vector[unaveraged]
    return latest._replace(vector=vector)
