"""The policy in a run's `best/`."""

import math

from keras_a3c.console import warn
from keras_a3c.evaluation.rating import improves, solves
from keras_a3c.storage.checkpoint import Checkpoint, Rating, write_checkpoint
from keras_a3c.storage.reading import DamagedError
from keras_a3c.storage.run_folder import RunFolder


class BestPolicy:
    def __init__(self, folder: RunFolder, stop_at_score: float | None) -> None:
        self._folder, self.target = folder, stop_at_score
        self._rating: Rating | None = None
        try:
            self._rating = stored.rating if (stored := folder.best()) else None
        except DamagedError as error:
            warn(f"{error} The latest policy stands in, until an evaluation replaces it.")

    @property
    def score(self) -> float | None:
        """Its mean in evaluation. None if no evaluation has ended."""
        return self._rating.mean if self._rating else None

    @property
    def bar(self) -> float:
        """What a policy's mean, less its standard error, has to reach to take its place."""
        return self._rating.lower_bound if self._rating else -math.inf

    @property
    def solves(self) -> bool:
        return solves(self._rating, self.target)

    def is_beaten_by(self, rating: Rating) -> bool:
        return improves(rating, self._rating, self.target)

    def replace(self, policy: Checkpoint) -> None:
        write_checkpoint(self._folder.pinned(self._folder.best_file), policy)
        self._rating = policy.rating
