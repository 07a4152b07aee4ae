"""What runners and the trainer know of an algorithm."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from keras_a3c.algorithms.losses import Metrics
from keras_a3c.algorithms.optimizer import Optimizer, OptimizerSettings
from keras_a3c.algorithms.replay import Replay
from keras_a3c.algorithms.trajectory import Trajectory, Truncations, join
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.model.backend import tf
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.user_code import import_variant

if TYPE_CHECKING:
    from keras_a3c.model.acting import NoiseMaker
    from keras_a3c.model.network import ActorCritic

PayloadMaker = Callable[[Trajectory, Truncations], Any]
SearchSpace = Mapping[str, Any]  # as `tune --search` takes it


class Algorithm(abc.ABC):
    """The class plans a run and says what runners send. An instance is the trainer's side.

    A subclass has to write `update` alone. By default it gets a trajectory from every runner,
    side by side, and one optimizer for the network's weights.
    """

    # The learning flags that it reads. Giving any other gets a warning.
    flags: ClassVar[tuple[str, ...]] = OptimizerSettings._fields
    # If not, an update takes from whichever runners are ready.
    waits_for_every_runner: ClassVar[bool] = True
    # If not, a runner's next trajectory starts from the weights that its last one led to.
    plays_during_update: ClassVar[bool] = True
    # If so, runners mostly wait, and the trainer's threads take every core.
    updates_are_the_cost: ClassVar[bool] = False
    # What `tune` searches by default.
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": [1e-4, 5e-3],
        "gamma": {"choices": [0.8, 0.9, 0.95, 0.98, 0.99, 0.995]},
    }
    # What it keeps of earlier steps. A checkpoint includes it, and writes only what is new.
    replay: Replay | None = None

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        """Returns its defaults, for any setting. They go over those of `settings/defaults.py`."""
        return {}

    @classmethod  # noqa: B027
    def check(cls, config: Config, kind: EnvKind) -> None:
        """Raises `ConfigError` for resolved settings, or an environment, that it cannot use."""

    @classmethod
    def fixed_on_resuming(cls, config: Config) -> tuple[str, ...]:
        """Returns further settings that what it has stored depends on."""
        return ()

    @classmethod
    def payloads_per_update(cls, num_runners: int) -> int:
        return num_runners

    @classmethod
    def share_in_one_gradient(cls, config: Config) -> float:
        """Returns how much of an update's batch is differentiated at once, to estimate memory."""
        return 1.0

    @classmethod
    def memory_needed(cls, config: Config, kind: EnvKind, spaces: EnvSpaces) -> dict[str, float]:
        """Returns the bytes of anything large that it keeps, by purpose."""
        return {}

    @classmethod
    def exploration(cls) -> NoiseMaker | None:
        """Returns its own noise, if any, with which runners explore until the first update."""
        return None

    @classmethod
    def on_runner(cls, network: ActorCritic, config: Config) -> PayloadMaker:
        """Returns the function that makes what a runner sends, out of NumPy arrays."""
        return lambda trajectory, _: trajectory

    def __init__(self, network: ActorCritic, config: Config) -> None:
        self.network, self.config = network, config
        self.optimizer = Optimizer(network.named_weights(), OptimizerSettings.of(config))

    def gradients_per_update(self) -> int:
        return 1

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what a checkpoint has to hold beside the network, by name."""
        return self.optimizer.variables

    def combine(self, payloads: Sequence[Any]) -> Any:
        """Makes `payloads_per_update` payloads into the batch of one update, with NumPy."""
        return join(payloads)

    @abc.abstractmethod
    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        """Changes the network's weights, and returns scalars for TensorBoard. It is traced once.

        `remaining` is the share of `num_timesteps` that is still to come, for schedules. A call
        in which no update was due returns a `skipped` of NaN.
        """


def find_algorithm(name: str) -> type[Algorithm]:
    found: type[Algorithm] = import_variant("algorithm", name, ALGORITHMS, Algorithm)
    return found
