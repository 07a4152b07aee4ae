"""The base class of algorithms. Runners and the trainer use an algorithm only through it."""

from __future__ import annotations

import abc
import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from keras_a3c.algorithms.hooks import Restraint, UpdateHooks
from keras_a3c.algorithms.optimizer import Metrics, Optimizer
from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.steps import Steps, side_by_side
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import Defaults, EnvKind, resolve
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.user_code import import_variant

if TYPE_CHECKING:
    from keras_a3c.envs.goals import GoalJudge
    from keras_a3c.envs.spaces.leaves import Arrays
    from keras_a3c.model.acting import NoiseMaker
    from keras_a3c.model.network import ActorCritic

SearchSpace = Mapping[str, Any]  # in the form that `tune --search` takes


class Workload(NamedTuple):
    """The size and timing of an update, from which a run plans its queues, threads and memory.

    Attributes:
        trajectories: how many trajectories one update is given.
        steps_per_gradient: how many environment steps go into one gradient.
        gradient_steps: the most optimizer steps that one update takes.
        waits_for_every_runner: an update takes one trajectory from each runner. If False, it takes
            them from whichever runners are ready.
        plays_during_update: runners start their next trajectory at once. If False, a runner waits
            until the trainer has learned from its last one, and starts from the new weights.
        steps_kept: how many steps the algorithm holds in memory, for each purpose. A key describes
            the purpose and names its flags, for the message that refuses a run that is too large.
        fixed_settings: the general settings that the kept steps depend on. They cannot change when
            the run resumes.
        relabelling_flag: the name of the flag, if one is on, that makes the algorithm relabel
            goals. The run then checks the environment's `compute_reward`, and calls `use_goals`.
        sends_steps: False if runners send something else, which `change_steps` cannot change.
        plays: False if it has no environment. An extension then has the run's loop.
    """

    trajectories: int
    steps_per_gradient: int
    gradient_steps: int = 1
    waits_for_every_runner: bool = True
    plays_during_update: bool = True
    steps_kept: Mapping[str, int] = {}
    fixed_settings: Sequence[str] = ()
    relabelling_flag: str | None = None
    sends_steps: bool = True
    plays: bool = True


class RunnerSide(NamedTuple):
    """The part of an algorithm that runs in each runner."""

    make_payload: Callable[[Steps], Any]  # turns a trajectory into the NumPy arrays to send
    noise: NoiseMaker | None = None  # for sampling actions, in place of independent noise
    # If updates change the observations, this does so too, for the normalisers' statistics.
    as_learned: Callable[[Arrays], Arrays] | None = None
    staggers_copies: bool = False  # see `EpisodeTracker.stagger_copies`


