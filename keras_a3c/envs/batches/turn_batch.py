"""A batch of PettingZoo `AECEnv`s, whose agents take turns. A row is one seat of one copy."""

import collections
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.batches.team_batch import TeamBatch, entry_for
from keras_a3c.envs.spaces.leaves import MASK_KEY
from keras_a3c.envs.spaces.validation import InvalidValueError, checked_reward

_LEAVE = (
    "Begin step with `if self.terminations[agent] or self.truncations[agent]: return "
    "self._was_dead_step(action)`"
)


class TurnBatch(TeamBatch):
    """A step is one move in each copy. The seat that moves is playing, and the others wait.

    A move may pay or end any seat. A seat's `first` comes with its first turn, and while it waits
    it shows an observation from an earlier turn.

    As in PettingZoo's own loop, a seat is told everything through `last()` when its turn comes,
    which includes the empty turn with which it leaves.
    """

    _takes_turns = True

    def _describe(self) -> Description:
        described, env = super()._describe(), self.envs[0]
        found, limit = described.spaces, self.spec.factory.max_episode_length
        env.reset(seed=0)
        # A game has no use for illegal moves, so its mask needs no flag.
        if MASK_KEY in _info_of(env, env.agent_selection) and found.maskable_actions:
            found = self._spaces(dataclasses.replace(self.spec.factory, action_mask=True))
        return described._replace(spaces=found, episode_limit=limit)

    def _start(self) -> None:
        self._movers: dict[int, int] = {}  # by copy, the row whose turn it is
        self._yet_to_move: set[int] = set()  # rows
        self._has_rewards = self._has_paid = False  # in `rewards`, and through `last()`
        super()._start()

    def _reset_copy(self, copy: int, seed: int | None) -> None:
        (env := self.envs[copy]).reset(seed=seed)
        if (turn := _next_turn(env, [], observe=False)) is None:
            raise InvalidValueError(
                "no agent can move after reset. If a deal decides the game, deal again"
            )
        self._begin_turn(copy, turn)
        self._tracker.returns[self._movers[copy]] += turn.reward

    def _step_copy(self, copy: int, actions: Mapping[str, np.ndarray]) -> None:
        env, tracker, mover = self.envs[copy], self._tracker, self._movers[copy]
        episode = tracker.open_episodes[copy]
        self.spec.heartbeat.beat()
        env.step(self._action_of(mover, actions))
        tracker.playing[mover] = False
        # These are copied, because the turn with which an agent leaves clears its entries.
        rewards, owed, infos = dict(env.rewards), dict(env._cumulative_rewards), dict(env.infos)
        leaving: list[_Turn] = []
        turn = _next_turn(env, leaving, observe=not tracker.endless)  # training would not use it
        goes_on = turn is not None and not tracker.is_at_step_cap(episode)
        # A wrapper may have begun another game, in which the seats that left play on.
        staying, last_turns = set(env.agents if turn else ()), {x.agent: x for x in leaving}
        paid = collections.defaultdict[Any, float](float)
        for each in filter(None, [*leaving, turn]):
            paid[each.agent] += each.reward
        seated = {self._agents[row % len(self._agents)]: row for row in episode.live_rows}
        for agent, row in seated.items():
            if agent not in paid and not (goes_on and agent in staying):  # it gets no further turn
                paid[agent] = owed.get(agent, rewards.get(agent, 0))
            if agent in staying:
                self._record(row, paid[agent], False, False, infos.get(agent) or {})
                if not (goes_on or tracker.endless):
                    self._observe(row, env.observe(agent), infos.get(agent) or {}, final=True)
            elif last := last_turns.get(agent):
                self._record(row, paid[agent], last.terminated, last.truncated, last.info)
                if not tracker.endless:
                    self._observe(row, last.observation, last.info, final=True)
            else:  # it has left with no turn
                is_cut = bool(env.truncations.get(agent))
                self._record(row, paid[agent], not is_cut, is_cut, infos.get(agent) or {})
        if turn and goes_on:
            self._begin_turn(copy, turn)
        self._pay_absent(copy, paid, seated.keys())
        self._has_rewards = self._has_rewards or any(rewards.values())
        self._has_paid = self._has_paid or any(paid.values()) or any(owed.values())
        if self._has_rewards and not (goes_on or self._has_paid):
            raise InvalidValueError(
                "its rewards never reach last(), through which PettingZoo pays. End step with "
                "`self._accumulate_rewards()`"
            )

    def _begin_turn(self, copy: int, turn: "_Turn") -> None:
        """Seats any new agents, and lets the one whose turn it is play."""
        env, tracker = self.envs[copy], self._tracker
        mover, live_rows = self._row(copy, turn.agent), tracker.open_episodes[copy].live_rows
        self._observe(mover, turn.observation, turn.info)
        for each in env.agents:
            if (row := self._row(copy, each)) not in live_rows and not _has_ended(env, each):
                tracker.join(row)
                tracker.first[row] = tracker.playing[row] = False
                self._yet_to_move.add(row)
                self._latest[row] = self._latest[mover]
        self._movers[copy], tracker.playing[mover] = mover, True
        tracker.first[mover] = mover in self._yet_to_move
        self._yet_to_move.discard(mover)


class _Turn(NamedTuple):
    """An agent, and what `last()` returned in its turn."""

    agent: Any
    observation: Any
    reward: float
    terminated: Any
    truncated: Any
    info: Any


def _next_turn(env: Any, leaving: list[_Turn], *, observe: bool) -> _Turn | None:
    """Returns the next move's turn, or None if the game is over.

    The empty turns before it are played and added to `leaving`, with an observation if `observe`.
    A game that is over need not let its agents leave.
    """
    while env.agents:
        agent = env.agent_selection
        is_over = all(_has_ended(env, each) for each in env.agents)
        has_left = any(each.agent == agent for each in leaving)
        if agent not in env.agents or (has_left and _has_ended(env, agent)):
            if is_over:
                return None
            if agent not in env.agents:
                raise InvalidValueError(f"agent_selection is {agent!r}, which is not in agents")
            raise InvalidValueError(f"the agent {agent!r} has ended, but keeps its turn. {_LEAVE}")
        is_observed = observe or not _has_ended(env, agent)
        observation, reward, terminated, truncated, info = (
            env.last() if is_observed else env.last(False)
        )
        turn = _Turn(agent, observation, checked_reward(reward), terminated, truncated, info or {})
        if not (terminated or truncated):
            return turn
        leaving.append(turn)
        with contextlib.suppress(Exception) if is_over else contextlib.nullcontext():
            env.step(None)
    return None


def _has_ended(env: Any, agent: Any) -> bool:
    terminated = entry_for(agent, "terminations", env.terminations)
    return bool(terminated or entry_for(agent, "truncations", env.truncations))


def _info_of(env: Any, agent: Any) -> Any:
    return env.infos.get(agent) or {}
