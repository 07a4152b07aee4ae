"""PPO's defaults: a table of literals, with a row for each kind of environment."""

from keras_a3c.algorithms.on_policy.policy_gradient import CONTINUOUS_DEFAULTS
from keras_a3c.settings.defaults import (
    MANY_CATEGORIES,
    ByOptimizer,
    Defaults,
    EnvKind,
    InAll,
)

_EVERY_ROW: Defaults = {"num_local_steps": 32, "normalize_advantages": True}
_CONTINUOUS_WITH_IMAGES: Defaults = {"num_local_steps": 64, "num_epochs": 8, "learning_rate": 5e-4}
_ATARI: Defaults = {"num_epochs": 3, "learning_rate": 1e-3, "gae_lambda": 0.9}
_VECTORS: Defaults = {
    "num_local_steps": 64,
    "optimizer": "muon",
    "lstm_units": 32,  # one of 64 would be most of the network's cost
    "exploration_bonus": 1.0,
}
_BOX: Defaults = {
    "torso": "rms",
    "hidden_units": (128, 128),
    "learning_rate": ByOptimizer(2e-3),
    "gae_lambda": 0.92,
    "average_steps": 20_000,
}
_CHOICES: Defaults = {
    "num_epochs": 2,
    "num_minibatches": 2,
    "learning_rate": ByOptimizer(3e-3),
    "entropy_coef": 0.025,
    "min_entropy": 0.15,
    "entropy_schedule": "linear",
    "average_steps": None,
}
# A large one-hot input is a table whose rows are seldom used. Adam does better on one, but drowns a
# rare reward in noise if advantages are normalised.
_TABLE: Defaults = {
    "optimizer": "adam",
    "num_minibatches": 4,
    "learning_rate": 4e-3,
    "normalize_advantages": False,
    "entropy_coef": 0.02,
    "min_entropy": 0.0,
    "log_barrier": 2.0,  # a choice that most rows punish has to be tried in each row that needs it
}
_GRIDS: Defaults = {"torso": "rms", "hidden_units": (128,), "gae_lambda": 0.8}
# Each agent of a team has to keep up with the others, so a batch gets more gradient steps.
_TEAM: Defaults = {"num_epochs": 4, "num_minibatches": 4}
# The other agents' exploration is noise in each agent's return, so a team leans more on its critic.
# That needs a horizon within the time limit, beyond which values would rest on one another alone.
_TEAM_IN_SHORT_EPISODES: Defaults = {"gamma": 0.95, "gae_lambda": 0.8}
_SHORT = 50  # steps
# A policy that stops trying moves forgets how to answer them, so a game's entropy stays high. One
# that samples has to end up sharp, so it gets less, and a magnet to steady it.
_GAME: Defaults = {
    "num_local_steps": 16,
    "hidden_units": (128, 128),
    "optimizer": "muon",
    "learning_rate": ByOptimizer(1.5e-3),
    "num_epochs": 2,
    "gae_lambda": 0.6,
    "entropy_coef": 0.07,
    "magnet_coef": 0.2,
    "average_steps": 50_000,
}
# A small game can be learned whole, even the positions that only blunders lead to.
_GREEDY_GAME: Defaults = {
    "learning_rate": ByOptimizer(3e-3),
    "entropy_coef": 0.3,
    "log_barrier": 0.3,
    "magnet_coef": 0.0,
}
_LARGE_GREEDY_GAME: Defaults = {"entropy_coef": 0.17, "log_barrier": 0.0}
_SEATS = 128  # over all runners, in a game


def ppo_defaults(kind: EnvKind) -> Defaults:
    """Returns the rows that apply, each on top of those before it."""
    is_game = kind.game and not (kind.atari or kind.continuous)
    has_vectors = not (is_game or kind.atari or kind.images)
    has_choices = has_vectors and not kind.continuous
    is_game_at_once = is_game and not (kind.takes_turns or kind.images)
    is_team = (has_vectors and kind.agents > 1) or (is_game_at_once and kind.roles == "names")
    rows: list[tuple[bool, Defaults]] = [
        (True, _EVERY_ROW),
        (kind.continuous, CONTINUOUS_DEFAULTS),
        (kind.continuous and kind.images, _CONTINUOUS_WITH_IMAGES),
        (kind.atari, _ATARI),
        (has_vectors, _VECTORS),
        (has_vectors and kind.continuous, _BOX),
        (has_choices, _CHOICES),
        (has_choices and kind.categories > MANY_CATEGORIES, _TABLE),
        (has_choices and bool(kind.grid_names), _GRIDS),
        (kind.game or kind.takes_turns, {"exploration_bonus": 0.0}),
        (is_game, {**_GAME, "envs_per_runner": InAll(_SEATS / kind.agents)}),
        (is_game and kind.images, {"hidden_units": (128,)}),
        (is_game and kind.greedy_game, _GREEDY_GAME),
        (is_game and kind.greedy_game and kind.images, _LARGE_GREEDY_GAME),
        (is_team, _TEAM),
        (is_team and 0 < (kind.episode_limit or 0) <= _SHORT, _TEAM_IN_SHORT_EPISODES),
    ]
    return {name: value for applies, row in rows if applies for name, value in row.items()}
