"""A batch of PettingZoo `AECEnv`s, whose agents take turns. A row is one seat of one copy."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_a3c.envs.batch import Description
from keras_a3c.envs.leaves import MASK_KEY
from keras_a3c.envs.team_batch import TeamBatch, entry_for
from keras_a3c.envs.validation import InvalidValueError


class TurnBatch(TeamBatch):
    """A step is one move in each copy. The seat that moves is playing, and the others wait.

    A move may pay or end any seat. A seat's `first` comes with its first turn, and while it waits
    it shows an observation from an earlier turn.
    """

    def _describe(self) -> Description:
        described, env = super()._describe(), self.envs[0]
        found, limit = described.spaces, self.spec.factory.max_episode_length
        env.reset(seed=0)
        # A game has no use for illegal moves, so its mask needs no flag.
        if MASK_KEY in _info_of(env, env.agent_selection) and found.maskable_actions:
            masked = dataclasses.replace(self.spec.factory, action_mask=True)
            found = masked.spaces(found.observation_space, found.action_space)
        return described._replace(spaces=found, episode_limit=limit, takes_turns=True)

    def _start(self) -> None:
        self._movers: dict[int, int] = {}  # by copy, the row whose turn it is
        self._yet_to_move: set[int] = set()  # rows
        super()._start()

    def _reset_copy(self, copy: int, seed: int | None) -> None:
        (env := self.envs[copy]).reset(seed=seed)
        if all(_has_ended(env, agent) for agent in env.agents):
            raise InvalidValueError(
                "no agent can move after reset. If a deal decides the game, deal again"
            )
        self._begin_turn(copy, _next_to_move(env))

    def _step_copy(self, copy: int, actions: Mapping[str, np.ndarray]) -> None:
        """A seat that has ended may still be paid, until it leaves `agents` or the game is over."""
        env, ledger, mover = self.envs[copy], self._ledger, self._movers[copy]
        episode = ledger.open_episodes[copy]
        self.spec.heartbeat.beat()
        env.step(self._reader.spaces.action_at(actions, mover))
        ledger.playing[mover] = False
        # These are copied, because the turn with which an agent leaves clears its entries.
        rewards, infos = dict(env.rewards), dict(env.infos)
        terminations, truncations = dict(env.terminations), dict(env.truncations)
        at_cap, present = ledger.is_at_step_cap(episode), list(env.agents)
        goes_on = not (at_cap or all(terminations.get(a) or truncations.get(a) for a in present))
        next_agent = _next_to_move(env) if goes_on else None
        staying = env.agents if goes_on else ()
        seated = {self._agents[row % len(self._agents)]: row for row in episode.live_rows}
        for agent, row in seated.items():
            flags, info = (False, False), infos.get(agent) or {}
            if agent not in staying:
                flags = terminations.get(agent, False), truncations.get(agent, False)
            self._record(row, rewards.get(agent, 0), *flags, info)
            if agent not in present and not ledger.truncated[row]:  # it has left without a flag
                ledger.terminated[row] = True
            elif agent in present and not (goes_on or ledger.endless):  # training would not use it
                self._observe(row, env.observe(agent), info, final=True)
        if goes_on:
            self._begin_turn(copy, next_agent)
        self._pay_absent(copy, rewards, seated.keys())

    def _begin_turn(self, copy: int, agent: Any) -> None:
        """Seats any new agents, and lets the one whose turn it is play."""
        env, ledger = self.envs[copy], self._ledger
        mover, live_rows = self._row(copy, agent), ledger.open_episodes[copy].live_rows
        self._observe(mover, env.observe(agent), _info_of(env, agent))
        for each in env.agents:
            if (row := self._row(copy, each)) not in live_rows and not _has_ended(env, each):
                ledger.join(row)
                ledger.first[row] = ledger.playing[row] = False
                self._yet_to_move.add(row)
                self._latest[row] = self._latest[mover]
        if mover not in live_rows:
            raise InvalidValueError(f"agent_selection is {agent!r}, which is not in agents")
        self._movers[copy], ledger.playing[mover] = mover, True
        ledger.first[mover] = mover in self._yet_to_move
        self._yet_to_move.discard(mover)


def _next_to_move(env: Any) -> Any:
    """Returns the agent that moves next, after the empty turns with which others leave the game."""
    turns_to_leave = len(env.agents)
    while _has_ended(env, agent := env.agent_selection):
        if not turns_to_leave:
            raise InvalidValueError(
                f"the agent {agent!r} has ended, but keeps its turn. Begin step with `if "
                "self.terminations[agent] or self.truncations[agent]: return "
                "self._was_dead_step(action)`"
            )
        env.step(None)
        turns_to_leave -= 1
    return agent


def _has_ended(env: Any, agent: Any) -> bool:
    terminated = entry_for(agent, "terminations", env.terminations)
    return bool(terminated or entry_for(agent, "truncations", env.truncations))


def _info_of(env: Any, agent: Any) -> Any:
    return env.infos.get(agent) or {}
