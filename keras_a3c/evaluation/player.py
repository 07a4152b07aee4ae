"""Plays the episodes behind a score, also where they come from recorded data or are very long."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence

from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.batch_kinds import open_batch
from keras_a3c.envs.closing import NewChildren
from keras_a3c.envs.repeatability import SEEDS_TO_REPLAY, seeds_repeat
from keras_a3c.evaluation.episodes import BatchActor, play_episodes
from keras_a3c.seeds import seeded_globals
from keras_a3c.serving.policy import Stepper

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
        self._has_tried_a_long_episode = False
        self._step_cap: int | None = None

    def find_order(self, stepper: Stepper, seeds: Sequence[int], *, greedy: bool) -> None:
        """Sets `in_sequence`, by letting the policy play the openings of a few episodes twice."""
        tried = list(itertools.islice(itertools.cycle(seeds), SEEDS_TO_REPLAY))
        self.in_sequence = not seeds_repeat(
            self.envs, tried, BatchActor(stepper, self.envs, greedy)
        )
        if self.in_sequence:
            self.rewind()

    def rewind(self) -> None:
        """Makes one new copy of the environment, which begins at the start of its data."""
        self.close()
        with seeded_globals(self._seed):
            spec = dataclasses.replace(self.envs.spec, size=1, children=NewChildren())
            self.envs, self._is_open = open_batch(spec), True

    def play(self, stepper: Stepper, seeds: Sequence[int], *, greedy: bool) -> Iterator[Episode]:
        """Plays one episode for each seed, and yields them as they end.

        The first time that an episode is cut, it is played again alone, for up to
        `LONGEST_EPISODE` steps. If it then ends, episodes are long but not endless, and from then
        on all get so many steps.
        """
        unplayed = dict(enumerate(seeds))
        while unplayed:
            with contextlib.closing(self._play(stepper, unplayed, greedy, self._step_cap)) as games:
                for episode in games:
                    if episode.cut and not self._has_tried_a_long_episode:
                        break
                    del unplayed[episode.number]
                    yield episode
            if unplayed:
                self._has_tried_a_long_episode = True
                alone = {episode.number: unplayed[episode.number]}
                [episode] = self._play(stepper, alone, greedy, LONGEST_EPISODE)
                if not episode.cut:
                    self._step_cap = LONGEST_EPISODE
                    del unplayed[episode.number]
                    yield episode

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.envs.close()

    def _play(
        self, stepper: Stepper, seeds: dict[int, int], greedy: bool, step_cap: int | None
    ) -> Generator[Episode, None, None]:
        """`seeds` are by the number that each episode is to have."""
        together = [[pair] for pair in seeds.items()] if self.in_sequence else [list(seeds.items())]
        for pairs in together:
            numbers, own_seeds = zip(*pairs, strict=True)
            played = play_episodes(stepper, self.envs, own_seeds, greedy=greedy, step_cap=step_cap)
            yield from (episode._replace(number=numbers[episode.number]) for episode in played)
