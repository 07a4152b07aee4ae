"""Pays a bonus of 1/sqrt(visits) at an episode's first visit to a state.

Counting over the run and within the episode together is from Henaff et al. 2023, "A Study of Global
and Episodic Bonuses for Exploration in Contextual MDPs". The bonus is centred, so that it neither
prolongs episodes nor ends them. It reaches only the updates, and never a score or an export.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from keras_a3c.algorithms.interface import Workload
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.sets.rows import RowSet
from keras_a3c.errors import ConfigError
from keras_a3c.extensions.exploration.counts import StateCounts
from keras_a3c.extensions.exploration.weight import BonusWeight, guides_from_the_start
from keras_a3c.model.moments import ReturnTracker
from keras_a3c.runtime.report import Report
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Metrics, Session
from keras_a3c.training.facts import RunFacts

_STATE = "exploration state"  # the column of `info` that has what `StateCounts.add` returned
_MEMORY = 0.05  # of the bonus's variance, in default budgets
_MIN_DEVIATION = 1e-3


class Exploration(Extension):
    """Scales the bonus so that its discounted sum has a standard deviation of its weight."""

    name = "exploration"

    def __init__(self, facts: RunFacts) -> None:
        self._config = facts.config
        # A run that is too short for its default budget goes through the same periods sooner.
        self._budget = min(facts.default_budget, 2 * (facts.config.num_timesteps or math.inf))
        spaces = facts.preprocessor.spaces
        self._entries: list[Leaf | RowSet] = [*spaces.inputs, *spaces.sequences]
        arrays, prefix = facts.resumed.extension_arrays if facts.resumed else {}, f"{self.name}/"
        own = {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
        self.counts = StateCounts(own)
        state = facts.stored_state(self.name) or {"weight": {}, "variance": 0.0}
        self.weight, self._variance = BonusWeight(**state["weight"]), state["variance"]
        self._returns: dict[int, ReturnTracker] = {}  # by runner
        self._episodes: dict[int, np.ndarray] = {}  # the number of each row's episode, by runner
        self._steps_counted = 0

    @classmethod
    def check(cls, config: ResolvedConfig, kind: EnvKind, workload: Workload) -> None:
        if config.exploration_bonus and not workload.sends_steps:
            raise ConfigError(
                f"--exploration_bonus counts states in the trainer, which --algorithm="
                f"{config.algorithm} does not send them to. Use ppo or sac."
            )

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        return cls(facts) if facts.config.exploration_bonus else None

    def start(self, session: Session) -> None:
        self._progress = session.progress

    def label_offline_steps(self, steps: Steps) -> None:
        steps.info[_STATE] = np.zeros(len(steps.first), np.int32)

    def demands(self) -> Demands:
        return Demands(patience=self.weight.score_to_beat is not None)

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        is_trained = self._config.load or self._config.imitate
        for report in reports:
            steps, share = report.payload, report.steps / self._budget
            if not self.weight.age and (is_trained or guides_from_the_start(steps.rewards)):
                self.weight.factor = 0.0  # until the episodes of a period find nothing
            self.weight.add(report.episodes, report.reward_per_step, share)
            steps.info[_STATE] = np.zeros(steps.playing.shape, np.int32)
            if self.weight.factor and steps.playing.any():
                steps.info[_STATE][steps.playing] = self._count(report.runner, steps)
                self._follow_variance(report.runner, steps, share / min(self.weight.age, _MEMORY))

    def change_steps(self, steps: Steps) -> Steps:
        scale = self._weight() / max(math.sqrt(self._variance), _MIN_DEVIATION)
        return steps.with_columns(bonuses=np.float32(scale * self._centred_novelty(steps)))

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        return {"exploration/bonus_weight": self._weight()}

    def state(self) -> Any:
        return {"weight": dataclasses.asdict(self.weight), "variance": self._variance}

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"{self.name}/{name}": array for name, array in self.counts.arrays().items()}

    def _weight(self) -> float:
        return self._config.exploration_bonus * self.weight.factor * self._progress.remaining()

    def _count(self, runner: int, steps: Steps) -> np.ndarray:
        """Counts the steps that are `playing`, and returns what `StateCounts.add` does."""
        played = {name: column[steps.playing] for name, column in steps.observations.items()}
        arrays = [x for entry in self._entries for x in entry.of_fixed_shape(played).values()]
        numbers = np.concatenate([x.reshape(len(x), -1) for x in arrays], axis=1)
        # An episode is known by the number of its first step.
        index = self._steps_counted + np.arange(steps.first.size).reshape(steps.first.shape)
        starts = np.where(steps.first, index, self._episodes.get(runner, index[0]))
        episodes = np.maximum.accumulate(starts)
        self._episodes[runner], self._steps_counted = episodes[-1], index[-1, -1] + 1
        return self.counts.add(numbers, episodes[steps.playing])

    def _centred_novelty(self, steps: Steps) -> np.ndarray:
        novelty = self.counts.novelty(steps.info[_STATE])
        return np.asarray((novelty - novelty.sum() / max(steps.playing.sum(), 1)) * steps.playing)

    def _follow_variance(self, runner: int, steps: Steps, rate: float) -> None:
        tracker = self._returns.setdefault(runner, ReturnTracker(steps.playing.shape[1]))
        discounts = steps.decays(self._config.gamma) * ~(steps.terminated | steps.truncated)
        moments = tracker.moments(self._centred_novelty(steps), discounts, steps.playing)
        variance = float(moments.squares / moments.samples)
        self._variance += (min(rate, 1.0) if self._variance else 1.0) * (variance - self._variance)