class Algorithm(abc.ABC):
    """A learning algorithm.

    The class methods plan a run and decide what runners send. An instance exists only in the
    trainer, where it updates the network.

    A subclass only has to implement `update`. By default its batch is one trajectory from every
    runner, joined along the batch axis, and `self.optimizer` trains the network's weights.

    Attributes:
        Settings: the class that declares the algorithm's own flags.
        settings: the values of those flags in this run.
        input_settings: those of its own settings that the update takes as inputs, so that runs
            which differ only in them share one traced graph.
        inputs: a copy of `settings`, in which those are TensorFlow variables.
        info_names: the keys of the environment's `info` that become columns of `steps.info`.
        search_space: what `tune` searches by default.
        replay: the replay memory, if the algorithm has one. Checkpoints include it.
        hooks: a `make_batch` of an algorithm's own has to pass its steps to `change_steps`.
        warm_up_divisor: how many times lower the learning rate should be at first, if the policy
            starts out trained and its value does not.
    """

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    settings: Any
    input_settings: ClassVar[Sequence[str]] = ()
    info_names: ClassVar[Sequence[str]] = ()
    search_space: ClassVar[SearchSpace] = {
        "learning_rate": [1e-4, 5e-3],
        "gamma": {"choices": [0.8, 0.9, 0.95, 0.98, 0.99, 0.995]},
    }
    replay: Replay | None = None
    warm_up_divisor = 1.0

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        """Returns literal defaults that suit `kind`, for general settings or the algorithm's."""
        return {}

    @classmethod
    def goal_settings(cls, info_names: Sequence[str]) -> dict[str, Any]:
        """Returns settings for a goal task whose `compute_reward` reads these numbers of `info`."""
        return {}

    @classmethod
    def fewest_steps(cls, kind: EnvKind) -> int:
        """Returns the fewest steps after which a run with no given length may begin to end."""
        return cls.default_budget(kind) // 5

    @classmethod
    def default_budget(cls, kind: EnvKind) -> int:
        """Returns how many steps it takes to learn an ordinary task of this kind.

        That is the length of a trial of `tune`, and the time scale of a run with no given length.
        """
        return 3_000_000 if kind.atari else 500_000

    @classmethod
    def info_columns(cls, config: ResolvedConfig) -> tuple[str, ...]:
        """Returns the numbers of `info` that the algorithm needs under these settings."""
        return tuple(cls.info_names)

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        """Describes an update. Raises `ConfigError` if the algorithm cannot do this run."""
        return Workload(config.num_runners, config.num_runners * kind.trajectory_steps(config))

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        """Returns what runners do for this algorithm.

        By default they send every column but `final_observations`, which would double the payload.
        """
        return RunnerSide(lambda steps: steps.without("final_observations"))

    def __init__(self, network: ActorCritic, config: ResolvedConfig, **optimizer_args: Any) -> None:
        self.network, self.config, self.settings = network, config, self.Settings(config)
        self.optimizer = Optimizer(
            network.named_weights(), config, network.hidden_kernels(), **optimizer_args
        )
        self.hooks, self.inputs = UpdateHooks(), copy.copy(self.settings)
        for name in self.input_settings:
            value = float(getattr(self.settings, name))
            setattr(self.inputs, name, tf.Variable(value, trainable=False))

    def attach(self, hooks: UpdateHooks) -> None:
        """Lets `hooks` change the updates. `Learner` calls it before the first is traced."""
        self.hooks = hooks
        self.optimizer.attach(hooks)

    def restrain(self, restraint: Restraint) -> None:
        """Applies to the updates from now on."""
        self.optimizer.divide_rate(restraint.rate_divisor)

    def add_offline_steps(self, steps: Steps) -> None:  # noqa: B027 (few can use them)
        """Receives steps `[N, ...]` with rewards, which no runner has played."""

    def use_goals(self, judge: GoalJudge) -> None:
        """Receives the environment's goal rewards, if there is a `Workload.relabelling_flag`."""
        raise NotImplementedError

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the variables that a checkpoint holds beside the network's, by name."""
        return self.optimizer.variables

    def make_batch(self, payloads: Sequence[Any]) -> Any:
        """Builds `update`'s batch from runners' payloads, in NumPy. None skips the update."""
        return self.hooks.change_steps(side_by_side(payloads))

    @abc.abstractmethod
    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        """Updates the network's weights, and returns float32 scalars for TensorBoard.

        It is traced once as a `tf.function`, without AutoGraph, so every batch has the same shapes.

        Args:
            remaining: falls from 1 to 0 over the run, for schedules. With `num_timesteps`, it is
                the share of those that is still to come.
        """


def find_algorithm(name: str) -> type[Algorithm]:
    """Imports the class that a value of `--algorithm` names."""
    found: type[Algorithm] = import_variant("algorithm", name, ALGORITHMS, Algorithm)
    return found


def resolve_run(asked: Config, kind: EnvKind) -> tuple[ResolvedConfig, type[Algorithm], Workload]:
    """Fills in the settings with their algorithm's defaults, and has the algorithm check them."""
    algorithm = find_algorithm(asked.algorithm)
    config = resolve(asked, kind, algorithm.defaults(kind))
    workload = algorithm.workload(config, kind)
    if workload.steps_kept and kind.takes_turns:
        raise ConfigError(
            f"--algorithm={config.algorithm} cannot learn where agents take turns: its replay "
            "would keep moves against opponents that have since changed. Use --algorithm=ppo."
        )
    return config, algorithm, workload
