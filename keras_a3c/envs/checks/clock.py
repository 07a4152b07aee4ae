"""What random play shows of an environment's clock: its mean step, or that it should have one."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import numpy as np

from keras_a3c.alarm import time_limit
from keras_a3c.envs.batches.episode_tracker import Episode, Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.simulations.base import ELAPSED_KEY, CallingEnv
from keras_a3c.envs.simulations.clock import durations
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.errors import ConfigError
from keras_a3c.settings.option import AUTO

# The mean is that of a fixed number of steps, so that it does not depend on the machine's speed.
_STEPS, _STEPS_IF_SLOW = 500, 20
_FACTOR_WHILE_NO_TIME_PASSES = 10
_PLAYS_OF_ONE_SEED = 4


@dataclasses.dataclass
class ClockCheck:
    """Checks how long the steps of random play take, and finds the mean of the first ones.

    Attributes:
        name: as in `Clock`.
        may_appear: the environment is a simulation, whose first step shows whether it has a clock.
    """

    name: str | None = None
    may_appear: bool = False
    _steps: int = 0
    _total: float = 0.0
    _count: int = 0

    @classmethod
    def of(cls, envs: EnvBatch, asked: Any) -> Self:
        """`asked` is the value of `--elapsed`."""
        if asked is not AUTO:
            return cls(asked)
        return cls(may_appear=any(isinstance(each.unwrapped, CallingEnv) for each in envs.copies))

    def seed_for(self, seed: int) -> int:
        """Returns the seed of random play. Runs with any seed are to get the same time unit."""
        return 0 if self.name or self.may_appear else seed

    def needs_steps(self, *, is_slow: bool = False) -> bool:
        wanted = _STEPS_IF_SLOW if is_slow else _STEPS
        factor = 1 if self._total else _FACTOR_WHILE_NO_TIME_PASSES
        return self.name is not None and self._steps < wanted * factor

    def add(self, step: Step, playing: np.ndarray) -> None:
        if self.may_appear and any(ELAPSED_KEY in info for info in step.infos.values()):
            self.name = ELAPSED_KEY
        if self.name is None:
            return
        elapsed = durations(self.name, step.infos, playing)
        if self.needs_steps():
            counted = playing & ~step.terminated  # nothing is discounted after a termination
            self._steps, self._count = self._steps + 1, self._count + int(counted.sum())
            self._total += float(elapsed[counted].sum())

    def settings(self, given: Collection[str]) -> dict[str, Any]:
        """Returns the settings that follow, but for those that the user has `given`."""
        chosen: dict[str, Any] = {"elapsed": self.name} if self.name else {}
        if self._count and "time_unit" not in given:
            if not self._total:
                raise ConfigError(
                    f"By info[{self.name!r}], no time passed in {self._steps:,} steps of random "
                    "play. If that is right, give the length of a usual step as --time_unit."
                )
            chosen["time_unit"] = float(f"{self._total / self._count:.10g}")
        return {name: value for name, value in chosen.items() if name not in given}


def missing_clock_warning(
    envs: EnvBatch,
    episodes: Sequence[Episode],
    seed: int,
    act: Callable[[np.ndarray], Arrays],
    timeout: float | None,
) -> str | None:
    """Warns if the actions decide how many steps there are until the episode is truncated.

    Args:
        episodes: those of random play, in an environment whose seeds repeat.
        act: plays other actions each time that a seed is played.
    """
    lengths = {each.length for each in episodes if each.truncated}
    if len(lengths) < 2:
        return None
    of_one_seed, cap = set[int](), 2 * max(lengths)
    for _ in range(_PLAYS_OF_ONE_SEED):
        with time_limit(timeout):
            envs.start([seed], endless=False, step_cap=cap)
        while envs.playing.any():
            with time_limit(timeout):
                ended = envs.step(act(np.zeros(len(envs.first), np.float32))).episodes
            of_one_seed.update(x.length for x in ended if x.truncated and x.length < cap)
        if len(of_one_seed) > 1:
            break
    else:
        return None
    remedy = "put each step's duration into its info, and name that with --elapsed=NAME"
    if any(isinstance(each.unwrapped, CallingEnv) for each in envs.copies):
        remedy = "give the simulation's time with each request for an action"
    elif names := list(episodes[0].info):
        remedy += f". Its info has {', '.join(map(repr, names)):.200}"
    return (
        f"Episodes are truncated after {min(lengths):,} to {max(lengths):,} steps, depending on "
        "the actions. The agent learns to earn the most per step, which need not be the most per "
        f"episode. If steps take different times, {remedy}. --elapsed=none silences this."
    )
