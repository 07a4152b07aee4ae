"""PPO's defaults for each kind of environment. `benchmarks.defaults` measures them."""

import math
from typing import Any

from keras_a3c.algorithms.on_policy.policy_gradient import CONTINUOUS_DEFAULTS
from keras_a3c.settings.defaults import (
    MANY_CATEGORIES,
    SMALL_TORSO,
    TOTAL_AGENTS,
    Defaults,
    EnvKind,
)
from keras_a3c.settings.variants import TORSOS

_COPIES, _FEWER_COPIES = 32, 16  # over all runners, without images
_SEATS = 128  # over all runners, in a game
_SHORT_RUN_STEPS = 200_000
_FEW_EPOCHS, _MANY_EPOCHS = 2, 4  # without images
_CONTINUOUS_WITH_IMAGES = {"num_local_steps": 64, "num_epochs": 8, "learning_rate": 5e-4}
_ATARI = {"num_epochs": 3, "learning_rate": 1e-3, "gae_lambda": 0.9}


def ppo_defaults(kind: EnvKind) -> Defaults:
    defaults = {
        "num_local_steps": 32,
        "normalize_advantages": True,
        "num_minibatches": lambda config: min(4, count_sequences(config, kind)),
        **(CONTINUOUS_DEFAULTS if kind.continuous else {}),
    }
    if kind.game and not (kind.atari or kind.continuous):
        return {**defaults, **_for_games(kind)}
    if kind.atari or kind.images:
        defaults |= _CONTINUOUS_WITH_IMAGES if kind.continuous else {}
        return defaults | (_ATARI if kind.atari else {})
    return {
        **defaults,
        **_for_vectors(kind),
        **(_for_box() if kind.continuous else _for_choices(kind)),
    }


def ppo_with_time_to_spare(kind: EnvKind) -> dict[str, int]:
    """Asks for more epochs, where the defaults are those for vectors.

    The exception is a task with discrete actions whose episodes all reach their time limit. More
    epochs did not raise the score of `benchmarks.tasks:Servers`, and made it vary more.
    """
    is_noisy = kind.goes_on and not kind.continuous
    return (
        {} if is_noisy or kind.game or kind.atari or kind.images else {"num_epochs": _MANY_EPOCHS}
    )


def count_sequences(config: Any, kind: EnvKind) -> int:
    """Returns how many sequences a batch has: its rows with a core, and else its single steps."""
    rows: int = config.num_runners * config.envs_per_runner * kind.agents
    return rows if config.lstm_units else rows * config.num_local_steps


def _is_short(config: Any) -> bool:
    """Whether steps are scarcer than time, so that each should get more gradient steps."""
    return (config.num_timesteps or math.inf) <= _SHORT_RUN_STEPS


def _is_table(kind: EnvKind) -> bool:
    """A large one-hot input is a table whose rows are seldom used. Adam does better on one."""
    return kind.categories > MANY_CATEGORIES


def _for_vectors(kind: EnvKind) -> Defaults:
    """A small network acts as fast for many copies as for few, and Muon needs few epochs."""

    def envs_per_runner(config: Any) -> int:
        copies = _FEWER_COPIES if kind.continuous or _is_short(config) else _COPIES
        return math.ceil(min(copies, TOTAL_AGENTS / kind.agents) / int(config.num_runners))

    def average_steps(config: Any) -> int | None:
        """These are the runs whose greedy policy swings most from one update to the next."""
        if _is_short(config):
            return 0
        return 20_000 if kind.continuous or config.imitate else None

    return {
        "envs_per_runner": envs_per_runner,
        "num_epochs": lambda config: _MANY_EPOCHS if _is_short(config) else _FEW_EPOCHS,
        "optimizer": lambda config: (
            "muon" if config.torso in TORSOS and not _is_table(kind) else "adam"
        ),
        "search_when_unrewarded": not (kind.takes_turns or kind.game),
        "stagger_episodes": True,
        "average_steps": average_steps,
        # Behind the default torso, an LSTM of 64 would be most of the network's cost.
        "lstm_units": lambda config: (
            32 if (config.core, config.hidden_units) == ("lstm", SMALL_TORSO) else 64
        ),
        # Early play can cost a hundred times what later play does, and would dominate the scale.
        "recent_reward_scale": True,
        # In a task that goes on, values differ between states by a small part of their mean.
        "center_values": True,
    }


