"""What a runner sends to the trainer."""

from typing import Any, NamedTuple

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.info import Means
from keras_a3c.envs.spaces.validation import Warnings
from keras_a3c.envs.video import Recording
from keras_a3c.model.moments import NormalizerUpdates


class Report(NamedTuple):
    """One trajectory's data for learning, and its statistics for the logs."""

    runner: int  # the runner's index
    version: int  # of the weights that the runner played with
    steps: int  # agent steps, summed over the rows
    payload: Any  # a trajectory, or what the algorithm made of it
    moments: NormalizerUpdates
    episodes: list[Episode]
    reward_per_step: float
    info_means: Means  # of the numbers in each step's `info`
    warnings: Warnings
    recordings: list[Recording]
    seconds: dict[str, float]  # the runner's time by activity, since the last report
    extra: Any = None  # what a `RunnerHook` made of the trajectory
