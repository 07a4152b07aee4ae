"""The policy in a run's `best/`, and its score."""

import dataclasses

from keras_a3c.console import warn
from keras_a3c.evaluation.scores import Evaluation, as_score
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint, Score, write_checkpoint
from keras_a3c.storage.reading import DamagedError
from keras_a3c.storage.run_folder import RunFolder

# A resumed run may change these settings, which makes a stored test or confirmation invalid.
_TEST_SETTINGS = ("greedy", "max_episode_length", "opponent")


class BestPolicy:
    """Reads and writes `best/policy.npz`.

    Attributes:
        policy: the best policy, or None until the first evaluation has ended.
        score: its test score, or None until it has been tested.
        test: the test's episodes, if they were played since the run last resumed.
    """

    def __init__(self, folder: RunFolder, config: ResolvedConfig) -> None:
        self._folder, self._config = folder, config
        self.policy: Checkpoint | None = None
        self.score: Score | None = None
        self.test: Evaluation | None = None
        try:
            self.policy = folder.best()
        except DamagedError as error:
            warn(f"{error} The latest policy stands in, until an evaluation replaces it.")
        if self.policy and all(
            getattr(self.policy.info.config, name) == getattr(config, name)
            for name in _TEST_SETTINGS
        ):
            self.score = self.policy.score
        elif self.policy:
            self.policy = dataclasses.replace(self.policy, confirmed=None)

    @property
    def solves(self) -> bool:
        """Whether the best policy has been confirmed to reach `stop_at_score`."""
        confirmed = self.policy.confirmed if self.policy else None
        target = self._config.stop_at_score
        return confirmed is not None and target is not None and confirmed >= target

    def replace(self, policy: Checkpoint) -> None:
        write_checkpoint(self._folder.pinned(self._folder.best_file), policy)
        self.policy, self.score = policy, policy.score

    def record_test(self, test: Evaluation) -> None:
        """Stores the test's score with the policy, and the settings that it was tested under."""
        assert self.policy is not None
        info = dataclasses.replace(self.policy.info, config=self._config)
        self.replace(dataclasses.replace(self.policy, info=info, score=as_score(test)))
        self.test = test
