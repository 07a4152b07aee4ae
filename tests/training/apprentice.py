"""Runs the real trainer and a real runner in one process, which is quick and repeatable."""

import contextlib
import math
import tempfile
import types

from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import collect
from keras_a3c.evaluation.step_recorder import Wanted
from keras_a3c.runtime.interface import HeartbeatCounter
from keras_a3c.runtime.runner import Runner
from keras_a3c.settings.limits import limits_of
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.extensions import first_of
from keras_a3c.training.records.history import History
from keras_a3c.training.status import RunStatus
from keras_a3c.training.trainer import Trainer
from keras_a3c.training.workers import Workers, runner_seeds
from tests.lab import Lab, imitation_of


class Apprentice(Lab):
    def __init__(self, env_id, **settings):
        super().__init__(env_id, synchronous=True, **settings)
        plan, folder = self.plan, RunFolder(tempfile.mkdtemp(dir="."))
        with folder.claimed():
            folder.begin(self.config, 0)
        self.status = RunStatus(plan, folder, 0.0)
        stop = types.SimpleNamespace(
            reason=lambda: None, is_urgent=lambda: False, by_callback=False, deadline=math.inf
        )
        history = History(plan, self.status, [], stop)
        self.trainer = Trainer(plan, self.learner, Workers([], None, None), history, stop, None)
        self.runner = Runner(
            HeartbeatCounter([0, 0]),
            contextlib.ExitStack(),
            config=self.config,
            env_factory=plan.env_factory,
            preprocessor=plan.preprocessor,
            index=0,
            seeds=runner_seeds(plan, 0, 0),
            first_step=0,
            info_names=plan.info_names,
            hook=first_of(each.runner_hook() for each in plan.extensions),
        )

    @property
    def phases(self):
        return imitation_of(self.plan).phases

    def train_until(self, phase=None):
        """Trains until a phase of imitation begins, or else to the run's end."""
        while not ((phase and self.phases.phase == phase) or self.status.progress.reason_to_end()):
            if not any(each.prepare() for each in self.plan.extensions):
                task = first_of(each.runner_task() for each in self.plan.extensions)
                self.trainer._learn([self.runner.run(self.trainer._weights()._replace(task=task))])
        return self

    def evaluate(self, episodes=100):
        limits = limits_of(self.config)
        played = play_episodes(self.policy(), self.batch(10), range(episodes), None, Wanted(limits))
        return collect(played, limits)
