"""Records a run as it goes: CSV files, TensorBoard, videos, and the user's callbacks."""

import time
from collections.abc import Callable, Mapping, Sequence

from keras_a3c.runtime.runner import Report
from keras_a3c.serving.scores import Evaluation
from keras_a3c.storage import atomic
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.storage.tables import EPISODE_COLUMNS, EVALUATION_COLUMNS, Table
from keras_a3c.training.events import EventLog
from keras_a3c.training.metrics import Metrics, tensorboard_tag
from keras_a3c.training.plan import Plan

Callback = Callable[[Mapping[str, float]], object]


class History:
    """One history, however often the run is resumed.

    Attributes:
        stop_requested: a callback has returned True.
    """

    def __init__(
        self, plan: Plan, folder: RunFolder, started: float, callbacks: Sequence[Callback]
    ) -> None:
        step = plan.first_step
        self._origin = started - (plan.resumed.seconds if plan.resumed else 0.0)
        self._videos = folder.videos
        self._episodes = Table(folder.episodes_file, EPISODE_COLUMNS, step)
        self._evaluations = Table(folder.evaluations_file, EVALUATION_COLUMNS, step)
        self._events = EventLog(folder.tensorboard, plan.config, step)
        self._callbacks = callbacks
        self._latest: dict[str, float] = {}
        self.metrics = Metrics(step)
        self.stop_requested = False

    def seconds(self) -> float:
        """The time that the run has taken, over all its invocations."""
        return time.monotonic() - self._origin

    def add_report(self, step: int, report: Report) -> None:
        seconds = round(self.seconds(), 2)
        self._episodes.append(
            [(step, seconds, report.runner, e.score, e.length) for e in report.episodes]
        )
        for episode in report.episodes:
            self.metrics.add_episode(episode)
        self.metrics.add_seconds("runner", report.seconds)
        for index, recording in enumerate(report.recordings):
            self._videos.mkdir(exist_ok=True)
            atomic.write_bytes(self._videos / f"step-{step:09d}-{index}.mp4", recording.mp4)
            self._events.animation(step, "episode/video", recording.gif)

    def add_statistics(self, step: int, restarts: int) -> None:
        means = self.metrics.take(step) | {"restarts": restarts}
        self._events.scalars(step, {tensorboard_tag(name): value for name, value in means.items()})
        self._call_back(step, means)

    def add_evaluation(
        self, step: int, policy_step: int, policy_seconds: float, result: Evaluation
    ) -> None:
        """Files an evaluation, which ended at `step`, under the step that its policy is from."""
        row = (policy_step, round(policy_seconds, 2), result.mean, result.std, len(result.scores))
        self._evaluations.append([row])
        self._events.scalars(
            policy_step, {"evaluation/score": result.mean, "evaluation/std": result.std}
        )
        self._call_back(step, {"evaluation_score": result.mean, "evaluation_step": policy_step})

    def _call_back(self, step: int, news: Mapping[str, float]) -> None:
        self._latest |= {**news, "step": step, "seconds": self.seconds()}
        for callback in self._callbacks:
            self.stop_requested |= bool(callback(dict(self._latest)))
