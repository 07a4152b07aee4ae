"""Chooses the settings that depend on what kind of game random play has shown it to be."""

from collections.abc import Mapping
from typing import Any

from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.checks.games import cut_off_warning, seats_compete
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.checks.roles import roles_compete
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.validation import Warnings
from keras_a3c.settings.config import DEFAULTS, Config, chosen_settings
from keras_a3c.settings.policy_names import RANDOM
from keras_a3c.training.facts import RunFacts

_MIN_CONVOLVED_SIDE = 4
SettingsByReason = dict[str, dict[str, Any]]  # settings, by the reason for which they were chosen


def game_settings(asked: Config, description: Description, probed: ProbeResult) -> SettingsByReason:
    """Returns only settings that the user left open."""
    chosen, choices = chosen_settings(asked), SettingsByReason()
    if description.agents == 1:
        return choices
    compete = seats_compete(
        probed.episodes, probed.seat_rewards, takes_turns=description.takes_turns
    )
    reason = "seats' rewards had a constant sum" if compete else "seats won and lost together"
    if not compete and roles_compete(probed.seat_rewards, description.spaces.roles):
        compete, reason = True, "roles gained at each other's cost"
    if "opponent" not in chosen and compete != description.takes_turns:
        choices[f"the {reason} in random play"] = {"opponent": RANDOM if compete else None}
    if probed.is_open_game and chosen.get("opponent", compete):
        for_open = {"greedy": True} | _for_boards(description.spaces, chosen)
        if left_open := {name: value for name, value in for_open.items() if name not in chosen}:
            choices["random play found no chance and no hidden move"] = left_open
    return choices


def game_warnings(facts: RunFacts) -> Warnings:
    """Says what random play could not find out about a game."""
    warnings, probed = {}, facts.probed
    if about_games := cut_off_warning(probed.episodes):
        warnings["games cut off"] = about_games
    if probed.is_open_game is None and facts.sources["greedy"] == DEFAULTS:
        warnings["openness"] = (
            f"Too few games ended in {probed.steps:,} random moves to tell whether the game has "
            "chance or hidden moves, so the policy samples. If it has neither, pass --greedy."
        )
    return warnings


def _for_boards(env_spaces: EnvSpaces, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """A board shows the whole position, so it needs no memory. Convolutions suit a large one."""
    boards = [leaf for leaf in env_spaces.inputs if leaf.looks_like_board]
    settings: dict[str, Any] = {"lstm_units": 0} if boards and "core" not in chosen else {}
    large = [leaf.name for leaf in boards if min(leaf.image_shape[:2]) >= _MIN_CONVOLVED_SIDE]
    if large and not chosen.keys() & {"images", "torso", "frame_size"}:
        settings |= {"torso": "board", "images": ",".join(large)}
    return settings
