"""Runs the real rollout, learner and evaluation in one process, which is quick and repeatable."""

import dataclasses
import functools

import numpy as np

from keras_a3c import Config
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import collect
from keras_a3c.model.compiling.graphs import NOT_CACHED
from keras_a3c.policies.network import network_policy
from keras_a3c.runtime.runner import start_rollout
from keras_a3c.serving.graph import step_function
from keras_a3c.serving.policy import Stepper
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.plan import make_plan

# PPO's defaults suit a run of some 100,000 steps. These learn more from each of a few thousand.
FEW_STEPS = {"num_local_steps": 32, "num_epochs": 4, "num_minibatches": 4, "learning_rate": 0.002}


def imitation_of(plan):
    return next(each for each in plan.extensions if each.name == "imitation")


class Lab:
    def __init__(self, env_id, envs=None, budget=None, **settings):
        """`envs` takes the place of copies of `env_id`."""
        settings = (
            {"num_runners": 1, "exploration_bonus": 0}
            | ({"envs_per_runner": len(envs)} if envs else {})
            | settings
        )
        self.plan = make_plan(Config(env_id=env_id, **settings), None, None, budget)
        self.scores = []
        self.config = config = self.plan.config
        # As a run that may end early, which waits longest before it compiles.
        limited = dataclasses.replace(config, max_seconds=config.max_seconds or 1e9)
        self.learner = make_learner(dataclasses.replace(self.plan, config=limited))
        self.network = self.learner.network
        self.make_payload, *self._hooks = self.plan.algorithm.on_runner(self.network, config)
        self._envs = envs

    @functools.cached_property
    def rollout(self):
        """Made on first use, because tracing its step is most of the cost of a `Lab`."""
        config, info_names = self.config, self.plan.info_names
        batch = self.batch(config.envs_per_runner, envs=self._envs)
        batch.start([1000 * config.seed + row for row in range(batch.spec.size)], endless=True)
        return start_rollout(self.network, batch, config, config.seed, info_names, *self._hooks)

    def learn(self, played, step=0):
        remaining = max(0, 1 - step / (self.config.num_timesteps or self.plan.default_budget))
        payloads = [self.make_payload(played.steps)]
        return self.learner.update(payloads, [played.moments], step, remaining)

    def batch(self, size, raw=False, envs=None):
        factory = self.plan.env_factory
        if envs:
            factory = dataclasses.replace(factory, function=iter(envs).__next__)
        shows_state = bool(self.network.spaces.team_state)
        preprocessor = None if raw else self.plan.preprocessor
        return open_batch(BatchSpec(factory, size, preprocessor, shows_state=shows_state))

    def scramble(self):
        """Makes every weight and statistic matter, as they do after training."""
        self.learner.warm_up([self.rollout.play().moments])
        random = np.random.default_rng(0)
        for weight in self.network.trainable_weights:
            weight.assign_add(random.normal(0, 0.1, weight.shape).astype(np.float32))
        self.learner.warm_up([self.rollout.play().moments])
        return self

    def train(self, until=None, every=None):
        """Returns itself, or None if `until`, asked `every` so many steps, never held."""
        self.learner.warm_up([self.rollout.play().moments])
        batch = len(self.rollout.envs.first) * self.config.num_local_steps
        for step in range(batch, self.config.num_timesteps or self.plan.default_budget, batch):
            played = self.rollout.play(warming_up=not self.learner.updates)
            self.learn(played, step)
            self.scores += [episode.score for episode in played.episodes]
            if until and step % every == 0 and until():
                return self
        return None if until else self

    def stepper(self):
        return Stepper(
            step_function(self.network, self.network.spaces), self.network.spaces, NOT_CACHED
        )

    def policy(self, greedy=None):
        greedy = self.config.greedy is not False if greedy is None else greedy
        return network_policy(self.stepper(), self.network.spaces.roles.inputs, greedy=greedy)

    def evaluate(self, episodes=100):
        return collect(play_episodes(self.policy(), self.batch(10), range(episodes)))

    def score(self, episodes=100):
        return self.evaluate(episodes).mean

    def checkpoint(self, step=0):
        return Checkpoint(self.plan.policy_info(step), *self.learner.arrays())

    def save(self, path):
        folder = RunFolder(path)
        with folder.claimed():
            folder.begin(self.config, 0)
            folder.save_checkpoint(self.checkpoint())
        return folder.path
