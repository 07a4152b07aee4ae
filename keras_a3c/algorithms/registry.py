"""The algorithms by name. To add one, write its `update` and list it here and in `Config`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras_a3c.algorithms import a2c, a3c, impala, ppo
from keras_a3c.algorithms.losses import Metrics


class Algorithm(NamedTuple):
    """What a runner sends, and how the trainer turns it into an update.

    Attributes:
        update: `(network, optimizer, config, payload, remaining)` to metrics.
        waits_for_every_runner: if not, it takes from whichever runners are ready.
        on_runner: `(network, config, trajectory)` to a payload, which is then one update.
            Without it, as many trajectories as there are runners are joined into one payload.
    """

    update: Callable[..., Metrics]
    waits_for_every_runner: bool
    on_runner: Callable[..., Any] | None = None


ALGORITHMS = {
    "a2c": Algorithm(a2c.update, waits_for_every_runner=True),
    "ppo": Algorithm(ppo.update, waits_for_every_runner=True),
    "impala": Algorithm(impala.update, waits_for_every_runner=False),
    "a3c": Algorithm(a3c.update, waits_for_every_runner=False, on_runner=a2c.gradient),
}
