"""Lets a person play against a policy, in the terminal."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.checks.probe import BEFORE_TRAINING, ProbeResult, play_at_random
from keras_a3c.envs.policies import BatchActor, Opposition
from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import Match, find_match, opened
from keras_a3c.seeds import seeded_globals

_MARKS = "XO#+*@"  # for the planes of a board, in their order
_TEXT_MODE = "ansi"


class _Quit(Exception):
    """Ends the play from inside a move."""


def play_human(name: str, **options: Any) -> Iterator[Episode]:
    """Yields each game as it ends, with the person's seat and score, until the person quits.

    The person moves first in the first game, and the seats change from game to game.

    Args:
        options: the arguments of `evaluate`, apart from `opponent`.
    """
    match = _rendering_text(find_match(name, opponent="none", **options)._replace(copies=1))
    with opened(match) as player:
        envs, seats = player.envs, player.envs.description.agents
        found = envs.description.spaces
        has_own_side = len(set(found.roles.sides)) == seats > 1
        if not (has_own_side and isinstance(found.action_space, spaces.Discrete)):
            raise ConfigError(
                "--opponent=human needs a PettingZoo game with two seats or more, which each play "
                "for themselves, and have the same spaces and a Discrete action."
            )
        person, policy = Person(envs), match.source.load(envs.description.spaces)
        for number, seed in enumerate(match.seeds):
            try:
                game = _play_game(envs, seed, person, Opposition(policy, [number]))
            except _Quit:
                return
            yield game._replace(number=number)


def _play_game(envs: EnvBatch, seed: int, person: "Person", opposition: Opposition) -> Episode:
    [number] = opposition.turns
    with seeded_globals(seed):
        envs.start([seed], endless=False)
        seated = np.flatnonzero(envs.seated).tolist()
        seat = seated[number % len(seated)]
        print(f"Game {number + 1}. You have seat {seat + 1} of {len(seated)}. Type q to quit.")
        act = BatchActor(person, envs, opposition=opposition)
        step = envs.step(act(np.zeros(len(envs.first), np.float32)))
        while True:
            if step.final_observations and (step.terminated[seat] or step.truncated[seat]):
                person.show(step.final_observations, seat)
            if step.episodes:
                return step.episodes[0].for_seat(seat)
            step = envs.step(act(step.rewards))


def _rendering_text(match: Match) -> Match:
    """Returns the match with an environment that renders text, if it can.

    That text may show the other seats' cards, so it is used only in a game that hides nothing.
    """
    probed = ProbeResult()
    with opened(match) as player:
        modes = getattr(player.envs.envs[0], "metadata", {}).get("render_modes", ())
        if _TEXT_MODE in modes and match.factory.takes_render_mode:
            list(play_at_random(player.envs, 0, BEFORE_TRAINING, None, probed))
    if not probed.is_open_game:
        return match
    kwargs = match.factory.kwargs | {"render_mode": _TEXT_MODE}
    return match._replace(factory=dataclasses.replace(match.factory, kwargs=kwargs))


class Person:
    """A `BatchPolicy` for one row, which shows the game and asks for a move."""

    def __init__(self, envs: EnvBatch) -> None:
        self._envs, self._spaces = envs, envs.description.spaces
        [self._action] = self._spaces.actions
        self._moves = self._action.space.start + np.arange(self._action.space.n)

    def __call__(
        self, observations: Arrays, states: list[Any], generators: list[np.random.Generator]
    ) -> tuple[Arrays, list[Any]]:
        self.show(observations, 0)
        moves = self._moves
        if self._spaces.restricts_choices:
            moves = moves[self._spaces.allowed(observations)[0]]
        move = _ask(list(map(str, moves)))
        return {self._action.name: np.array([move], self._action.dtype)}, states

    def show(self, observations: Arrays, row: int) -> None:
        """Prints the environment's own text, or else what the row observes."""
        if self._envs.spec.factory.kwargs.get("render_mode") == _TEXT_MODE:
            print(f"\n{self._envs.envs[0].render()}")
            return
        for entry in (each for each in self._spaces.entries if each not in self._spaces.masks):
            values = entry.value_at(observations, row)
            print(f"\n{board_text(entry, values, self._moves) or f'{entry.name}: {values}'}")


def _ask(legal: list[str]) -> int:
    while True:
        try:
            answer = input(f"Your move ({', '.join(legal)}): ").strip()
        except EOFError:
            raise _Quit from None
        if answer in legal:
            return int(answer)
        if answer.lower() in ("q", "quit"):
            raise _Quit
        print(f"{answer!r} is not a legal move.")


def board_text(leaf: Any, values: np.ndarray, moves: np.ndarray) -> str | None:
    """Draws planes of 0 and 1 as a grid, or returns None if `values` are not such planes.

    If there is a move for each cell or for each column, the grid shows their numbers.
    """
    if not leaf.looks_like_board or not np.isin(values, (0, 1)).all():
        return None
    planes = (np.moveaxis(values, 0, -1) if leaf.channels_first else values).reshape(
        leaf.image_shape
    )
    height, width, count = planes.shape
    if count > len(_MARKS):
        return None
    empty = moves.reshape(height, width) if len(moves) == height * width else "."
    marks = np.array(list(_MARKS))[planes.argmax(axis=-1)]
    lines = np.where(planes.any(axis=-1), marks, np.asarray(empty, str)).tolist()
    lines += [list(map(str, moves))] if len(moves) == width else []
    size = max(len(cell) for line in lines for cell in line)
    return "\n".join(" ".join(cell.rjust(size) for cell in line) for line in lines)
