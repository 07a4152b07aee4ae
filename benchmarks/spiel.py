"""OpenSpiel's games as PettingZoo environments, and its exact measure of exploitability.

It needs `pip install open-spiel`.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces
from pettingzoo import AECEnv

import keras_a3c


class Spiel(AECEnv):
    """A seat observes its information state, which is all that it has seen in the game."""

    metadata = {"name": "spiel"}  # noqa: RUF012

    def __init__(self, game: str) -> None:
        self.game = pyspiel.load_game(game)
        self.possible_agents = list(range(self.game.num_players()))
        self._random = np.random.default_rng()

    def observation_space(self, agent: int) -> spaces.Space:
        shape = (
            self.game.information_state_tensor_shape()
            if _hides_something(self.game)
            else self.game.observation_tensor_shape()
        )
        mask = spaces.Box(0, 1, (self.game.num_distinct_actions(),), np.int8)
        return spaces.Dict(observation=spaces.Box(0, 1, shape), action_mask=mask)

    def action_space(self, agent: int) -> spaces.Space:
        return spaces.Discrete(self.game.num_distinct_actions())

    def observe(self, agent: int) -> dict[str, np.ndarray]:
        return observation_of(self.game, self.position, agent)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[int, Any] = {agent: {} for agent in self.agents}
        self._deal()

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
        else:
            self.position.apply_action(int(action))
            self._deal()

    def _deal(self) -> None:
        position = self.position
        while position.is_chance_node():
            cards, chances = zip(*position.chance_outcomes(), strict=True)
            position.apply_action(
                cards[np.searchsorted(np.cumsum(chances[:-1]), self._random.random())]
            )
        self.agent_selection = max(0, position.current_player())
        self.terminations = dict.fromkeys(self.agents, position.is_terminal())
        self.rewards = dict(enumerate(position.returns()))  # these games pay only at their end
        self._cumulative_rewards = dict(self.rewards)


def _hides_something(game: Any) -> bool:
    return bool(game.get_type().information == pyspiel.GameType.Information.IMPERFECT_INFORMATION)


def observation_of(game: Any, position: Any, seat: int) -> dict[str, np.ndarray]:
    if _hides_something(game):
        seen = np.float32(position.information_state_tensor(seat))
    else:
        seen = np.float32(position.observation_tensor(seat)).reshape(
            game.observation_tensor_shape()
        )
    mask = position.legal_actions_mask(seat) or [0] * game.num_distinct_actions()
    return {"observation": seen, "action_mask": np.int8(mask)}


def exploitability(name: str, export: Path) -> float:
    """Returns what a best response wins from a sampling export, as the mean over the seats."""
    import tensorflow as tf

    game, model = pyspiel.load_game(name), tf.saved_model.load(str(export))
    table: dict[str, list[tuple[int, float]]] = {}
    states_after: dict[str, Any] = {}

    def walk(position: Any, states: list[Any]) -> None:
        if position.is_terminal():
            return
        if (seat := position.current_player()) >= 0:
            if (key := position.information_state_string()) not in table:
                seen = observation_of(game, position, seat)
                inputs = {f"observation_{name}": array[None] for name, array in seen.items()}
                outputs = model.signatures["serving_default"](**inputs, state=states[seat])
                chances = outputs["probabilities"].numpy()[0].astype(float)
                table[key] = [
                    (move, chances[move] / chances.sum()) for move in position.legal_actions()
                ]
                states_after[key] = outputs["state"]
            states = [*states[:seat], states_after[key], *states[seat + 1 :]]
        for move in position.legal_actions():
            walk(position.child(move), states)

    blank = np.zeros((1, keras_a3c.load(export).state_size), np.float32)
    walk(game.new_initial_state(), [blank] * game.num_players())
    return float(pyspiel.exploitability(game, table))
