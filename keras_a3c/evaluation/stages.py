"""An evaluation in up to three stages, so that it can end once its outcome is settled."""

import time
from collections.abc import Callable, Iterable

from keras_a3c.envs.batch import Episode
from keras_a3c.evaluation.rating import Rated, awaits_confirmation, rate, screening_episodes
from keras_a3c.evaluation.schedule import fixed_interval
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.config import Config


class Stages:
    """A few of the fixed episodes, the rest of them, and fresh ones if the policy has passed."""

    def __init__(
        self, config: Config, seeds: list[int], play: Callable[[list[int]], Iterable[Episode]]
    ) -> None:
        """`seeds` are those of the fixed episodes, and `play` plays one episode for each seed."""
        self._seed, self._target = config.seed, config.stop_at_score
        self._seeds, self._play = seeds, play
        self._at_first = len(seeds) if fixed_interval(config) else screening_episodes(len(seeds))
        self._step: int | None = None  # of a policy with a stage left to play
        self._fixed: list[Episode] = []
        self._started = 0.0

    def play_next(self, step: int) -> Rated:
        """Plays the next stage for the policy of `step`, and rates all that it has played."""
        if step != self._step:
            self._fixed, self._started = [], time.process_time()
        played, count, fresh = len(self._fixed), len(self._seeds), []
        if played < count:
            episodes = self._play(self._seeds[played : count if played else self._at_first])
            self._fixed += [e._replace(number=played + e.number) for e in episodes]
        else:
            fresh = list(self._play(derive_seeds(self._seed, Stream.CONFIRMATION, count, step)))
        rated = rate(self._fixed, fresh, time.process_time() - self._started)
        partial = len(self._fixed) < count
        self._step = step if partial or awaits_confirmation(rated.rating, self._target) else None
        return rated._replace(partial=partial)
