"""Plays trajectories with the network, and fills the table of steps."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.episode_tracker import Episode, Step
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.info import Means, checked_numbers
from keras_a3c.envs.simulations.clock import Clock
from keras_a3c.envs.spaces.leaves import REWARD, ROLE, Arrays
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.model.acting import NoiseMaker, StatefulActor
from keras_a3c.model.moments import RETURNS, NormalizerUpdates, ReturnTracker
from keras_a3c.model.network import ActorCritic
from keras_a3c.settings.resolved import ResolvedConfig


class Played(NamedTuple):
    """A trajectory, and the statistics of it that the trainer's normalisers and logs need."""

    steps: Steps
    moments: NormalizerUpdates
    episodes: list[Episode]  # the episodes that ended during the trajectory
    env_seconds: float
    reward_per_step: float  # the mean of the environment's rewards, before any clipping
    info_means: Means  # of the numbers in each step's `info`


class Rollout:
    """Plays one trajectory after another. Episodes and the network's state carry over."""

    def __init__(
        self,
        network: ActorCritic,
        envs: EnvBatch,
        config: ResolvedConfig,
        seed: int,
        info_names: Sequence[str] = (),
        noise: NoiseMaker | None = None,
        as_learned: Callable[[Arrays], Arrays] | None = None,
        staggers_copies: bool = False,
    ) -> None:
        """Traces the network's step, so that the first trajectory does not have to.

        Args:
            envs: a batch that has been started.
            seed: for sampling actions.
            info_names: the numbers of `info` that become columns of `steps.info`.
            noise: replaces the independent noise that actions are sampled with.
            as_learned: changes the observations that the normalisers are shown.
            staggers_copies: keeps the copies from all being at the same point of their episodes.
        """
        if staggers_copies:
            envs.stagger_copies(longer_than=config.num_local_steps)
        rows = len(envs.first)
        self.envs, self._config, self._info_names = envs, config, info_names
        self._network, self._clock = network, Clock.of(config)
        self._as_learned = as_learned or dict
        self._sees_reward = REWARD in network.extra_inputs
        roles = network.spaces.roles.inputs
        self._roles = None if roles is None else roles[envs.agent_indices]
        self._returns = ReturnTracker(rows)
        # The ids are random, so that replay does not link a new runner's steps to a dead one's.
        self._streams = secrets.randbits(62) + np.arange(rows)
        self._start_actor(seed, noise)

    def _start_actor(self, seed: int, noise: NoiseMaker | None) -> None:
        envs, rows = self.envs, len(self.envs.first)
        self._actor = StatefulActor(self._network, rows, seed, noise)
        self._observations = self._with_extras(envs.observations, np.zeros(rows, np.float32))
        self._actor.value(self._observations, envs.first)

    def play(self, *, warming_up: bool = False) -> Played:
        """Plays `num_local_steps` steps of every row. `warming_up` means before any update."""
        envs, actor = self.envs, self._actor
        actor.read_weights()
        initial_state = actor.state
        observations, records, results, infos = [], [], [], []
        info_means, env_seconds = Means(), 0.0
        for _ in range(self._config.num_local_steps):
            observations.append(self._observations)
            first, playing, episode = envs.first, envs.playing.copy(), envs.episode_numbers.copy()
            record = {"first": first, "playing": playing, "episode": episode}
            actions, samples, log_probs, values = self._act(self._observations, first, warming_up)
            started = time.perf_counter()
            results.append(step := envs.step(actions))
            env_seconds += time.perf_counter() - started
            self._observations = self._with_extras(envs.observations, step.rewards * ~envs.first)
            infos.append(self._read_infos(step, info_means))
            record["elapsed"] = self._clock.of_step(step.infos, playing)
            final_values = np.zeros_like(values)
            # The next `act` resets the recurrent state, which the bootstrap value depends on.
            if step.truncated.any():
                final_values = actor.value(self._final_observations(step), np.zeros_like(first))
            record |= {"samples": samples, "log_probs": log_probs, "state_values": values}
            records.append(record | {"final_values": final_values})

        steps = Steps(_stacked(records), observations=_stacked(observations), info=_stacked(infos))
        raw_rewards = np.stack([step.rewards for step in results])
        steps |= self._outcomes(steps, results, raw_rewards)
        steps["bootstrap_value"] = actor.value(self._observations, envs.first)[None]
        steps["initial_state"], steps["stream"] = initial_state[None], self._streams[None]
        return Played(
            steps.without("final_values"),
            self._moments(steps),
            [episode for step in results for episode in step.episodes],
            env_seconds,
            float(np.mean(raw_rewards, dtype=np.float64, where=steps.playing)),
            info_means,
        )

    def _act(
        self, observations: Arrays, first: np.ndarray, warming_up: bool
    ) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray]:
        actions, samples, log_probs, values = self._actor.act(
            observations, first, warming_up=warming_up
        )
        if not np.isfinite(log_probs).all():
            raise InvalidValueError("the policy's output is not finite")
        return actions, samples, log_probs, values

    def _outcomes(self, steps: Steps, results: list[Step], rewards: np.ndarray) -> dict[str, Any]:
        """Returns the columns that say what each step earned, and whether its return goes on."""
        config, decays = self._config, steps.decays(self._config.gamma)
        terminated = np.stack([step.terminated for step in results])
        if config.life_loss_ends_return:
            terminated |= np.stack([step.life_lost for step in results])
        truncated = np.stack([step.truncated for step in results]) & ~terminated
        finals = {name: np.zeros(x.shape, x.dtype) for name, x in steps.observations.items()}
        for t, step in enumerate(results):
            if step.final_observations is not None:
                ended = step.terminated | step.truncated
                for name, final in self._final_observations(step).items():
                    finals[name][t, ended] = final[ended]
        return {
            "rewards": np.clip(rewards, -1, 1) if config.clip_rewards else rewards,
            "terminated": terminated,
            "truncated": truncated,
            "discounts": decays * (steps.playing & ~terminated & ~truncated),
            "truncation_values": np.where(truncated, decays * steps.final_values, 0),
            "final_observations": finals,
        }

    def _read_infos(self, step: Step, means: Means) -> Arrays:
        """Returns `[B]` for each of `info_names`, and adds every number in `info` to `means`.

        This cannot wait until the trajectory is over, because an environment may reuse the arrays
        and dictionaries inside its `info`.
        """
        columns = {name: np.zeros_like(step.rewards) for name in self._info_names}
        for row, info in step.infos.items():
            means.add(numbers := checked_numbers(info, self._info_names))
            for name, column in columns.items():
                column[row] = numbers.get(name, 0)
        return columns

    def _moments(self, steps: Steps) -> NormalizerUpdates:
        """Returns the update for each normaliser: moments, or for a scaler the observations."""
        observations, playing = self._as_learned(steps.observations), steps.playing
        updates = dict(self._network.normalizer_updates(observations, playing))
        if self._network.return_statistics is not None:
            updates[RETURNS] = self._returns.moments(steps.rewards, steps.discounts, playing)
        return updates

    def _final_observations(self, step: Step) -> Arrays:
        assert step.final_observations is not None
        return self._with_extras(step.final_observations, step.rewards)

    def _with_extras(
        self, observations: Arrays, rewards: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> Arrays:
        """Adds the previous step's rewards and the roles of `rows`, if the network takes them."""
        if self._roles is not None:
            observations = observations | {ROLE.name: self._roles[rows]}
        return observations | {REWARD.name: rewards} if self._sees_reward else observations


def _stacked(by_step: list[Arrays]) -> Arrays:
    return {name: np.stack([arrays[name] for arrays in by_step]) for name in by_step[0]}
