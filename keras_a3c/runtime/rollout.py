"""Plays trajectories: where episode ends, lost lives and time limits become arrays."""

import time
from typing import NamedTuple

import numpy as np

from keras_a3c.algorithms.trajectory import Trajectory, Truncations
from keras_a3c.envs.batch import EnvBatch, Episode
from keras_a3c.envs.info import Means, numbers_in
from keras_a3c.envs.spaces import REWARD, Arrays
from keras_a3c.envs.validation import InvalidValueError
from keras_a3c.model.acting import NoiseMaker, StatefulActor
from keras_a3c.model.moments import RETURNS, Moments, ReturnTracker, Seen
from keras_a3c.model.network import ActorCritic


class Played(NamedTuple):
    trajectory: Trajectory
    truncations: Truncations
    moments: Seen
    episodes: list[Episode]
    env_seconds: float
    reward_per_step: float  # the environment's own
    step_means: Means  # of the numbers in each step's `info`


class Rollout:
    """Carries the environments and the network's state from one trajectory to the next."""

    def __init__(
        self,
        network: ActorCritic,
        envs: EnvBatch,
        seed: int,
        *,
        steps: int,
        gamma: float,
        clip_rewards: bool,
        life_loss_ends_return: bool,
        noise: NoiseMaker | None,
    ) -> None:
        """`envs` has been started, and `seed` is for sampling actions."""
        self.envs = envs
        self._steps, self._gamma = steps, gamma
        self._clip_rewards, self._life_loss_ends_return = clip_rewards, life_loss_ends_return
        self._normalized, self._scaled = list(network.statistics()), list(network.encoder.scalers)
        self._actor = StatefulActor(network, len(envs.first), seed, noise)
        self._sees_reward = REWARD in network.beside_observation
        self._seen = self._with_reward(envs.observations, np.zeros(len(envs.first), np.float32))
        self._actor.value(self._seen, envs.first)  # traces, while the trainer starts up
        self._returns = ReturnTracker(len(envs.first))

    def play(self, *, untrained: bool = False) -> Played:
        """An `untrained` policy explores with `noise`."""
        gamma, envs, actor = self._gamma, self.envs, self._actor
        initial_state = actor.state.numpy()
        observations, rows, episodes, env_seconds = [], [], [], 0.0
        own_rewards, step_means, cuts, finals = [], Means(), [], []
        for _ in range(self._steps):
            observations.append(self._seen)
            first, playing = envs.first, envs.playing.copy()
            actions, samples, log_probs, values = actor.act(self._seen, first, exploring=untrained)
            if not np.isfinite(log_probs).all():
                raise InvalidValueError("the policy's output is not finite")
            started = time.perf_counter()
            step = envs.step(actions)
            env_seconds += time.perf_counter() - started
            self._seen = self._with_reward(envs.observations, step.rewards * ~envs.first)
            episodes += step.episodes
            own_rewards.append(step.rewards)
            for info in step.infos.values():
                step_means.add(numbers_in(info, "step_info/"))

            rewards = np.clip(step.rewards, -1, 1) if self._clip_rewards else step.rewards
            died = step.terminated | (step.life_lost & self._life_loss_ends_return)
            discounts = np.float32(gamma) * (playing & ~(died | step.truncated))
            cuts.append(cut := step.truncated & ~died)
            cut_values = np.zeros_like(rewards)
            if step.truncated.any() and step.final_observations is not None:
                final = self._with_reward(step.final_observations, step.rewards)
                cut_values = np.where(cut, gamma * actor.value(final, np.zeros_like(first)), 0)
                finals.append({name: array[cut] for name, array in final.items()})
            rows.append(
                (first, samples, log_probs, values, rewards, discounts, cut_values, playing)
            )

        frames = {name: np.stack([row[name] for row in observations]) for name in self._seen}
        columns = [np.stack(column) for column in zip(*rows, strict=True)]
        bootstrap_value = actor.value(self._seen, envs.first)
        trajectory = Trajectory._make([frames, *columns, bootstrap_value, initial_state])
        cut_off = {n: np.concatenate([final[n] for final in finals]) for n in frames if finals}
        truncations, playing = Truncations(np.stack(cuts), cut_off), trajectory.playing
        moments = {
            name: self._returns.moments(trajectory.rewards, trajectory.discounts, playing)
            if name == RETURNS
            else Moments.of(frames[name], playing)
            for name in self._normalized
        }
        # An array that is also in the trajectory is pickled only once.
        readings = {n: frames[n] if playing.all() else frames[n][playing] for n in self._scaled}
        reward = float(np.mean(own_rewards, dtype=np.float64, where=playing))
        seen: Seen = {**moments, **readings}
        return Played(trajectory, truncations, seen, episodes, env_seconds, reward, step_means)

    def _with_reward(self, observations: Arrays, rewards: np.ndarray) -> Arrays:
        return observations | {REWARD.name: rewards} if self._sees_reward else observations
