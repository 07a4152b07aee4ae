"""The base class of algorithms, which is all that runners and the trainer know of one."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from keras_a3c.algorithms.optimizer import Metrics, Optimizer
from keras_a3c.algorithms.replay import Replay
from keras_a3c.algorithms.steps import Steps, side_by_side
from keras_a3c.model.backend import tf
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.user_code import import_variant

if TYPE_CHECKING:
    from keras_a3c.model.acting import NoiseMaker
    from keras_a3c.model.network import ActorCritic

SearchSpace = Mapping[str, Any]  # in the form that `tune --search` takes


class Workload(NamedTuple):
    """What an algorithm's update takes, from which a run plans its queues, threads and memory.

    Attributes:
        trajectories: how many one update is given.
        steps_per_gradient: how many steps are differentiated at once.
        gradient_steps: how many times one update steps the optimizer, at most.
        waits_for_every_runner: if not, an update takes from whichever runners are ready.
        plays_during_update: if not, a runner waits for the weights that its trajectory leads to.
        steps_kept: how many steps it holds in memory, by a phrase that names the flags for that.
        fixed_settings: general settings that those steps depend on, so a resume cannot change them.
    """

    trajectories: int
    steps_per_gradient: int
    gradient_steps: int = 1
    waits_for_every_runner: bool = True
    plays_during_update: bool = True
    steps_kept: Mapping[str, int] = {}
    fixed_settings: Sequence[str] = ()


class RunnerSide(NamedTuple):
    """The part of an algorithm that works in each runner."""

    make_payload: Callable[[Steps], Any]  # from a trajectory to the NumPy arrays that are sent
    warm_up_noise: NoiseMaker | None = None  # to explore with, until the first update


class Algorithm(abc.ABC):
    """The class plans a run and says what runners send. An instance learns, in the trainer.

    A subclass only has to write `update`. By default that gets one trajectory from every runner,
    side by side, and an optimizer for the network's weights.

    Attributes:
        Settings: declares the algorithm's own flags.
        settings: the values of those flags in this run.
        info_names: the numbers of each step's `info` that it reads, from `steps.info`.
        search_space: what `tune` searches by default.
        replay: the earlier steps that it keeps, if any. Checkpoints include them.
    """

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    settings: Any
    info_names: ClassVar[Sequence[str]] = ()
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": [1e-4, 5e-3],
        "gamma": {"choices": [0.8, 0.9, 0.95, 0.98, 0.99, 0.995]},
    }
    replay: Replay | None = None

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        """Returns its defaults for a kind of environment, for its own and for general settings."""
        return {}

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        """Says what an update takes. Raises `ConfigError` if the algorithm cannot do this run."""
        return Workload(config.num_runners, config.num_runners * kind.trajectory_steps(config))

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        """By default a runner leaves out the final observations, which double the size."""
        return RunnerSide(lambda steps: steps.without("final_observations"))

    def __init__(self, network: ActorCritic, config: ResolvedConfig, **for_optimizer: Any) -> None:
        self.network, self.config, self.settings = network, config, self.Settings(config)
        self.optimizer = Optimizer(
            network.named_weights(), config, network.hidden_kernels(), **for_optimizer
        )

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what a checkpoint has to hold beside the network, by name."""
        return self.optimizer.variables

    def make_batch(self, payloads: Sequence[Any]) -> Any:
        """Turns runners' payloads into `update`'s batch, with NumPy. None: no update is due."""
        return side_by_side(payloads)

    @abc.abstractmethod
    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        """Changes the network's weights, and returns scalars for TensorBoard. It is traced once.

        Args:
            remaining: the share of `num_timesteps` that is still to come, for schedules.
        """


def find_algorithm(name: str) -> type[Algorithm]:
    found: type[Algorithm] = import_variant("algorithm", name, ALGORITHMS, Algorithm)
    return found
