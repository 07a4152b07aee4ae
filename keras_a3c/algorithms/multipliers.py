"""Keeps the limits of `--constraints`, by a Lagrange multiplier for each.

A limit on a cost's mean over steps holds if the sum of (cost - limit) is at most 0. So each step's
reward loses `multiplier * (cost - limit)`, and the multiplier grows while the limit is broken.
Like that of Stooke et al. 2020, "Responsive Safety in Reinforcement Learning by PID Lagrangian
Methods", it has a proportional term beside the integral, which damps its swings. Both terms act on
its logarithm, so that the units of the reward and of the cost do not matter.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_a3c.algorithms.steps import Steps

# Time is counted in usual runs, and an error as a share of the limit.
_INTEGRAL_GAIN, _PROPORTIONAL_GAIN = 20.0, 1.0
_MEMORY, _MEMORY_OF_SCALE = 0.02, 0.3  # of the running means, and of the cost's typical size
# Without the proportional term, a penalty is this many times as large as a typical reward.
_FIRST_SIZE, _LEAST_SIZE, _MOST_SIZE = 0.5, 0.02, 100.0
_MARGIN = 0.04  # training aims this far below a limit, so that noise seldom breaks it
_EVALUATION_DECAY = 0.7  # how much of the earlier evaluations' weight is left at each new one
_MAX_CORRECTION = 0.8


@dataclasses.dataclass
class Multiplier:
    """One limit's state. All of it is stored in a checkpoint."""

    limit: float
    log_size: float = math.log(_FIRST_SIZE)
    cost: float = 0.0  # this and the next two are running means over training steps
    squared_excess: float = 0.0
    squared_reward: float = 0.0
    time: float = 0.0
    # The policy that is served may be greedy, and then costs more or less than the one that is
    # trained. These are the sum of that difference over evaluated steps, and their number.
    total_gap: float = 0.0
    evaluated_steps: float = 0.0

    @property
    def value(self) -> float:
        """How much reward one unit of the cost takes away."""
        if not self.squared_excess:
            return 0.0
        ratio = math.sqrt((self.squared_reward or 1.0) / self.squared_excess)
        return ratio * math.exp(self.log_size + _PROPORTIONAL_GAIN * self._error())

    def add_training(
        self, costs: np.ndarray, rewards: np.ndarray, time: float, is_held: bool
    ) -> None:
        """Takes in a trajectory that is `time` long. A held policy cannot answer to a price."""
        self.time += time
        share = min(1.0, time / min(self.time, _MEMORY))
        self.cost += share * (float(np.mean(costs)) - self.cost)
        slow_share = min(1.0, time / min(self.time, _MEMORY_OF_SCALE))
        self.squared_excess += slow_share * (_mean_square(costs - self.limit) - self.squared_excess)
        self.squared_reward += share * (_mean_square(rewards) - self.squared_reward)
        moved = self.log_size + _INTEGRAL_GAIN * time * self._error() * (not is_held)
        self.log_size = min(max(moved, math.log(_LEAST_SIZE)), math.log(_MOST_SIZE))

    def add_evaluation(self, cost: float, steps: int) -> None:
        """Takes in the mean cost of the policy as it will be served."""
        most = _MAX_CORRECTION * abs(self.limit)
        gap = min(max(cost - self.cost, -most), most)
        self.total_gap = _EVALUATION_DECAY * self.total_gap + gap * steps
        self.evaluated_steps = _EVALUATION_DECAY * self.evaluated_steps + steps

    def _error(self) -> float:
        """From -1 to 1: how far above its aim the cost of the served policy is expected to be."""
        expected = self.cost + self.total_gap / (self.evaluated_steps or 1)
        size = abs(self.limit) or math.sqrt(self.squared_excess) or 1.0
        return min(max((expected - self.limit + _MARGIN * abs(self.limit)) / size, -1.0), 1.0)


class Multipliers(dict[str, Multiplier]):
    """A run's multipliers, by the names in `info`."""

    @staticmethod
    def of(limits: Mapping[str, float], stored: Mapping[str, Any] | None = None) -> "Multipliers":
        states = stored or {name: {"limit": limit} for name, limit in limits.items()}
        return Multipliers({name: Multiplier(**state) for name, state in states.items()})

    def to_json(self) -> dict[str, Any]:
        return {name: dataclasses.asdict(each) for name, each in self.items()}

    def add_training(self, steps: Steps, time: float, *, is_held: bool = False) -> None:
        for name, each in self.items():
            each.add_training(
                steps.info[name][steps.playing], steps.rewards[steps.playing], time, is_held
            )

    def with_penalties(self, steps: Steps) -> Steps:
        if not self:
            return steps
        penalty = sum(each.value * (steps.info[name] - each.limit) for name, each in self.items())
        return steps.with_columns(rewards=np.float32(steps.rewards - penalty * steps.playing))

    def metrics(self) -> dict[str, float]:
        return {f"multiplier/{name}": each.value for name, each in self.items()}


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(np.square(values, dtype=np.float64)))
