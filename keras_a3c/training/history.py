"""Records a run as it goes: CSV files, TensorBoard, videos, and the user's callbacks."""

from collections.abc import Mapping, Sequence

from keras_a3c.console import say
from keras_a3c.evaluation.schedule import crossed
from keras_a3c.evaluation.scores import Evaluation
from keras_a3c.runtime.report import Report
from keras_a3c.settings.config import Config
from keras_a3c.storage import atomic
from keras_a3c.storage.tables import EPISODE_COLUMNS, EVALUATION_COLUMNS, Table
from keras_a3c.training.events import EventLog
from keras_a3c.training.metrics import Metrics, tensorboard_tag
from keras_a3c.training.status import RunStatus
from keras_a3c.training.stopping import Callback, StopRequests


class History:
    """One history, however often the run is resumed."""

    def __init__(
        self, config: Config, status: RunStatus, callbacks: Sequence[Callback], stop: StopRequests
    ) -> None:
        folder, step = status.folder, status.step
        self.status, self.metrics = status, Metrics(step)
        self._episodes = Table(folder.episodes_file, EPISODE_COLUMNS, step)
        self._evaluations = Table(folder.evaluations_file, EVALUATION_COLUMNS, step)
        self._events = EventLog(folder.tensorboard, config, step)
        self._callbacks, self._stop = callbacks, stop
        self._stats_interval, self._stats_step = config.stats_interval, step
        self._latest: dict[str, float] = {}

    def add_report(self, report: Report) -> None:
        step, seconds = self.status.step, round(self.status.seconds(), 2)
        self._episodes.append(
            [(step, seconds, report.runner, e.score, e.length) for e in report.episodes]
        )
        for episode in report.episodes:
            self.metrics.add_episode(episode)
        self.metrics.add_seconds("runner", report.seconds)
        videos = self.status.folder.videos
        for index, recording in enumerate(report.recordings):
            videos.mkdir(exist_ok=True)
            atomic.write_bytes(videos / f"step-{step:09d}-{index}.mp4", recording.mp4)
            self._events.animation(step, "episode/video", recording.gif)

    def add_statistics_if_due(self, restarts: int) -> None:
        if crossed(self._stats_interval, self._stats_step, self.status.step):
            self._add_statistics(restarts)

    def add_evaluation(self, policy_step: int, policy_seconds: float, result: Evaluation) -> None:
        """Files an evaluation under the step that its policy is from."""
        row = (policy_step, round(policy_seconds, 2), result.mean, result.std, len(result.scores))
        self._evaluations.append([row])
        self._events.scalars(
            policy_step, {"evaluation/score": result.mean, "evaluation/std": result.std}
        )
        self._call_back({"evaluation_score": result.mean, "evaluation_step": policy_step})

    def finish(self, restarts: int) -> None:
        """Records the steps since the last statistics, and says where the time went."""
        if self.status.step > self._stats_step:
            self._add_statistics(restarts)
        if summary := self.metrics.time_summary():
            say(f"Time spent by {summary}.")

    def _add_statistics(self, restarts: int) -> None:
        self._stats_step = step = self.status.step
        means = self.metrics.take(step) | {"restarts": restarts}
        self._events.scalars(step, {tensorboard_tag(name): value for name, value in means.items()})
        self._call_back(means)
        self.status.write()

    def _call_back(self, news: Mapping[str, float]) -> None:
        self._latest |= {**news, "step": self.status.step, "seconds": self.status.seconds()}
        for callback in self._callbacks:
            self._stop.by_callback |= bool(callback(dict(self._latest)))
