"""The exponential moving average of the weights, which `--average_steps` evaluates."""

import math

import numpy as np

from keras_a3c.runtime.interface import Weights


def averaged(
    average: Weights, latest: Weights, horizon: int, unaveraged: np.ndarray | None = None
) -> Weights:
    """Returns the moving average, updated with the `latest` weights.

    Args:
        horizon: weights that are this many steps old count 1/e as much as the latest. With 0,
            nothing is averaged.
        unaveraged: indices into the weight vector that take the latest values as they are.
    """
    if not horizon:
        return latest
    # While the run is shorter than the horizon, the second term makes this a plain mean. Otherwise
    # the initial weights would keep most of the weight.
    decay = min(math.exp((average.step - latest.step) / horizon), average.step / latest.step)
    vector = decay * average.vector + (1 - decay) * latest.vector
    if unaveraged is not None:
        vector[unaveraged] = latest.vector[unaveraged]
    return latest._replace(vector=vector)
