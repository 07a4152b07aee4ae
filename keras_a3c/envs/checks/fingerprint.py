"""A few numbers from seeded random play, by which a resumed run notices a changed environment."""

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Step
from keras_a3c.envs.spaces.leaves import Arrays

_TOLERANCE = 1e-5  # relative, for the rounding of another machine


class Fingerprint:
    """Notes the rewards, the endings and the observation after 1, 2, 4, 8, ... steps.

    How many steps random play takes depends on the clock, so only the notes that two fingerprints
    both have are compared.
    """

    def __init__(self) -> None:
        self.notes: list[list[float]] = []
        self._steps, self._rewards, self._episodes = 0, 0.0, 0

    def add(self, step: Step, observations: Arrays) -> None:
        self._steps += 1
        self._rewards += sum(x / row for row, x in enumerate(step.rewards.tolist(), start=1))
        self._episodes += len(step.episodes)
        if self._steps.bit_count() == 1:
            # The weights differ, so that the sum changes if two numbers change places.
            sums = (x.ravel() @ (1 / np.arange(1, x.size + 1)) for x in observations.values())
            self.notes.append([self._rewards, self._episodes, float(sum(sums))])

    def differs_from(self, notes: list[list[float]]) -> bool:
        count = min(len(notes), len(self.notes))
        return not np.allclose(notes[:count], self.notes[:count], rtol=_TOLERANCE)
