"""A batch of PettingZoo `ParallelEnv`s, with a row for each possible agent of each copy."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batches.interface import Description, frame_rate_of
from keras_a3c.envs.batches.serial_batch import SerialBatch
from keras_a3c.envs.spaces.validation import InvalidValueError, checked_reward
from keras_a3c.errors import ConfigError

# The SuperSuit wrapper that gives every agent the same space.
_PADDING = {"observation_space": "pad_observations_v0", "action_space": "pad_action_space_v0"}


class TeamBatch(SerialBatch):
    """A row plays while its agent is alive. A copy's episode ends when no agent is left."""

    def _describe(self) -> Description:
        env, factory, name = self.envs[0], self.spec.factory, self.spec.factory.name
        self._agents = agents = list(getattr(env, "possible_agents", ()))
        self._indices = {agent: index for index, agent in enumerate(agents)}
        if not agents:
            raise ConfigError(f"{name} has to list all the agents it can have in possible_agents.")
        for method, wrapper in _PADDING.items():
            space_of = getattr(env, method)
            for agent in agents:
                if space_of(agent) != space_of(agents[0]):
                    raise ConfigError(
                        f"The agents of {name} share one policy, but the {method} of {agent!r} is "
                        f"{space_of(agent)}, and that of {agents[0]!r} is {space_of(agents[0])}. "
                        f"Make them alike in a factory, for example with supersuit.{wrapper}(env)."
                    )
        own_limit = getattr(env.unwrapped, "max_cycles", None)  # PettingZoo's usual name for it
        return Description(
            factory.spaces(env.observation_space(agents[0]), env.action_space(agents[0])),
            episode_limit=min(filter(None, (own_limit, factory.max_episode_length)), default=None),
            frame_rate=frame_rate_of(env),
            agents=len(agents),
        )

    def _reset_copy(self, copy: int, seed: int | None) -> None:
        observations, infos = gymnasium_api.reset(env := self.envs[copy], seed)
        if not env.agents:
            raise InvalidValueError("agents is empty after reset")
        for agent in env.agents:
            self._join(copy, agent, observations, infos)

    def _step_copies(self, actions: Mapping[str, np.ndarray]) -> None:
        for copy in sorted(self._tracker.open_episodes):
            self._step_copy(copy, actions)
            if copy == 0:
                self._notify_viewers(first=False)

    def _step_copy(self, copy: int, actions: Mapping[str, np.ndarray]) -> None:
        env, tracker, episode = self.envs[copy], self._tracker, self._tracker.open_episodes[copy]
        acting = {self._agents[row % len(self._agents)]: row for row in episode.live_rows}
        moves = {name: self._reader.spaces.action_at(actions, row) for name, row in acting.items()}
        self.spec.heartbeat.beat()
        observations, rewards, terminations, truncations, infos = gymnasium_api.step(env, moves)
        at_cap, present = tracker.is_at_step_cap(episode), set(env.agents)
        for agent, row in acting.items():
            reward, info = entry_for(agent, "rewards", rewards), infos.get(agent) or {}
            flags = terminations.get(agent, False), truncations.get(agent, False)
            ended = self._record(row, reward, *flags, info)
            if not ended and agent not in present:  # it has left without a flag
                ended = tracker.terminated[row] = True
            # An agent that has terminated need not be given a last observation.
            is_observed = isinstance(observations, Mapping) and agent in observations
            if is_observed or not tracker.terminated[row]:
                observation = entry_for(agent, "observations", observations)
                self._observe(row, observation, info, final=ended or at_cap)
        for agent in [] if at_cap else env.agents:
            if agent not in acting and not (terminations.get(agent) or truncations.get(agent)):
                self._join(copy, agent, observations, infos)
        self._pay_absent(copy, rewards, acting.keys())

    def _pay_absent(self, copy: int, rewards: Mapping[Any, Any], paid: Set[Any]) -> None:
        """The reward of an agent that has only just joined, or has left, counts for the score."""
        tracker, episode = self._tracker, self._tracker.open_episodes[copy]
        for agent in (rewards.keys() & self._indices.keys()) - paid:
            if (row := self._row(copy, agent)) in episode.last_infos:
                tracker.returns[row] += (reward := checked_reward(rewards[agent]))
                if reward and tracker.endless and row not in episode.live_rows:
                    raise InvalidValueError(
                        f"the agent {agent!r} is paid {reward:g} after it has left, when it can no "
                        "longer learn from that. Keep it in `agents` until it has been paid, and "
                        "ignore its actions meanwhile"
                    )

    def _join(self, copy: int, agent: Any, observations: Any, infos: Any) -> None:
        self._tracker.join(row := self._row(copy, agent))
        self._observe(row, entry_for(agent, "observations", observations), infos.get(agent) or {})

    def _row(self, copy: int, agent: Any) -> int:
        if agent not in self._indices:
            raise InvalidValueError(f"the agent {agent!r} is not in possible_agents")
        return copy * len(self._indices) + self._indices[agent]


def entry_for(agent: Any, name: str, by_agent: Any) -> Any:
    if not isinstance(by_agent, Mapping) or agent not in by_agent:
        raise InvalidValueError(f"{name} has to be a dict with an entry for {agent!r}")
    return by_agent[agent]