def _for_games(kind: EnvKind) -> Defaults:
    """A policy that stops trying moves forgets how to answer them, so the entropy stays high.

    That costs a greedy policy nothing. One that samples has to end up sharp, so it gets less
    entropy, and a magnet to steady it.
    """

    def hidden_units(config: Any) -> tuple[int, ...]:
        if config.torso not in TORSOS:
            return ()
        return (128,) if kind.images else (128, 128)

    def explores_every_line(config: Any) -> bool:
        """A small game can be learned whole, even the positions that only blunders lead to."""
        return config.greedy and not kind.images

    def entropy_coef(config: Any) -> float:
        if explores_every_line(config):
            return 0.3
        return 0.17 if config.greedy else 0.07

    def learning_rate(config: Any) -> float:
        if config.optimizer != "muon":
            return 1e-3
        return 3e-3 if config.greedy else 1.5e-3

    return {
        "envs_per_runner": lambda config: math.ceil(_SEATS / kind.agents / config.num_runners),
        "num_local_steps": 16,
        "hidden_units": hidden_units,
        "optimizer": lambda config: "muon" if config.torso in TORSOS else "adam",
        "learning_rate": learning_rate,
        "num_epochs": 2,
        "gae_lambda": 0.6,
        "entropy_coef": entropy_coef,
        "log_barrier": lambda config: 0.3 if explores_every_line(config) else 0.0,
        "magnet_coef": lambda config: 0.0 if config.greedy else 0.2,
        "average_steps": 50_000,
    }


def _for_box() -> Defaults:
    return {
        "num_local_steps": lambda config: 32 if _is_short(config) else 64,
        "learning_rate": lambda config: 2e-3 if config.optimizer == "muon" else 1e-3,
    }


def _for_choices(kind: EnvKind) -> Defaults:
    """Normalised advantages speed Muon up. With Adam, they drown a rare reward in their noise."""

    def num_minibatches(config: Any) -> int:
        wanted = 2 if config.optimizer == "muon" and config.num_epochs < _MANY_EPOCHS else 4
        return min(wanted, count_sequences(config, kind))

    def learning_rate(config: Any) -> float:
        if config.optimizer == "muon":
            return 3e-3 if config.num_epochs < _MANY_EPOCHS else 2e-3
        return 1e-3 if config.normalize_advantages else 4e-3

    def aims_at_ending(config: Any) -> bool:
        """If episodes end, their last reward matters, and a random policy puts that off."""
        return kind.terminates and config.optimizer == "muon"

    def gae_lambda(config: Any) -> float:
        """Where every step pays and no ending is aimed at, far rewards mostly add noise."""
        if config.optimizer != "muon":
            return 0.95
        return 0.9 if kind.goes_on else 0.97

    def entropy_coef(config: Any) -> float:
        if aims_at_ending(config):
            return 0.01
        return 0.025 if config.normalize_advantages else 0.02

    def log_barrier(config: Any) -> float:
        """A choice that most rows of a table punish has to be tried in each row that needs it."""
        if config.normalize_advantages:
            return 0.7
        return 2.0 if _is_table(kind) else 1.0

    return {
        "gamma": lambda config: 0.995 if aims_at_ending(config) else 0.99,
        "num_minibatches": num_minibatches,
        "gae_lambda": gae_lambda,
        "learning_rate": learning_rate,
        # Unless rewards are normalised, advantages that are not could have any size.
        "normalize_advantages": lambda config: (
            config.optimizer == "muon" or not config.normalize_rewards
        ),
        "entropy_coef": entropy_coef,
        "entropy_schedule": "linear",
        "log_barrier": log_barrier,
    }
