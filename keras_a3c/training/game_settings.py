"""Chooses the settings that depend on what kind of game random play has shown it to be."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_a3c.envs.batch import Description
from keras_a3c.envs.check import Findings
from keras_a3c.envs.games import seats_compete
from keras_a3c.envs.ledger import Episode
from keras_a3c.envs.spaces import EnvSpaces
from keras_a3c.settings.config import Config, chosen_settings
from keras_a3c.settings.policy_names import RANDOM

_GAMES_TO_WATCH = 50
_MIN_CONVOLVED_SIDE = 4
Choices = dict[str, dict[str, Any]]  # settings, by the reason for which they were chosen


def game_settings(asked: Config, description: Description, findings: Findings) -> Choices:
    """Returns only settings that the user left open."""
    chosen, choices = chosen_settings(asked), Choices()
    if description.agents == 1:
        return choices
    returns: list[Any] = [episode.returns for episode in findings.episodes]
    if not (returns or description.takes_turns):  # its episodes are long
        returns = findings.seat_rewards
    compete = seats_compete(returns, takes_turns=description.takes_turns)
    if "opponent" not in chosen and compete != description.takes_turns:
        reason = "returns always summed to 0" if compete else "seats won and lost together"
        choices[f"the {reason} in random play"] = {"opponent": RANDOM if compete else None}
    if findings.is_open_game and chosen.get("opponent", compete):
        for_open = {"greedy": True} | _for_boards(description.spaces, chosen)
        if left_open := {name: value for name, value in for_open.items() if name not in chosen}:
            choices["random play found no chance and no hidden move"] = left_open
    return choices


def _for_boards(env_spaces: EnvSpaces, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A board shows the whole position, so it needs no memory. Convolutions suit a large one."""
    boards = [leaf for leaf in env_spaces.inputs if leaf.looks_like_board]
    settings: dict[str, Any] = {"lstm_units": 0} if boards and "core" not in chosen else {}
    large = [leaf.name for leaf in boards if min(leaf.image_shape[:2]) >= _MIN_CONVOLVED_SIDE]
    if large and not chosen.keys() & {"images", "torso", "frame_size"}:
        settings |= {"torso": "board", "images": ",".join(large)}
    return settings


class SeatWatch:
    """Judges on training episodes whether the seats compete, which random play may not show."""

    def __init__(self, *, has_opponent: bool) -> None:
        self._has_opponent = has_opponent
        self._returns: list[tuple[float, ...]] = []

    def warning(self, episodes: Sequence[Episode]) -> str | None:
        """Takes in the latest episodes. It returns a warning at most once."""
        if len(self._returns) >= _GAMES_TO_WATCH:
            return None
        self._returns += [episode.returns for episode in episodes if any(episode.returns)]
        if len(self._returns) < _GAMES_TO_WATCH:
            return None
        if self._has_opponent and not seats_compete(self._returns, takes_turns=True):
            return "The seats win and lose together. To score them as a team, pass --opponent=none."
        if not self._has_opponent and seats_compete(self._returns, takes_turns=False):
            return "The seats' returns sum to 0, so every score is 0. Pass --opponent=random."
        return None
