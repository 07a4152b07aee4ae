"""What random play shows about a game: whether its seats compete, and whether it hides anything."""

from collections.abc import Sequence

import numpy as np

from keras_a3c.envs.batch import EnvBatch
from keras_a3c.envs.leaves import Arrays

_MIN_GAMES = 5  # fewer say too little about what is hidden
# Seats that take turns are a team if their mean return varies this many times as much between games
# as their returns do within one.
_TEAM_VARIANCE_RATIO = 4


def seats_compete(returns: Sequence[Sequence[float]], *, takes_turns: bool) -> bool:
    """Whether one seat's gain is another's loss, so that their mean return is no score.

    Seats that take turns compete unless they win and lose together. Agents that act at once
    compete only if their returns always sum to 0.

    Args:
        returns: `[games, seats]`.
    """
    if not (table := np.array(returns)).any():
        return takes_turns
    if takes_turns:
        return bool(table.mean(1).var() < _TEAM_VARIANCE_RATIO * table.var(1).mean())
    return bool(np.all(np.abs(table.sum(1)) <= 1e-6 * np.abs(table).sum(1)))


class OpennessCheck:
    """Finds out whether a turn-based game leaves nothing to chance, and hides no move.

    In such a game, the moves so far and what a seat has seen so far each determine the other. A
    game of cards fails one way, and a game with secret moves the other way. Both are hashed.
    """

    def __init__(self, envs: EnvBatch) -> None:
        """Takes a batch of one copy."""
        self._envs, self._games, self._has_failed = envs, 0, False
        self._episode, self._moves = -1, 0
        self._views: dict[int, int] = {}  # by seat, in the current game
        self._view_after: dict[int, int] = {}
        self._moves_behind: dict[int, int] = {}

    @property
    def is_open(self) -> bool:
        return self._games > _MIN_GAMES and not self._has_failed

    def add(self, actions: Arrays) -> None:
        """Takes the actions that the batch is about to play."""
        envs = self._envs
        [seat] = np.flatnonzero(envs.playing).tolist()
        if (episode := int(envs.episode_numbers[seat])) != self._episode:
            self._episode, self._moves, self._views = episode, 0, {}
            self._games += 1
        view = hash((seat, self._views.get(seat), _digest(envs.observations, seat)))
        self._has_failed |= self._view_after.setdefault(self._moves, view) != view
        self._has_failed |= self._moves_behind.setdefault(view, self._moves) != self._moves
        move = _digest(actions, seat)
        self._views[seat], self._moves = hash((view, move)), hash((self._moves, move))


def _digest(arrays: Arrays, row: int) -> int:
    return hash(tuple(array[row].tobytes() for array in arrays.values()))
