"""Records a run as it goes: CSV files, TensorBoard, videos, and the user's callbacks."""

import collections
import math
from collections.abc import Mapping, Sequence

from keras_a3c.console import say, warn
from keras_a3c.evaluation.scores import collect
from keras_a3c.runtime.report import Report
from keras_a3c.storage import atomic
from keras_a3c.storage.tables import EPISODE_COLUMNS, EVALUATION_COLUMNS, Table
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.records.events import EventLog
from keras_a3c.training.records.metrics import Metrics, tensorboard_tag
from keras_a3c.training.selection.schedule import crossed
from keras_a3c.training.selection.selector import Candidate
from keras_a3c.training.status import RunStatus
from keras_a3c.training.stopping import Callback, StopRequests
from keras_a3c.training.verdict import NEVER_ENDS

# The user is warned if every environment has taken this many steps and no episode has ended.
_NO_EPISODE_WARNING_STEPS = 2000
_SCORES_KEPT = 1000  # of the latest training episodes, for the verdict


class History:
    """Writes a run's records. A resumed run continues them from its checkpoint's step."""

    def __init__(
        self, plan: Plan, status: RunStatus, callbacks: Sequence[Callback], stop: StopRequests
    ) -> None:
        config, folder, step = plan.config, status.folder, status.step
        self.scores: collections.deque[float] = collections.deque(maxlen=_SCORES_KEPT)
        self.status, self.metrics = status, Metrics(step)
        self._episodes = Table(lambda: folder.episodes_file, EPISODE_COLUMNS, step)
        self._evaluations = Table(lambda: folder.evaluations_file, EVALUATION_COLUMNS, step)
        self._events = EventLog(lambda: folder.tensorboard, config, step)
        self._callbacks, self._stop = callbacks, stop
        self._stats_interval, self._stats_step = config.stats_interval, step
        self._has_score = not plan.extensions.demands().has_no_one_score
        at_random = [] if plan.extensions.demands().hides_random_play else plan.random_episodes
        self._random_play = {"evaluation/random_play": collect(at_random).mean} if at_random else {}
        self._latest_stats: dict[str, float] = {}
        self._warned_topics = set(plan.probed.warnings)
        num_envs = config.num_runners * config.envs_per_runner * plan.kind.agents
        self._no_episode_warning_step = (
            math.inf if plan.kind.episode_limit else step + _NO_EPISODE_WARNING_STEPS * num_envs
        )

    def add_report(self, report: Report) -> None:
        """Records the episodes, warnings and videos that came with a runner's trajectory."""
        step, seconds = self.status.step, round(self.status.seconds(), 2)
        self._episodes.append(
            [(step, seconds, report.runner, e.score, e.length) for e in report.episodes]
        )
        self.metrics.add_report(report)
        self.scores.extend(episode.score for episode in report.episodes)
        warnings = dict(report.warnings)
        if step >= self._no_episode_warning_step and not self.metrics.recent_scores:
            warnings["no end"] = (
                f"No episode has ended in {_NO_EPISODE_WARNING_STEPS:,} steps. {NEVER_ENDS}"
            )
        for topic in warnings.keys() - self._warned_topics:
            self._warned_topics.add(topic)
            warn(warnings[topic])
        videos = self.status.folder.videos
        for index, recording in enumerate(report.recordings):
            videos.mkdir(exist_ok=True)
            atomic.write_bytes(videos / f"step-{step:09d}-{index}.mp4", recording.mp4)
            self._events.animation(step, "episode/video", recording.gif)

    def add_statistics_if_due(self, restarts: int) -> None:
        if crossed(self._stats_interval, self._stats_step, self.status.step):
            self._add_statistics(restarts)

    def add_evaluation(self, candidate: Candidate, scalars: Mapping[str, float]) -> None:
        """Records an evaluation at the step of the evaluated weights, not at the current step."""
        step, result = candidate.weights.step, collect(candidate.episodes)
        row = (step, round(candidate.seconds, 2), result.mean, result.std, len(result.scores))
        self._evaluations.append([row])
        self.metrics.latest_evaluation = result.mean if self._has_score else None
        self._events.scalars(
            step,
            (
                {"evaluation/score": result.mean, "evaluation/std": result.std}
                if self._has_score
                else {}
            )
            | {f"evaluation_info/{name}": mean for name, mean in result.info.items()}
            | self._random_play
            | dict(scalars),
        )
        self._run_callbacks(
            {
                **scalars,
                **({"evaluation_score": result.mean} if self._has_score else {}),
                "evaluation_step": step,
                "evaluation_episodes": len(result.scores),
            }
        )

    def add_baseline(self) -> None:
        """Draws the baseline's score in the test as a level line, from the start to the end."""
        if (baseline := self.status.best.baseline) and self._has_score:
            for step in (0, self.status.step):
                self._events.scalars(step, {"evaluation/baseline": baseline.mean})

    def finish(self, restarts: int) -> None:
        """Records the statistics of the last, partial interval, and prints where the time went."""
        if self.status.step > self._stats_step:
            self._add_statistics(restarts)
        if summary := self.metrics.time_summary():
            say(f"Time spent by {summary}.")

    def _add_statistics(self, restarts: int) -> None:
        self._stats_step = step = self.status.step
        means = self.metrics.end_interval(step) | {"restarts": restarts}
        if not self._has_score:
            means.pop("score", None)
        self._events.scalars(step, {tensorboard_tag(name): value for name, value in means.items()})
        self._run_callbacks(means)
        self.status.write()

    def _run_callbacks(self, stats: Mapping[str, float]) -> None:
        self._latest_stats |= {**stats, "step": self.status.step, "seconds": self.status.seconds()}
        for callback in self._callbacks:
            self._stop.by_callback |= bool(callback(dict(self._latest_stats)))
