"""Keeps the limits of `--constraints` and `--episode_constraints`, by Lagrange multipliers.

A limit on a cost's mean over steps holds if the sum of (cost - limit) is at most 0. So each step's
reward loses `multiplier * (cost - limit)`, and the multiplier grows while the limit is broken.
Like that of Stooke et al. 2020, "Responsive Safety in Reinforcement Learning by PID Lagrangian
Methods", it has a proportional term beside the integral, which damps its swings. Both terms act on
its logarithm, so that the units of the reward and of the cost do not matter. A multiplier is 0
until its limit is first broken, and returns to 0 if the limit stops binding.

Under a limit on an episode's sum, a step loses `multiplier * cost`, so a longer episode gains
nothing. The part of an episode's sum that is within the limit is charged less. With one rate for
all of it, a greedy policy would incur a cost either wherever it can or never.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.settings.limits import Bound, Limits

# Time is a share of `Progress.horizon`, and an error a share of the limit.
_INTEGRAL_GAIN, _PROPORTIONAL_GAIN = 20.0, 1.0
_MEMORY, _MEMORY_OF_SCALE = 0.02, 0.3  # of the running means, and of the cost's typical size
# Without the proportional term, a penalty is this many times as large as a typical reward. The
# least size is subtracted, so that the penalty can reach 0.
_FIRST_SIZE, _LEAST_SIZE, _MOST_SIZE = 0.5, 0.02, 100.0
_MARGIN = 0.04  # training aims this far below a limit, so that noise seldom breaks it
_EVALUATION_DECAY = 0.7  # how much of the earlier evaluations' weight is left at each new one
_MAX_CORRECTION = 0.8
_RATE_WITHIN_LIMIT = 0.5  # the share of the multiplier that an episode pays up to its limit
_CHARGED = "charged "  # begins the name of the column of `info` that such a multiplier applies to


@dataclasses.dataclass
class Multiplier:
    """One limit's state. All of it is stored in a checkpoint."""

    limit: float
    per_episode: bool = False
    log_size: float | None = None  # None until the limit is first broken
    cost: float = 0.0  # this and the next two are running means over training
    squared_excess: float = 0.0
    squared_reward: float = 0.0
    time: float = 0.0
    # `time` when `cost` was last measured. A sum over an episode is known only once that has ended.
    measured_at: float = 0.0
    # The policy that is served may be greedy, and then costs more or less than the one that is
    # trained. These are the sum of that difference over evaluated steps, and their number.
    total_gap: float = 0.0
    evaluated_steps: float = 0.0

    @property
    def value(self) -> float:
        """How much reward one unit of the cost takes away."""
        if self.log_size is None or not self.squared_excess:
            return 0.0
        ratio = math.sqrt((self.squared_reward or 1.0) / self.squared_excess)
        size = math.exp(self.log_size + _PROPORTIONAL_GAIN * self._error())
        return ratio * max(0.0, size - _LEAST_SIZE)

    def add_training(
        self, costs: np.ndarray, excess: np.ndarray, rewards: np.ndarray, time: float, is_held: bool
    ) -> None:
        """Takes in a trajectory that is `time` long. A held policy cannot answer to a penalty.

        Args:
            costs: what the limit applies to: that of each step, or of each episode that has ended.
            excess: for each step, the number that the multiplier is applied to.
        """
        self.time += time
        if len(costs):
            share = min(1.0, (self.time - self.measured_at) / min(self.time, _MEMORY))
            self.cost += share * (float(np.mean(costs)) - self.cost)
            self.measured_at = self.time
            self._start_if_broken_by(self.cost)
        share = min(1.0, time / min(self.time, _MEMORY))
        slow_share = min(1.0, time / min(self.time, _MEMORY_OF_SCALE))
        self.squared_excess += slow_share * (_mean_square(excess) - self.squared_excess)
        self.squared_reward += share * (_mean_square(rewards) - self.squared_reward)
        if self.log_size is not None:
            moved = self.log_size + _INTEGRAL_GAIN * time * self._error() * (not is_held)
            self.log_size = min(max(moved, math.log(_LEAST_SIZE)), math.log(_MOST_SIZE))

    def add_evaluation(self, cost: float, steps: int) -> None:
        """Takes in the mean cost of the policy as it will be served."""
        most = _MAX_CORRECTION * abs(self.limit)
        gap = min(max(cost - self.cost, -most), most)
        self.total_gap = _EVALUATION_DECAY * self.total_gap + gap * steps
        self.evaluated_steps = _EVALUATION_DECAY * self.evaluated_steps + steps
        self._start_if_broken_by(cost)

    def _start_if_broken_by(self, cost: float) -> None:
        if self.log_size is None and Bound(self.limit).is_exceeded_by(cost):
            self.log_size = math.log(_FIRST_SIZE)

    def _error(self) -> float:
        """From -1 to 1: how far above its aim the cost of the served policy is expected to be."""
        expected = self.cost + self.total_gap / (self.evaluated_steps or 1)
        size = abs(self.limit) or math.sqrt(self.squared_excess) or 1.0
        return min(max((expected - self.limit + _MARGIN * abs(self.limit)) / size, -1.0), 1.0)


