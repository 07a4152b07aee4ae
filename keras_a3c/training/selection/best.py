"""The policy in a run's `best/`, and its score."""

import dataclasses
from typing import NamedTuple

from keras_a3c.console import warn
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.evaluation.baseline import Baseline
from keras_a3c.evaluation.scores import Evaluation, as_score
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint, Score, write_checkpoint
from keras_a3c.storage.reading import DamagedError
from keras_a3c.storage.run_folder import RunFolder

# A resumed run may change these settings, which makes a stored test or confirmation invalid.
_TEST_SETTINGS = ("greedy", "max_episode_length", "opponent")


class Tested(NamedTuple):
    """The test of a run's best policy."""

    result: Evaluation
    episodes: list[Episode]
    reused: int = 0  # how many were on recorded data that had a part in choosing the policy


class BestPolicy:
    """Reads and writes `best/policy.npz`.

    Attributes:
        policy: the best policy, or None until the first evaluation has ended.
        score: its test score, or None until it has been tested.
        test: the test, if it was played since the run last resumed.
    """

    def __init__(
        self, folder: RunFolder, config: ResolvedConfig, *, env_has_changed: bool = False
    ) -> None:
        self._folder, self._config, self._env_has_changed = folder, config, env_has_changed
        self.policy: Checkpoint | None = None
        self.score: Score | None = None
        self.test: Tested | None = None
        try:
            self.policy = folder.best()
        except DamagedError as error:
            warn(f"{error} The latest policy stands in, until an evaluation replaces it.")
        if self.policy is None:
            return
        before, now = self.policy.info.config, self.config
        if env_has_changed or any(getattr(before, x) != getattr(now, x) for x in _TEST_SETTINGS):
            self.policy = dataclasses.replace(self.policy, confirmed=None)
        else:
            self.score = self.policy.score

    @property
    def config(self) -> ResolvedConfig:
        """The run's settings. If they leave `greedy` open, it is as the best policy was chosen."""
        samples = self.policy is not None and not self.policy.info.config.greedy
        return self._config.with_greedy_decided(samples=samples)

    @property
    def baseline(self) -> Baseline | None:
        """The comparison with a baseline that belongs to `score`, if there was one."""
        stored = self.score and self.policy and self.policy.comparison
        return Baseline.from_json(stored) if stored else None

    @property
    def solves(self) -> bool:
        """Whether the best policy has been confirmed to reach `stop_at_score`."""
        confirmed = self.policy.confirmed if self.policy else None
        target = self._config.stop_at_score
        return confirmed is not None and target is not None and confirmed >= target

    def erase_outdated_test(self) -> None:
        """Call it before the first checkpoint, after which a change of environment is not known."""
        if self.policy and self._env_has_changed:
            self.replace(dataclasses.replace(self.policy, score=None, comparison=None))

    def replace(self, policy: Checkpoint) -> None:
        write_checkpoint(self._folder.pinned(self._folder.best_file), policy)
        self.policy, self.score = policy, policy.score

    def record_test(self, test: Tested) -> None:
        """Stores the test's score with the policy, and the settings that it was tested under."""
        assert self.policy is not None
        info, baseline = (
            dataclasses.replace(self.policy.info, config=self.config),
            test.result.baseline,
        )
        comparison = dataclasses.asdict(baseline) if baseline else None
        score, self.test = as_score(test.result), test
        self.replace(
            dataclasses.replace(self.policy, info=info, score=score, comparison=comparison)
        )
