"""A run's settings as keyword arguments, in a form that editors and notebooks can complete."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar

from keras_a3c.errors import ConfigError
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.config import Config, given_settings

_Path = str | os.PathLike[str]
_Policy = _Path | Callable[..., Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Settings(TypedDict, total=False):
    """Repeats `built_in_options` for editors, which run no code. A test keeps the two alike."""

    preset: str | None
    run_dir: _Path | None
    export_dir: _Path | None
    seed: int
    load: _Path | None
    device: str
    num_timesteps: int | None
    stop_at_score: float | None
    max_seconds: float | None
    env_id: str | None
    env_kwargs: dict[str, Any]
    eval_env_kwargs: dict[str, Any]
    action_mask: bool
    roles: str
    max_episode_length: int | None
    imitate: _Policy | None
    imitate_columns: dict[str, Any]
    baseline: _Policy | None
    opponent: _Policy | None
    constraints: dict[str, float]
    episode_constraints: dict[str, float]
    images: Sequence[str] | str
    grids: Sequence[str] | str
    sets: Sequence[str] | str
    pick_from: str | None
    max_set_size: int | None
    privileged: Sequence[str] | str
    join_entries: bool
    frame_size: int | None
    frame_crop: Sequence[int]
    frame_stack: int
    max_pool: bool
    noop_max: int
    life_loss_ends_return: bool
    clip_rewards: bool
    normalize_observations: bool
    robust_scaling: bool
    scale_one_hots: bool
    normalize_rewards: bool
    num_runners: int
    envs_per_runner: int
    queue_length: int
    num_local_steps: int
    synchronous: bool
    runner_timeout: float | None
    max_restarts: int
    runtime: str
    ray_address: str | None
    core: str
    lstm_units: int
    previous_action: bool
    previous_reward: bool
    squash_actions: bool
    conv_filters: Sequence[int]
    hidden_units: Sequence[int]
    torso: str
    torso_kwargs: dict[str, Any]
    algorithm: str
    gamma: float
    elapsed: str | None
    time_unit: float
    exploration_bonus: float
    optimizer: str
    learning_rate: float
    lr_schedule: str
    max_grad_norm: float | None
    stats_interval: int
    eval_interval: int | None
    checkpoint_interval: int
    eval_episodes: int | str
    average_steps: int | None
    greedy: bool | None
    display: bool
    monitor: bool
    gae_lambda: float
    normalize_advantages: bool
    entropy_coef: float
    value_loss_coef: float
    entropy_schedule: str
    clip_range: float
    num_epochs: int
    num_minibatches: int
    log_barrier: float
    min_entropy: float
    magnet_coef: float
    replay_size: int
    batch_size: int
    updates_per_step: float
    return_steps: int
    persistent_noise: bool
    hindsight: bool
    hindsight_info: Sequence[str] | str
    action_space: dict[str, Any]
    max_divergence: float


def with_settings(function: _Function) -> _Function:
    """Spells out a function's `**settings` in its signature, which a notebook reads."""
    signature = inspect.signature(function)
    *own, others = signature.parameters.values()
    settings = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.shown_default)
        for name, option in built_in_options().items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *settings, others])
    return function


def as_config(first: Config | str | None, settings: Mapping[str, Any]) -> Config:
    """Takes a function's first argument, which is an environment's id or a `Config`."""
    if isinstance(first, Config):
        return Config(**given_settings(first) | dict(settings)) if settings else first
    if not (first is None or isinstance(first, str)) or (first and "env_id" in settings):
        raise ConfigError(
            "The first argument is one environment's id, or a keras_a3c.Config. Pass a function "
            "that makes the environment as env_fn=."
        )
    named: dict[str, Any] = {"env_id": first} if first else {}
    return Config(**named, **settings)
