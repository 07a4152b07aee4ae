"""A request to the evaluator names a range of episodes for one policy to play.

Evaluation logic is written as generators, called procedures. A procedure yields the `Weights` that
are to play, with an `EvaluationRequest` as their task, and is later sent the `EvaluationResult`.
The trainer can therefore go on training while a request is played.
"""

import math
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream

# The most episodes that a policy plays from one stream of seeds, unless `eval_episodes` is larger.
MAX_EPISODES = 500


class EvaluationRequest(NamedTuple):
    """The episodes `range(first, end)` of one of the run's streams of seeds."""

    stream: Stream
    first: int
    end: int
    # In recorded data, where the stream's first episode is. Only the policy may start later.
    start: int = 0
    evaluators: int = 1  # how many share the episodes
    of_baseline: bool = False  # the run's baseline plays, in place of the weights
    samples: bool = False  # the policy samples its actions, in a run that left `greedy` open


class EvaluationResult(NamedTuple):
    episodes: list[Episode]  # in the order of their seeds
    seconds: float = 0.0  # decides only how many processes share later requests
    can_be_shared: bool = True  # False if the episodes have to be played in order


_Result = TypeVar("_Result")
Procedure = Generator[Weights, EvaluationResult, _Result]


class Budget:
    """Requests episodes, and counts their steps against `left`.

    As in training, each agent's action is a step.

    Attributes:
        left: how many steps may still be played.
        spent: how many have been played in all.
        max_fixed: the most fixed episodes that any policy has played.
        group: totals are rounded up to a multiple of this, so that a game's seats count alike.
    """

    def __init__(self, max_fixed: int = 0) -> None:
        self.left, self.spent = 0.0, 0
        self._episode_cost = math.inf  # the mean over the latest request
        self.max_fixed, self.group = max_fixed, 1

    def play(
        self,
        weights: Weights,
        stream: Stream,
        episodes: list[Episode],
        total: int,
        *,
        samples: bool = False,
    ) -> Procedure[None]:
        """Extends `episodes` to `total` in one request, even if that exceeds the budget."""
        if len(episodes) >= (total := total + -total % self.group):
            return
        # Fresh episodes take the recorded data that follows the fixed ones.
        start = 0 if stream == Stream.EVALUATION else self.max_fixed
        task = EvaluationRequest(stream, len(episodes), total, start, samples=samples)
        result = yield weights._replace(task=task)
        if stream == Stream.EVALUATION:
            self.max_fixed = max(self.max_fixed, total)
        episodes += result.episodes
        cost = sum(max(episode.agent_steps, episode.length) for episode in result.episodes)
        self.left, self.spent = self.left - cost, self.spent + cost
        self._episode_cost = cost / len(result.episodes)

    def affordable_episodes(self) -> int:
        return max(0, int(self.left / self._episode_cost))


def next_total(played: int, affordable: int) -> int | None:
    """Returns the total number of episodes after the next request, or None to stop playing.

    A request at most triples the total. Few episodes are then wasted after a comparison has become
    clear, and a wrong estimate of an episode's cost does little harm. A request that would add less
    than a fifth, or only one episode, is not worth playing.
    """
    more = min(affordable, 2 * played, MAX_EPISODES - played)
    return played + more if more >= max(2, played / 5) else None
