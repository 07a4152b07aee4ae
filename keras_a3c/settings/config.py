"""Every setting of a run, with its parser, default and help text."""

import dataclasses
import enum
import re
from typing import Any, Self

from keras_a3c.settings import values as v
from keras_a3c.settings.convolutions import BUILT_IN_TORSOS
from keras_a3c.settings.errors import ConfigError, nearest
from keras_a3c.settings.presets import preset_values


class _Auto(enum.Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "AUTO"


# Stands for a default that depends on the algorithm and environment: see `defaults.py`.
AUTO: Any = _Auto.AUTO


def _setting(parse: v.Parser, default: Any, description: str, *, fixed: bool = False) -> Any:
    """Declares a field. A `fixed` one cannot change once a run has a checkpoint."""
    metadata = {"parse": parse, "default": default, "help": description, "fixed": fixed}
    return dataclasses.field(default=AUTO, metadata=metadata)


def _torso(value: Any) -> str:
    return v.text(value) if ":" in str(value) else str(v.choice(*BUILT_IN_TORSOS)(value))


def _crop(value: Any) -> tuple[int, ...]:
    rows: tuple[int, ...] = v.integers(0, 10_000)(value)
    if rows and (len(rows) != 2 or rows[0] >= rows[1]):
        raise ValueError("expected a first and a later row, such as 34,194.")
    return rows


def _address(value: Any) -> str:
    address = v.text(value).strip()
    match = re.fullmatch(r"[\w.:\[\]-]+:([0-9]{1,5})", address)
    if address != "auto" and not (match and 0 < int(match[1]) < 2**16):
        raise ValueError("expected HOST:PORT as for `ray start --address`, such as 10.0.0.1:6379.")
    return address


_COUNT = v.integer(1)
_FRACTION = v.number(0, 1)
_POSITIVE = v.number(0, above=True)
_SCHEDULE = v.choice("linear", "inverse", "constant")
_WIDTHS = v.integers(1, 65_536)
_PATH = v.optional(v.path)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run. The fields are the flags of `keras-a3c train`.

    A field that is not given takes the preset's value, or else its default. Defaults that
    depend on the algorithm or the environment read `AUTO` until training starts.

    Raises:
        ConfigError: if a name or a value is wrong.
    """

    # Run
    preset: str | None = _setting(v.optional(v.text), None, "Named settings to start from.")
    run_dir: str | None = _setting(
        _PATH, None, "The run's folder; an existing run resumes. None: a new one under runs/."
    )
    export_dir: str | None = _setting(
        _PATH, None, "Where the SavedModel goes. None: export/ in the run folder."
    )
    seed: int = _setting(v.integer(0, 2**63 - 1), 0, "Seeds weights, environments and sampling.")
    load: str | None = _setting(_PATH, None, "A run folder whose best weights start this run.")
    device: str = _setting(
        v.choice("auto", "cpu", "gpu"), "auto", "auto, cpu or gpu, for the trainer."
    )

    # Stop
    num_timesteps: int = _setting(_COUNT, AUTO, "Agent steps to train for, over all environments.")
    stop_at_score: float | None = _setting(
        v.optional(v.number()), None, "Stop once an evaluation and a fresh one both reach this."
    )
    max_seconds: float | None = _setting(
        v.optional(_POSITIVE), None, "Stop this invocation after so long. The run can resume."
    )

    # Environment
    env_id: str | None = _setting(
        v.optional(v.text), None, "A Gymnasium id, module:Id or module:function.", fixed=True
    )
    env_kwargs: dict[str, Any] = _setting(
        v.json_object, {}, "JSON arguments for the environment.", fixed=True
    )
    max_episode_length: int | None = _setting(
        v.optional(_COUNT), None, "Truncate episodes here, in place of the registered limit."
    )
    frame_size: int | None = _setting(
        v.optional(v.integer(16, 512)), AUTO, "Make images grey squares of this side.", fixed=True
    )
    frame_crop: tuple[int, ...] = _setting(
        _crop, (), "Rows to keep before resizing, such as 34,194.", fixed=True
    )
    frame_stack: int = _setting(
        v.integer(1, 64), AUTO, "How many of the last observations the model sees.", fixed=True
    )
    max_pool: bool = _setting(
        v.boolean, False, "Atari: observe the maximum of a step's last two frames.", fixed=True
    )
    noop_max: int = _setting(v.integer(0, 1000), 7, "Atari: the most no-op steps after a reset.")
    life_loss_ends_return: bool = _setting(
        v.boolean, AUTO, "Cut the return when info['lives'] falls. The game goes on."
    )
    clip_rewards: bool = _setting(v.boolean, AUTO, "Learn from rewards clipped to [-1, 1].")
    normalize_observations: bool = _setting(
        v.boolean, AUTO, "Centre and scale observations by running statistics.", fixed=True
    )
    normalize_rewards: bool = _setting(
        v.boolean, AUTO, "Scale rewards by the running deviation of the return.", fixed=True
    )

    # Runners
    num_runners: int = _setting(v.integer(1, 1024), AUTO, "Processes that play.")
    envs_per_runner: int = _setting(v.integer(1, 65_536), AUTO, "Environments in each runner.")
    queue_length: int = _setting(v.integer(1, 64), 1, "Trajectories a runner may play ahead.")
    num_local_steps: int = _setting(v.integer(1, 1_000_000), AUTO, "Steps in a trajectory.")
    synchronous: bool = _setting(
        v.boolean, False, "Runners wait for each update, which makes a run reproducible."
    )
    runner_timeout: float | None = _setting(
        v.optional(_POSITIVE), 120.0, "Seconds for one step or reset before a runner is replaced."
    )
    max_restarts: int = _setting(
        v.integer(0), 10, "Replacements allowed in ten minutes before the run fails."
    )
    runtime: str = _setting(
        v.choice("local", "ray"), "local", "local: runners are processes here. ray: on a cluster."
    )
    ray_address: str | None = _setting(
        v.optional(_address), None, "The Ray head's HOST:PORT. None: this machine's cluster."
    )

    # Model
    lstm_units: int = _setting(
        v.integer(0, 65_536), 64, "Size of the LSTM. 0: feed-forward.", fixed=True
    )
    conv_filters: tuple[int, ...] = _setting(
        _WIDTHS, AUTO, "Filters of each convolution, such as 32,32,32,64.", fixed=True
    )
    hidden_units: tuple[int, ...] = _setting(
        _WIDTHS, AUTO, "Sizes of the torso's dense layers, such as 64,64.", fixed=True
    )
    torso: str = _setting(
        _torso, "default", f"{', '.join(BUILT_IN_TORSOS)} or module:function.", fixed=True
    )
    torso_kwargs: dict[str, Any] = _setting(
        v.json_object, {}, "JSON arguments for a torso function.", fixed=True
    )

    # Learning
    algorithm: str = _setting(
        v.choice("ppo", "a2c", "a3c", "impala"), "ppo", "ppo, a2c, a3c or impala.", fixed=True
    )
    optimizer: str = _setting(
        v.choice("adam", "rmsprop", "muon"), "adam", "adam, rmsprop or muon.", fixed=True
    )
    learning_rate: float = _setting(v.number(0), AUTO, "The learning rate at the first step.")
    lr_schedule: str = _setting(
        _SCHEDULE,
        "linear",
        "linear (to 0 at num_timesteps), inverse (1/t, to a tenth) or constant.",
    )
    gamma: float = _setting(_FRACTION, 0.99, "The discount for each step.")
    gae_lambda: float = _setting(_FRACTION, AUTO, "Lambda of GAE or V-trace. 1: n-step returns.")
    normalize_advantages: bool = _setting(
        v.boolean, AUTO, "Give each batch's advantages a mean of 0 and a deviation of 1."
    )
    entropy_coef: float = _setting(v.number(0), AUTO, "Weight of the entropy bonus.")
    value_loss_coef: float = _setting(v.number(0), 0.5, "Weight of the value's squared error.")
    max_grad_norm: float | None = _setting(
        v.optional(_POSITIVE), 0.5, "Clip the gradient to this global norm."
    )
    clip_range: float = _setting(_POSITIVE, 0.2, "PPO: how far a ratio may move from 1.")
    clip_schedule: str = _setting(_SCHEDULE, "constant", "PPO: a schedule for the clip range.")
    num_epochs: int = _setting(v.integer(1, 1000), AUTO, "PPO: passes over each batch.")
    num_minibatches: int = _setting(v.integer(1, 65_536), AUTO, "PPO: updates in each pass.")

    # Watching
    stats_interval: int = _setting(_COUNT, 10_000, "Steps between TensorBoard points.")
    eval_interval: int | None = _setting(
        v.optional(_COUNT), None, "Steps between evaluations. None: what 5% of the CPU allows."
    )
    checkpoint_interval: int = _setting(
        _COUNT, 100_000, "Steps between checkpoints. One also comes every 5 minutes."
    )
    eval_episodes: int = _setting(v.integer(0, 100_000), 10, "Episodes an evaluation. 0: none.")
    average_steps: int = _setting(
        v.integer(0), 0, "Evaluate the weights' average over about so many steps. 0: the latest."
    )
    greedy: bool = _setting(
        v.boolean, AUTO, "The trained policy takes its best action, or samples."
    )
    display: bool = _setting(v.boolean, False, "Show the first runner in a window.")
    monitor: bool = _setting(v.boolean, False, "Record the first runner, at growing intervals.")

    def __new__(cls, **settings: Any) -> Self:
        for name in settings.keys() - FIELDS.keys():
            raise ConfigError(f"Unknown setting {name!r}.{nearest(name, FIELDS)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        given = [name for name in FIELDS if getattr(self, name) is not AUTO]
        object.__setattr__(self, "_given", given)
        preset = _parse("preset", self.preset) if "preset" in given else None
        from_preset = preset_values(preset) if preset else {}
        for name, field in FIELDS.items():
            default = from_preset.get(name, field.metadata["default"])
            value = getattr(self, name) if name in given else default
            object.__setattr__(self, name, value if value is AUTO else _parse(name, value))

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Returns a preset's settings, with `overrides` on top."""
        return cls(preset=name, **overrides)


FIELDS = {field.name: field for field in dataclasses.fields(Config)}


def given_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that the user named, without the preset's or the defaults."""
    return {name: getattr(config, name) for name in vars(config)["_given"]}


def as_text(config: Config) -> dict[str, str]:
    """Returns a resolved config as flag values. Without `run_dir`, they repeat the run."""
    return {name: v.to_text(getattr(config, name)) for name in FIELDS if name != "run_dir"}


def _parse(name: str, value: Any) -> Any:
    return v.parse_flag(name, FIELDS[name].metadata["parse"], value)
