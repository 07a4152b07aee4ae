"""Plays evaluation episodes, with the extra care that recorded data and very long episodes need."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.checks.repeatability import SEEDS_TO_REPLAY, THOROUGH, seeds_repeat
from keras_a3c.envs.closing import NewChildren
from keras_a3c.envs.policies import BatchActor, BatchPolicy, Opposition
from keras_a3c.evaluation import episodes
from keras_a3c.evaluation.step_recorder import Wanted
from keras_a3c.seeds import seeded_globals

# The longest episode without a time limit that is played to its end. It leaves room for a simulated
# year, which has 105,120 steps of five minutes.
LONGEST_EPISODE = 250_000


class EpisodePlayer:
    """Plays episodes on a batch of environments, which it owns and may close and make again.

    Attributes:
        sequential: whether an episode depends on the episodes that its copy played before, as in
            an environment that steps through recorded data. Parallel copies would then all play
            the first day of the data, so a single copy plays every episode, in order.
        position: how many episodes the batch has played since it was made.
    """

    def __init__(self, envs: EnvBatch, seed: int, wanted: Wanted | None = None) -> None:
        """`seed` is the seed that `random` and `np.random` had when `envs` was made."""
        self.envs, self._seed, self._is_open = envs, seed, True
        self.sequential, self.position, self._wanted = False, 0, wanted
        # None until an episode has reached `STEP_CAP`, and so shown whether long episodes end.
        self._step_cap: int | None = None

    def detect_sequential(self, policy: BatchPolicy, seeds: Sequence[int]) -> None:
        """Sets `sequential`, by playing the first steps of a few episodes twice, and comparing."""
        if self.envs.spec.factory.is_built_in:
            return
        trial_seeds = list(itertools.islice(itertools.cycle(seeds), SEEDS_TO_REPLAY))
        self.sequential = not seeds_repeat(
            self.envs, trial_seeds, BatchActor(policy, self.envs), extent=THOROUGH
        )
        if self.sequential:
            self.rewind()

    def rewind(self) -> None:
        """Replaces the batch with one new copy, which begins at the start of its data."""
        self._reopen(size=1)

    def drop_preprocessor(self) -> None:
        """Replaces the batch with a new one that gives the environment's own observations."""
        self._reopen(preprocessor=None)

    def play(
        self, policy: BatchPolicy, seeds: Sequence[int], opposition: Opposition | None = None
    ) -> Iterator[Episode]:
        """Plays one episode for each seed, and yields them as they end.

        The first episode to reach `STEP_CAP` is played alone, for up to `LONGEST_EPISODE` steps. If
        it ends within that, the environment's episodes are long but finite, and all later episodes
        may be that long. If it does not, they count as endless, and all are cut at `STEP_CAP`.
        """
        unplayed = dict(enumerate(seeds))
        while unplayed:
            number: int | None = next(iter(unplayed))
            if not self.sequential:
                number = yield from self._play_in_parallel(policy, opposition, unplayed)
            if number is None:
                return
            if episode := self._play_alone(policy, opposition, number, unplayed[number]):
                del unplayed[number]
                yield episode

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.envs.close()

    def _reopen(self, **changes: Any) -> None:
        self.close()
        with seeded_globals(self._seed):
            spec = dataclasses.replace(self.envs.spec, children=NewChildren(), **changes)
            self.envs, self._is_open, self.position = open_batch(spec), True, 0

    def _play_in_parallel(
        self, policy: BatchPolicy, opposition: Opposition | None, unplayed: dict[int, int]
    ) -> Generator[Episode, None, int | None]:
        """Plays the `unplayed` episodes on all copies, and removes each from `unplayed` as it ends.

        If an episode is cut before it is known whether long episodes end, this stops and returns
        that episode's number. The other unfinished episodes then have to start again.
        """
        with contextlib.closing(self._play(policy, opposition, unplayed, self._step_cap)) as played:
            for episode in played:
                if episode.cut and self._step_cap is None:
                    return episode.number
                del unplayed[episode.number]
                yield episode
        return None

    def _play_alone(
        self, policy: BatchPolicy, opposition: Opposition | None, number: int, seed: int
    ) -> Episode | None:
        """Plays one episode, and sets `_step_cap` if it is the first to reach `STEP_CAP`.

        Returns None if that first episode proves endless, because it then has to be played again
        with the shorter cap.
        """
        [episode] = self._play(
            policy, opposition, {number: seed}, self._step_cap or LONGEST_EPISODE
        )
        if self._step_cap is None and episode.length >= episodes.STEP_CAP:
            self._step_cap = episodes.STEP_CAP if episode.cut else LONGEST_EPISODE
            return None if episode.cut else episode
        return episode

    def _play(
        self,
        policy: BatchPolicy,
        opposition: Opposition | None,
        seeds: dict[int, int],
        step_cap: int | None,
    ) -> Generator[Episode, None, None]:
        """Plays the episodes in `seeds`, which maps each episode's number to its seed."""
        numbers, episode_seeds = list(seeds), list(seeds.values())
        if opposition:
            opposition = opposition._replace(turns=[opposition.turns[each] for each in numbers])
        played = episodes.play_episodes(
            policy, self.envs, episode_seeds, step_cap, self._wanted, opposition
        )
        with contextlib.closing(played):
            for episode in played:
                position = None if episode.opening is None else self.position
                self.position += 1
                yield episode._replace(number=numbers[episode.number], position=position)
