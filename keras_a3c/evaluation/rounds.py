"""A round of episodes: what the trainer asks the evaluator for, and what it can afford.

Evaluation is written as generators. One yields the weights that are to play, with a `Round` as
their task, and is sent the result. So the trainer can go on training in between.
"""

import math
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from keras_a3c.envs.batch import Episode
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream

MOST_EPISODES = 500  # that a policy plays for one purpose, unless `eval_episodes` asks for more


class Round(NamedTuple):
    """Episodes `first` up to `end` of one of the run's series of seeds."""

    stream: Stream
    first: int
    end: int
    fixed_so_far: int = 0  # the most fixed episodes that any policy has played


class RoundResult(NamedTuple):
    episodes: list[Episode]  # in the order of their seeds
    seconds: float
    cpu_seconds: float


_Result = TypeVar("_Result")
Procedure = Generator[Weights, RoundResult, _Result]


class Budget:
    """Asks for rounds, and keeps account of their cost.

    Attributes:
        left: what may still be spent, in seconds. A synchronous run counts steps instead, because
            the clock would make it unrepeatable.
    """

    def __init__(self, *, in_steps: bool) -> None:
        self.left, self._in_steps = 0.0, in_steps
        self._cost_of_an_episode = math.inf  # in the latest round
        self._most_fixed = 0

    def play(
        self, weights: Weights, stream: Stream, episodes: list[Episode], total: int
    ) -> Procedure[None]:
        """Adds to `episodes` until there are `total`, whatever that costs."""
        if len(episodes) >= total:
            return
        result = yield weights._replace(task=Round(stream, len(episodes), total, self._most_fixed))
        if stream == Stream.EVALUATION:
            self._most_fixed = max(self._most_fixed, total)
        episodes += result.episodes
        cost = sum(e.length for e in result.episodes) if self._in_steps else result.seconds
        self.left -= cost
        self._cost_of_an_episode = max(cost, 1e-9) / len(result.episodes)

    def affordable_episodes(self) -> int:
        return max(0, int(self.left / self._cost_of_an_episode))


def next_total(played: int, affordable: int) -> int | None:
    """Returns how many episodes there should be after another round, or None if it is no use.

    A round at most triples them, so that a settled question is not paid for much longer, and so
    that a wrong guess at an episode's cost does little harm.
    """
    more = min(affordable, 2 * played, MOST_EPISODES - played)
    return played + more if more >= max(2, played / 5) else None
