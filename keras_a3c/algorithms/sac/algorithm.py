"""Soft actor-critic: twin critics and a tuned temperature, learned from replay."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from keras_a3c.algorithms.hooks import Restraint
from keras_a3c.algorithms.interface import Algorithm, RunnerSide, SearchSpace, Workload
from keras_a3c.algorithms.noise import PersistentNoise
from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.replay.batches import WindowLayout, as_minibatches, draw_windows
from keras_a3c.algorithms.replay.from_log import replay_of_log
from keras_a3c.algorithms.replay.hindsight import Hindsight, with_achieved_goals
from keras_a3c.algorithms.replay.memory import Replay
from keras_a3c.algorithms.sac.update import ADAM_EPSILON, SoftUpdate
from keras_a3c.algorithms.steps import Steps, side_by_side
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.option import setting
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.envs.goals import GoalJudge
    from keras_a3c.model.network import ActorCritic

# Learning starts after `_WARM_UP_STEPS`, or after this share of the run's steps or seconds.
_WARM_UP_STEPS, _WARM_UP_SHARE = 5000, 0.1
_OPEN_ENDED_WARM_UP_STEPS = 1000  # in a run with no given length, whose steps may be slow
_MIN_WARM_UP_STEPS = 100  # however short of time the run is
_REPLAY_BYTES = 2e9  # the most memory that the default `replay_size` takes
# Young critics know only the actions near a clone's, and a continuous actor seeks out their errors.
_WARM_UP_DIVISOR_WITH_BOX = 25.0
_SENT_COLUMNS = (
    *("observations", "first", "samples", "rewards", "terminated", "playing"),
    *("truncated", "final_observations", "stream", "info", "elapsed"),
)
_DISCRETE_DEFAULTS: Defaults = {
    "batch_size": 128,
    "updates_per_step": 0.5,
    "return_steps": 3,
    "learning_rate": 2e-3,
    "gamma": 0.995,
}
_GOAL_DEFAULTS: Defaults = {
    "hindsight": True,
    "join_entries": False,  # the goals have to stay entries of their own
    "return_steps": 1,  # the later steps of a return were played for another goal
    "learning_rate": 2e-3,
    "gamma": 0.96,
}


class SACSettings(AlgorithmSettings):
    """SAC's own flags."""

    replay_size: int = setting(
        parsers.integer(1), 1_000_000, "How many steps the replay memory holds.", auto=True
    )
    batch_size: int = setting(
        parsers.integer(1, 1_000_000),
        256,
        "How many steps from replay are in a minibatch.",
        auto=True,
    )
    updates_per_step: float = setting(
        parsers.number(0, 1000, above=True),
        1.0,
        "How many gradient steps are taken for each step played. It may be a fraction.",
        auto=True,
    )
    return_steps: int = setting(
        parsers.integer(1, 100),
        1,
        "The n of n-step returns: the rewards in a critic's target.",
        auto=True,
    )
    persistent_noise: bool = setting(
        parsers.boolean,
        True,
        "Explore with actions that persist over steps. That finds distant rewards, but can throw a "
        "legged body on its back.",
    )
    hindsight: bool = setting(
        parsers.boolean,
        False,
        "Also learn from each episode as if its goal had been one that it reached. It is on if the "
        "observation has achieved_goal and desired_goal, and the environment has compute_reward.",
        fixed=True,
        auto=True,
    )
    hindsight_info: tuple[str, ...] = setting(
        parsers.names,
        (),
        "The numbers of info that replay keeps for compute_reward. auto: those that it reads in "
        "random play.",
        fixed=True,
        auto=True,
    )


