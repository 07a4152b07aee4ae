"""Plays the episodes behind a score, also where they come from recorded data or are very long."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence

from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.closing import NewChildren
from keras_a3c.envs.policies import BatchActor, BatchPolicy
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY, THOROUGH, seeds_repeat
from keras_a3c.evaluation import episodes
from keras_a3c.seeds import seeded_globals

# The longest episode that is played to its end, if it has no limit. A year has 105,120 steps of
# five minutes.
LONGEST_EPISODE = 250_000


class EpisodePlayer:
    """Owns a batch of environments, which it may close and make again.

    Attributes:
        in_sequence: whether an episode depends on those that its copy played before it. Copies
            side by side would then all play the first day of the data, so one plays every episode.
    """

    def __init__(self, envs: EnvBatch, seed: int) -> None:
        """`seed` is what the global generators had when `envs` was made."""
        self.envs, self._seed, self._is_open = envs, seed, True
        self.in_sequence = False
        self._step_cap: int | None = None  # until an episode has shown whether long ones end

    def find_order(self, policy: BatchPolicy, seeds: Sequence[int]) -> None:
        """Sets `in_sequence`, by letting the policy play the openings of a few episodes twice."""
        if self.envs.spec.factory.is_built_in:
            return
        tried = list(itertools.islice(itertools.cycle(seeds), SEEDS_TO_REPLAY))
        self.in_sequence = not seeds_repeat(
            self.envs, tried, BatchActor(policy, self.envs), extent=THOROUGH
        )
        if self.in_sequence:
            self.rewind()

    def rewind(self) -> None:
        """Makes one new copy of the environment, which begins at the start of its data."""
        self.close()
        with seeded_globals(self._seed):
            spec = dataclasses.replace(self.envs.spec, size=1, children=NewChildren())
            self.envs, self._is_open = open_batch(spec), True

    def play(self, policy: BatchPolicy, seeds: Sequence[int]) -> Iterator[Episode]:
        """Plays one episode for each seed, and yields them as they end.

        The first episode to reach `STEP_CAP` is played alone, for up to `LONGEST_EPISODE` steps.
        If it then ends, episodes are long but not endless, and from then on all get so many steps.
        """
        unplayed = dict(enumerate(seeds))
        while unplayed:
            number: int | None = next(iter(unplayed))
            if not self.in_sequence:
                number = yield from self._play_side_by_side(policy, unplayed)
            if number is None:
                return
            if episode := self._play_alone(policy, number, unplayed[number]):
                del unplayed[number]
                yield episode

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.envs.close()

    def _play_side_by_side(
        self, policy: BatchPolicy, unplayed: dict[int, int]
    ) -> Generator[Episode, None, int | None]:
        """Takes each episode that ends out of `unplayed`.

        If one is cut before it is known whether long episodes end, it stops, and returns that
        one's number. Any others that were under way have to begin again.
        """
        with contextlib.closing(self._play(policy, unplayed, self._step_cap)) as played:
            for episode in played:
                if episode.cut and self._step_cap is None:
                    return episode.number
                del unplayed[episode.number]
                yield episode
        return None

    def _play_alone(self, policy: BatchPolicy, number: int, seed: int) -> Episode | None:
        """Returns None if it has shown that episodes are endless, and has to be played again."""
        [episode] = self._play(policy, {number: seed}, self._step_cap or LONGEST_EPISODE)
        if self._step_cap is None and episode.length >= episodes.STEP_CAP:
            self._step_cap = episodes.STEP_CAP if episode.cut else LONGEST_EPISODE
            return None if episode.cut else episode
        return episode

    def _play(
        self, policy: BatchPolicy, seeds: dict[int, int], step_cap: int | None
    ) -> Generator[Episode, None, None]:
        """`seeds` are by the number that each episode is to have."""
        numbers, own_seeds = list(seeds), list(seeds.values())
        played = episodes.play_episodes(policy, self.envs, own_seeds, step_cap)
        with contextlib.closing(played):
            yield from (episode._replace(number=numbers[episode.number]) for episode in played)
