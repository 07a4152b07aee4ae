"""A batch of PettingZoo `ParallelEnv`s, with a row for each possible agent of each copy."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs import gymnasium_api
from keras_a3c.envs.batches.interface import Description, frame_rate_of
from keras_a3c.envs.batches.serial_batch import SerialBatch
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.joint import groups_of, joint_spaces
from keras_a3c.envs.spaces.leaves import MASK_KEY, TEAM_STATE, Arrays
from keras_a3c.envs.spaces.privileged import state_vector, team_state
from keras_a3c.envs.spaces.team import Team
from keras_a3c.envs.spaces.validation import InvalidValueError, LeafChecker, checked_reward
from keras_a3c.errors import ConfigError


class TeamBatch(SerialBatch):
    """A row plays while its agent is alive. A copy's episode ends when no agent is left."""

    _takes_turns = False

    def _describe(self) -> Description:
        env, factory, name = self.envs[0], self.spec.factory, self.spec.factory.name
        self._agents = agents = list(getattr(env, "possible_agents", ()))
        self._indices = {agent: index for index, agent in enumerate(agents)}
        if not agents:
            raise ConfigError(f"{name} has to list all the agents it can have in possible_agents.")
        own_limit = getattr(env.unwrapped, "max_cycles", None)  # PettingZoo's usual name for it
        return Description(
            self._spaces(factory),
            episode_limit=min(filter(None, (own_limit, factory.max_episode_length)), default=None),
            frame_rate=frame_rate_of(env),
            agents=len(agents),
            takes_turns=self._takes_turns,
        )

    def _spaces(self, factory: EnvFactory) -> EnvSpaces:
        env, state = self.envs[0], getattr(self.envs[0], "state_space", None)
        team = Team(tuple(map(str, self._agents)), self._takes_turns, state_vector(state))
        own = [(env.observation_space(agent), env.action_space(agent)) for agent in self._agents]
        if all(each == own[0] for each in own):
            return factory.spaces(*own[0], team).with_roles(factory.roles)
        if factory.set_options and (factory.set_options.sets or factory.set_options.pick_from):
            raise ConfigError("--sets and --pick_from need agents that all have the same spaces.")
        return joint_spaces(team, own, factory.action_mask).with_roles(factory.roles)

    def _set_up(self) -> None:
        super()._set_up()
        self._groups = groups_of(self.description.spaces)
        state = team_state(self.description.spaces) if self.spec.shows_state else None
        self._state_checker = state and LeafChecker(state)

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
        moves = {agent: self._action_of(row, actions) for agent, row in acting.items()}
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

    def _action_of(self, row: int, actions: Mapping[str, np.ndarray]) -> Any:
        action = self._reader.spaces.action_at(actions, row)
        return self._groups[row % len(self._agents)].action(action) if self._groups else action

    def _observe(self, row: int, observation: Any, info: Any, *, final: bool = False) -> None:
        if self._groups:
            try:
                group = self._groups[row % len(self._agents)]
                observation = group.observation(observation, info.get(MASK_KEY))
            except InvalidValueError as error:
                return self._tolerate_or_raise(row, error)
        return super()._observe(row, observation, info, final=final)

    def _begin_and_observe(self, copies: Iterable[int]) -> None:
        super()._begin_and_observe(copies)
        if self._state_checker:
            states = self.states(range(len(self.envs)), self._state_checker)
            self.observations[TEAM_STATE] = states.repeat(len(self._agents), axis=0)

    def _stack_finals(self, rows: np.ndarray) -> Arrays:
        """Only a truncated row needs its last state, and only if it bootstraps from that."""
        finals, cut = super()._stack_finals(rows), self._tracker.truncated[rows]
        if self._state_checker and cut.any() and not self._takes_turns:
            copies, places = np.unique_inverse(rows[cut] // len(self._agents))
            finals[TEAM_STATE] = self.observations[TEAM_STATE][rows]
            finals[TEAM_STATE][cut] = self.states(copies, self._state_checker)[places]
        return finals

    def states(self, copies: Iterable[int], checker: LeafChecker) -> np.ndarray:
        """Returns the `state()` of each of these copies, as a vector."""
        space = self.envs[0].state_space
        flat = [spaces.flatten(space, self.envs[copy].state()) for copy in copies]
        return checker.check(flat, self.warnings)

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
