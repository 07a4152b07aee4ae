"""The running average of the weights, which is what gets evaluated."""

import math

import numpy as np

from keras_a3c.runtime.interface import Weights


def averaged(
    average: Weights, latest: Weights, horizon: int, unaveraged: np.ndarray | None = None
) -> Weights:
    """Moves `average` on to `latest`'s step. Weights `horizon` steps old count 1/e as much.

    At the places that `unaveraged` lists, it takes the latest weights as they are.
    """
    if not horizon:
        return latest
    # A plain mean while the run is shorter than the horizon, or the initial weights would linger.
    kept = min(math.exp((average.step - latest.step) / horizon), average.step / latest.step)
    vector = kept * average.vector + (1 - kept) * latest.vector
    if unaveraged is not None:
        vector[unaveraged] = latest.vector[unaveraged]
    return latest._replace(vector=vector)
