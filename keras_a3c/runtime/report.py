"""What a runner sends to the trainer."""

from typing import Any, NamedTuple

from keras_a3c.envs.batch import Episode
from keras_a3c.envs.info import Means
from keras_a3c.envs.validation import Warnings
from keras_a3c.envs.video import Recording
from keras_a3c.model.moments import Seen


class Report(NamedTuple):
    runner: int
    version: int  # of the weights that it played with
    steps: int  # agent steps, over all its rows
    payload: Any  # a trajectory, or what the algorithm made of it
    moments: Seen
    episodes: list[Episode]
    reward_per_step: float
    info_means: Means  # of the numbers in each step's `info`
    warnings: Warnings
    recordings: list[Recording]
    seconds: dict[str, float]  # where its time went since the last report
