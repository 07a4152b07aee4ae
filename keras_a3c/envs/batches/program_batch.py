"""A batch of `exec:` programs, which all compute their steps at the same time."""

from collections.abc import Mapping

import numpy as np

from keras_a3c.envs.batches.gymnasium_batch import GymnasiumBatch


class ProgramBatch(GymnasiumBatch):
    """Sends every program its action before it waits for any. No wrapper changes an action."""

    def _step_copies(self, actions: Mapping[str, np.ndarray]) -> None:
        for row in self.playing.nonzero()[0].tolist():
            self.envs[row].unwrapped.send_action(self._reader.spaces.action_at(actions, row))
        super()._step_copies(actions)