class Multipliers(dict[str, Multiplier]):
    """A run's multipliers, by the names in `info`."""

    def __init__(self, limits: Limits, stored: Mapping[str, Any] | None = None) -> None:
        states = stored or {name: bound._asdict() for name, bound in limits.items()}
        super().__init__({name: Multiplier(**state) for name, state in states.items()})
        # By name and row id: the sum so far in the row's episode.
        self._open_sums: dict[str, dict[int, float]] = {name: {} for name in self}

    def to_json(self) -> dict[str, Any]:
        return {name: dataclasses.asdict(each) for name, each in self.items()}

    def was_any_broken(self) -> bool:
        """Whether some limit has been broken. Until then, the run goes as it would with none."""
        return any(each.log_size is not None for each in self.values())

    def add_training(self, steps: Steps, time: float, *, is_held: bool = False) -> None:
        """Takes in a trajectory, and adds to its `info` the columns that `with_penalties` needs."""
        for name, each in self.items():
            costs = steps.info[name][steps.playing]
            if each.per_episode:
                costs = self._follow_episodes(name, steps)
            excess = self._excess(name, steps)[steps.playing]
            each.add_training(costs, excess, steps.rewards[steps.playing], time, is_held)

    def add_to_log(self, log: Steps) -> None:
        """Adds the same columns to a log's steps `[N]`."""
        for name in (name for name, each in self.items() if each.per_episode):
            sums = _running_sums(costs := log.info[name], log.first, 0.0)
            log.info[_CHARGED + name] = _charged(costs, sums, self[name].limit)

    def with_penalties(self, steps: Steps) -> Steps:
        if not self.was_any_broken():
            return steps
        penalty = sum(each.value * self._excess(name, steps) for name, each in self.items())
        return steps.with_columns(rewards=np.float32(steps.rewards - penalty * steps.playing))

    def metrics(self) -> dict[str, float]:
        return {f"multiplier/{name}": each.value for name, each in self.items()}

    def _excess(self, name: str, steps: Steps) -> np.ndarray:
        if self[name].per_episode:
            return np.asarray(steps.info[_CHARGED + name])
        return np.asarray(steps.info[name] - self[name].limit)

    def _follow_episodes(self, name: str, steps: Steps) -> np.ndarray:
        """Adds the column of charged costs. Returns the sums of the episodes that are now over."""
        open_sums, streams = self._open_sums[name], steps.stream[0].tolist()
        costs, first = steps.info[name] * steps.playing, steps.first & steps.playing
        carried = np.array([open_sums.get(each, np.nan) for each in streams])
        sums = _running_sums(costs, first, np.nan_to_num(carried))
        open_sums.update(zip(streams, sums[-1].tolist(), strict=True))
        steps.info[_CHARGED + name] = _charged(costs, sums, self[name].limit)
        ended = np.vstack([carried, sums[:-1]])[first]
        return np.asarray(ended[~np.isnan(ended)])


def _running_sums(costs: np.ndarray, first: np.ndarray, carried: np.ndarray | float) -> np.ndarray:
    """Sums along time since each episode's `first` step, or on top of `carried` before any."""
    totals = np.cumsum(costs, axis=0, dtype=np.float64)
    times = np.arange(len(costs)).reshape(-1, *[1] * (costs.ndim - 1))
    starts = np.maximum.accumulate(np.where(first, times, -1), axis=0)
    before = np.take_along_axis(totals - costs, np.maximum(starts, 0), axis=0)
    return np.asarray(totals - np.where(starts >= 0, before, np.negative(carried)))


def _charged(costs: np.ndarray, sums: np.ndarray, limit: float) -> np.ndarray:
    """Returns each cost, with the part that leaves its episode within the limit reduced."""
    beyond = np.maximum(sums, limit) - np.maximum(sums - costs, limit)
    return np.asarray(beyond + _RATE_WITHIN_LIMIT * (costs - beyond), np.float32)


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(np.square(values, dtype=np.float64)))
