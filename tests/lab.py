"""Runs the real rollout, learner and evaluation in one process, which is quick and repeatable."""

import numpy as np

from keras_a3c import Config
from keras_a3c.algorithms.learner import Learner
from keras_a3c.envs.batch import EnvBatch
from keras_a3c.model.network import build_network
from keras_a3c.model.tracing import TracedOnce
from keras_a3c.runtime.rollout import Rollout
from keras_a3c.serving.episodes import play_episodes
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.serving.scores import collect
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.plan import make_plan


class Lab:
    def __init__(self, env_id, envs=None, **settings):
        """`envs` takes the place of copies of `env_id`."""
        settings = {"num_runners": 1} | ({"envs_per_runner": len(envs)} if envs else {}) | settings
        self.plan = make_plan(Config(env_id=env_id, **settings), None, None)
        self.config = config = self.plan.config
        self.network = build_network(self.plan.model_spaces, config)
        self.learner = Learner(self.network, config)
        envs = envs or [self.make_env() for _ in range(config.envs_per_runner)]
        seeds = [1000 * config.seed + row for row in range(len(envs))]
        self.rollout = Rollout(
            self.network, EnvBatch(envs, self.plan.model_spaces, seeds), config, config.seed
        )
        on_runner = self.learner.algorithm.on_runner
        self.pack = lambda trajectory: trajectory
        if on_runner:
            self.pack = TracedOnce(lambda t: on_runner(self.network, config, t), jit_compile=False)

    def make_env(self, reduce=True):
        return self.plan.source.make(self.config, reduce=reduce)

    def scramble(self):
        """Makes every weight and statistic matter, as they do after training."""
        self.learner.warm_up([self.rollout.play().moments])
        random = np.random.default_rng(0)
        for weight in self.network.trainable_weights:
            weight.assign_add(random.normal(0, 0.1, weight.shape).astype(np.float32))
        self.learner.warm_up([self.rollout.play().moments])
        return self

    def train(self):
        self.learner.warm_up([self.rollout.play().moments])
        batch = self.config.envs_per_runner * self.config.num_local_steps
        for step in range(batch, self.config.num_timesteps, batch):
            played = self.rollout.play()
            self.learner.update([self.pack(played.trajectory)], [played.moments], step)
        return self

    def stepper(self):
        spaces = self.plan.model_spaces
        return Stepper(step_function(self.network, spaces, None), spaces)

    def score(self, episodes=100):
        envs = [self.make_env() for _ in range(10)]
        return collect(play_episodes(self.stepper(), envs, range(episodes), self.config)).mean

    def checkpoint(self, step=0):
        return Checkpoint(
            PolicyInfo(self.config, self.plan.env_spaces, step), *self.learner.arrays()
        )

    def save(self, path):
        folder = RunFolder(path)
        with folder.claimed():
            folder.begin(self.config, 0)
            folder.save_checkpoint(self.checkpoint())
        return folder.path
