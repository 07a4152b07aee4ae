"""What random play shows about a game: whether its seats compete, and whether it hides anything."""

from collections.abc import Sequence

import numpy as np

from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.batches.interface import EnvBatch
from keras_a3c.envs.spaces.leaves import Arrays

_MIN_GAMES = 5  # fewer say too little about a game
_ROUNDING = 1e-6  # of float32 rewards
# Seats that take turns are a team if their mean return varies this many times as much between games
# as their returns do within one.
_TEAM_VARIANCE_RATIO = 4


def seats_compete(
    games: Sequence[Episode], step_rewards: Sequence[Sequence[float]], *, takes_turns: bool
) -> bool:
    """Whether one seat's gain is another's loss, so that their mean return is no score.

    Seats compete if their rewards have a constant sum. Seats that take turns also do, unless they
    win and lose together. A constant that is added to every seat's rewards changes nothing.

    Args:
        step_rewards: `[steps, seats]`, of the same games or of others. There may be none.
    """
    steps = np.array(step_rewards, float)  # a seat that is absent is NaN
    returns = np.array([game.returns for game in games], float)
    if len(steps) and _has_constant_sum(steps, draws_may_differ=False):
        return True
    if not len(games):
        return takes_turns
    if not _is_decided(returns).any():
        return takes_turns and bool(np.isclose(np.nanmin(returns), np.nanmax(returns)))
    if len(steps):  # what every seat is paid for each step says nothing about who won
        returns -= np.median(np.nanmin(steps, 1)) * np.array([[game.length] for game in games])
    outcomes_vary = len({game.returns for game in games}) > 1  # or else any sum is constant
    if outcomes_vary and _has_constant_sum(returns, draws_may_differ=True):
        return True
    between, within = np.nanmean(returns, 1).var(), np.nanvar(returns, 1).mean()
    return takes_turns and bool(between < _TEAM_VARIANCE_RATIO * within)


def cut_off_warning(games: Sequence[Episode]) -> str | None:
    """Says so if the environment truncated every one of these games before it had a result."""
    if len(games) < _MIN_GAMES or not all(map(is_unfinished, games)):
        return None
    return (
        f"All {len(games):,} games were truncated with no winner, after at most "
        f"{max(game.length for game in games):,} moves. Check the game's limit on its length."
    )


def is_unfinished(game: Episode) -> bool:
    """Whether a time limit ended a game with all seats level, which is no draw."""
    return game.truncated and len(set(game.returns) - {None}) == 1


def _is_decided(rewards: np.ndarray) -> np.ndarray:
    """Takes `[N, seats]`, and returns where the seats were paid differently."""
    return ~np.isclose(np.nanmax(rewards, 1), np.nanmin(rewards, 1), rtol=_ROUNDING, atol=0)


def _has_constant_sum(rewards: np.ndarray, *, draws_may_differ: bool) -> bool:
    """A game that pays 1 for a win may pay nothing for a draw, if draws are the exception."""
    decided = _is_decided(rewards)
    counted = rewards[decided] if draws_may_differ and decided.mean() >= 0.5 else rewards
    if len(counted) < _MIN_GAMES or not decided.any():
        return False
    return bool(np.ptp(np.nanmean(counted, 1)) <= _ROUNDING * np.nanmax(np.abs(counted)))


class OpennessCheck:
    """Finds out whether a turn-based game leaves nothing to chance, and hides no move.

    In such a game, the moves so far and what a seat has seen so far each determine the other. A
    game of cards fails one way, and a game with secret moves the other way. Both are hashed.

    Random games part after a few moves, and then have nothing to compare. So every second game
    follows the one before it for a random number of moves.
    """

    def __init__(self, envs: EnvBatch) -> None:
        """Takes a batch of one copy."""
        self._envs, self._games, self._has_failed = envs, 0, False
        self._episode, self._moves = -1, 0
        self._views: dict[int, int] = {}  # by seat, in the current game
        self._view_after: dict[int, int] = {}
        self._moves_behind: dict[int, int] = {}
        self._played: list[Arrays] = []  # in the current game
        self._to_follow: list[Arrays] = []
        self._random = np.random.default_rng(0)

    @property
    def is_open(self) -> bool | None:
        """None while too few games have ended to tell."""
        if self._has_failed:
            return False
        return True if self._games > _MIN_GAMES else None

    def choose(self, actions: Arrays) -> Arrays:
        """Takes random actions for the batch's next step, and returns the ones to play."""
        envs = self._envs
        [seat] = np.flatnonzero(envs.playing).tolist()
        if (episode := int(envs.episode_numbers[seat])) != self._episode:
            self._episode, self._moves, self._views = episode, 0, {}
            self._games += 1
            followed = self._random.integers(len(self._played)) if self._games % 2 == 0 else 0
            self._played, self._to_follow = [], self._played[:followed]
        view = hash((seat, self._views.get(seat), digest(envs.observations, seat)))
        self._has_failed |= self._view_after.setdefault(self._moves, view) != view
        self._has_failed |= self._moves_behind.setdefault(view, self._moves) != self._moves
        if len(self._played) < len(self._to_follow) and not self._has_failed:
            actions = self._to_follow[len(self._played)]
        self._played.append(actions)
        move = digest(actions, seat)
        self._views[seat], self._moves = hash((view, move)), hash((self._moves, move))
        return actions


def digest(arrays: Arrays, row: int) -> int:
    return hash(tuple(array[row].tobytes() for array in arrays.values()))