class SAC(Algorithm):
    """The run's network is the actor. The critics and the replay memory stay in the trainer."""

    Settings = SACSettings
    settings: SACSettings
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "return_steps": {"choices": [1, 3, 5]},
    }
    replay: Replay

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        units = (128, 128, 128) if kind.goals else (128, 128)
        return {
            "envs_per_runner": 1,
            "lstm_units": 0,
            "squash_actions": kind.continuous and kind.bounded_actions,
            "hidden_units": units,
            "torso": "relu",
            "max_grad_norm": None,
            "replay_size": min(1_000_000, int(_REPLAY_BYTES / kind.observation_bytes)),
            "stats_interval": 2000,
            "checkpoint_interval": 20_000,
            **({} if kind.continuous else _DISCRETE_DEFAULTS),
            **(_GOAL_DEFAULTS if kind.goals else {}),
        }

    @classmethod
    def goal_settings(cls, info_names: Sequence[str]) -> dict[str, Any]:
        return {"hindsight_info": tuple(info_names)} if info_names else {}

    @classmethod
    def fewest_steps(cls, kind: EnvKind) -> int:
        return cls.default_budget(kind) // 10

    @classmethod
    def default_budget(cls, kind: EnvKind) -> int:
        return 100_000

    @classmethod
    def info_columns(cls, config: ResolvedConfig) -> tuple[str, ...]:
        for_goals = cls.Settings(config).hindsight_info
        return tuple(dict.fromkeys([*super().info_columns(config), *for_goals]))

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        if not kind.bounded_actions:
            raise ConfigError(
                "--algorithm=sac needs every Box of the action to have finite bounds. Give this "
                "environment's action bounds, or use --algorithm=ppo, which needs none."
            )
        if kind.continuous and not config.squash_actions:
            raise ConfigError(
                "--algorithm=sac needs --squash_actions, also in a run that --load names."
            )
        settings, trajectory_steps = cls.Settings(config), kind.trajectory_steps(config)
        if settings.hindsight:
            _check_hindsight(config, kind)
        if settings.replay_size < 4 * trajectory_steps:
            raise ConfigError(
                f"--replay_size={settings.replay_size} is too small. It has to be at least "
                f"{4 * trajectory_steps:,}, to hold a few trajectories."
            )
        layout = _window_layout(config, settings)
        minibatch_steps = layout.windows_for(settings.batch_size) * sum(layout)
        gradient_steps = math.ceil(settings.updates_per_step * trajectory_steps)
        return Workload(
            trajectories=1,
            steps_per_gradient=minibatch_steps,
            gradient_steps=gradient_steps,
            steps_kept={
                "the replay memory (--replay_size)": settings.replay_size,
                "minibatches (--batch_size, --updates_per_step, --envs_per_runner)": (
                    2 * gradient_steps * minibatch_steps
                ),
            },
            fixed_settings=["clip_rewards", *(["num_local_steps"] if config.lstm_units else [])],
            relabelling_flag="hindsight" if settings.hindsight else None,
        )

    @classmethod
    def on_runner(cls, network: ActorCritic, config: ResolvedConfig) -> RunnerSide:
        def make_payload(steps: Steps) -> Steps:
            core_state = network.core_state(steps.initial_state[0])
            return steps.select(*_SENT_COLUMNS).with_columns(initial_state=core_state[None])

        settings, noise = cls.Settings(config), None
        if settings.persistent_noise:
            noise = functools.partial(PersistentNoise, network.distribution.is_discrete)
        if not settings.hindsight:
            return RunnerSide(make_payload, noise)
        random = np.random.default_rng(derive_seeds(config.seed, Stream.MINIBATCHES, 2))
        as_learned = functools.partial(with_achieved_goals, network.spaces, random)
        return RunnerSide(make_payload, noise, as_learned)

    def __init__(self, network: ActorCritic, config: ResolvedConfig) -> None:
        super().__init__(network, config, epsilon=ADAM_EPSILON)
        self.replay = Replay(self.settings.replay_size, config.num_local_steps)
        self._layout = _window_layout(config, self.settings)
        self._tunes_temperature = tf.Variable(1.0)
        self.soft_update = SoftUpdate(
            network,
            self.optimizer,
            self._tunes_temperature,
            config,
            self._layout,
            self.settings.batch_size,
        )
        if network.distribution.has_box:
            self.warm_up_divisor = _WARM_UP_DIVISOR_WITH_BOX
        self._hindsight: Hindsight | None = None
        self._log: Replay | None = None
        self._gradient_steps_owed = 0.0
        seconds = _WARM_UP_SHARE * (config.max_seconds or math.inf)
        self._warm_up_deadline = time.monotonic() + seconds

    def use_goals(self, judge: GoalJudge) -> None:
        self._hindsight = Hindsight(
            self.replay, self.network, judge, self.config.clip_rewards, self.settings.hindsight_info
        )

    def restrain(self, restraint: Restraint) -> None:
        super().restrain(restraint)
        self._tunes_temperature.assign(
            float(not (restraint.holds_policy or restraint.steers_policy))
        )

    def add_offline_steps(self, steps: Steps) -> None:
        core_size = self.network.core_state(np.zeros((1, self.network.state_size))).shape[1]
        self._log = replay_of_log(steps, self.config.num_local_steps, core_size)

    def variables(self) -> dict[str, tf.Variable]:
        return self.optimizer.variables | self.soft_update.variables()

    def make_batch(self, payloads: Sequence[Steps]) -> tuple[np.int32, Steps] | None:
        """Stores the steps. Returns how many gradient steps are due, and their minibatches."""
        [steps], settings = payloads, self.settings
        self.replay.add(steps, terminal_observations=settings.hindsight)
        if self._has_warmed_up():
            self._gradient_steps_owed += settings.updates_per_step * int(steps.playing.sum())
        # The traced update has fixed shapes, so it always gets as many minibatches as a full
        # trajectory could need, and uses only the first `due` of them.
        max_due = math.ceil(settings.updates_per_step * steps.playing.size)
        if not (due := min(max_due, int(self._gradient_steps_owed + 1e-6))):
            return None
        self._gradient_steps_owed -= due
        return np.int32(due), self.draw_minibatches(max_due)

    def update(self, batch: tuple[tf.Tensor, Steps], remaining: tf.Tensor) -> Metrics:
        due, minibatches = batch
        return self.soft_update(minibatches, due, remaining)

    def draw_minibatches(self, count: int) -> Steps:
        """Returns what `as_minibatches` does, with the noise for sampling continuous actions."""
        config, layout, network = self.config, self._layout, self.network
        seeds = derive_seeds(config.seed, Stream.MINIBATCHES, 2, self.replay.end)
        random, size = np.random.default_rng(seeds), layout.windows_for(self.settings.batch_size)
        # Half of the windows are a log's, as in Ball et al. 2023, "Efficient Online Reinforcement
        # Learning with Offline Data".
        logged = count * size // 2 if self._log else 0
        windows, min_reward_scale = (
            draw_windows(self.replay, layout, count * size - logged, random),
            0.0,
        )
        if self._hindsight:
            windows = self._hindsight.relabel(windows, layout.history + layout.burn_in, random)
            min_reward_scale = self._hindsight.reward_spread
        if self._log and logged:
            mixed = side_by_side([windows, draw_windows(self._log, layout, logged, random)])
            order = random.permutation(count * size)
            windows = mixed.map(lambda column: column[:, order])
        windows = self.hooks.change_steps(windows)
        box_size = np.count_nonzero(~network.distribution.is_discrete)
        noise = random.random((count, 2, layout.learned, size, box_size), np.float32)
        return as_minibatches(windows, layout, count, config.gamma, network.spaces).with_columns(
            noise=noise[:, 0],
            next_noise=noise[:, 1],
            min_reward_scale=np.full(count, min_reward_scale, np.float32),
        )

    def _has_warmed_up(self) -> bool:
        stored = len(self.replay)
        if stored >= _MIN_WARM_UP_STEPS and self._log:
            return True
        length = self.config.num_timesteps
        share_of_run = _WARM_UP_SHARE * length if length else _OPEN_ENDED_WARM_UP_STEPS
        if stored >= min(_WARM_UP_STEPS, share_of_run, self.replay.capacity):
            return True
        # A resumed run goes on learning, unless it has lost the steps that it had learned from.
        if 0 < int(self.soft_update.critic_steps) <= self.settings.updates_per_step * stored:
            return True
        return stored >= _MIN_WARM_UP_STEPS and time.monotonic() >= self._warm_up_deadline


def _check_hindsight(config: ResolvedConfig, kind: EnvKind) -> None:
    if not kind.goals:
        raise ConfigError(
            "--hindsight needs a Dict observation with the entries achieved_goal and desired_goal, "
            "of the same shape, and an environment with the method compute_reward."
        )
    for name in ("join_entries", "life_loss_ends_return"):
        if getattr(config, name):
            raise ConfigError(f"--hindsight cannot be used with --{name}. Turn one of them off.")


def _window_layout(config: ResolvedConfig, settings: SACSettings) -> WindowLayout:
    """Returns how a window from replay is divided.

    With a core, the burn-in begins at the start of a segment, the only place with a stored state.
    Final observations can make a segment twice `num_local_steps` long. The learned part has that
    length too, so that every step is learned from in some window.
    """
    # A relabelled step's previous reward is computed again, as the reward of the step before.
    needs_step_before = config.previous_action or (config.previous_reward and settings.hindsight)
    history = max(config.frame_stack - 1, int(needs_step_before))
    segment = config.num_local_steps
    if not config.lstm_units:
        return WindowLayout(history, 0, 1, settings.return_steps)
    return WindowLayout(history, segment, 2 * segment, settings.return_steps)
