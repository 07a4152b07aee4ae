"""The running average of the weights, which is what gets evaluated."""

import math

from keras_a3c.runtime.interface import Weights


def averaged(average: Weights, latest: Weights, horizon: int) -> Weights:
    """Moves `average` on to `latest`'s step. Weights `horizon` steps old count 1/e as much."""
    if not horizon:
        return latest
    # A plain mean while the run is shorter than the horizon, or the initial weights would linger.
    kept = min(math.exp((average.step - latest.step) / horizon), average.step / latest.step)
    return latest._replace(vector=kept * average.vector + (1 - kept) * latest.vector)
