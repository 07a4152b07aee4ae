"""Every setting of a run, with its parser, default and help text."""

import dataclasses
import enum
import itertools
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.redaction import has_secrets, without_secrets
from keras_a3c.settings import parsers
from keras_a3c.settings.presets import preset_values
from keras_a3c.settings.variants import ALGORITHMS, CORES, TORSOS


class _Auto(enum.Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "AUTO"


# Stands for a default that depends on the algorithm and environment: see `defaults.py`.
AUTO: Any = _Auto.AUTO


_ALWAYS_STORED: Any = object()


def _setting(
    parse: parsers.Parser,
    default: Any,
    description: str,
    *,
    before: Any = _ALWAYS_STORED,
    fixed: bool = False,
    of_algorithm: bool = False,
) -> Any:
    """Declares a field.

    Args:
        before: the value that reproduces a run which was stored before this setting existed.
            Every new setting needs one, and it never changes.
        fixed: it cannot change once a run has a checkpoint. Nor can `Architecture`'s settings.
        of_algorithm: it has an effect only if the algorithm lists it in its `flags`.
    """
    metadata = {
        "parse": parse,
        "default": default,
        "help": description,
        "before": before,
        "fixed": fixed,
        "of_algorithm": of_algorithm,
    }
    return dataclasses.field(default=AUTO, metadata=metadata)


def _learning(parse: parsers.Parser, default: Any, description: str, **options: Any) -> Any:
    return _setting(parse, default, description, of_algorithm=True, **options)


def _crop(value: Any) -> tuple[int, ...]:
    rows: tuple[int, ...] = parsers.integers(0, 10_000)(value)
    if rows and (len(rows) != 2 or rows[0] >= rows[1]):
        raise ValueError("expected a first and a later row, such as 34,194.")
    return rows


def _address(value: Any) -> str:
    address = parsers.text(value).strip()
    match = re.fullmatch(r"[\w.:\[\]-]+:([0-9]{1,5})", address)
    if address != "auto" and not (match and 0 < int(match[1]) < 2**16):
        raise ValueError("expected HOST:PORT as for `ray start --address`, such as 10.0.0.1:6379.")
    return address


def _episode_count(value: Any) -> int | str:
    try:
        return (
            "auto" if str(value).strip().lower() == "auto" else parsers.integer(0, 100_000)(value)
        )
    except ValueError:
        raise ValueError("expected auto, or a whole number from 0 to 100,000.") from None


_COUNT = parsers.integer(1)
_FRACTION = parsers.number(0, 1)
_POSITIVE = parsers.number(0, above=True)
_SCHEDULE = parsers.choice("linear", "inverse", "constant")
_WIDTHS = parsers.integers(1, 65_536)
_PATH = parsers.optional(parsers.path)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run. The fields are the flags of `keras-a3c train`.

    A field that is not given takes the preset's value, or else its default. Defaults that
    depend on the algorithm or the environment read `AUTO` until training starts.

    Raises:
        ConfigError: if a name or a value is wrong.
    """

    # `dataclasses.replace` passes this on from the old object. See `__new__`.
    _given: dataclasses.InitVar[tuple[str, ...]] = ()

    # Run
    preset: str | None = _setting(
        parsers.optional(parsers.text), None, "Named settings to start from."
    )
    run_dir: str | None = _setting(
        _PATH,
        None,
        "The run's folder; an existing run resumes. None: a new one under runs/.",
        before=None,
    )
    export_dir: str | None = _setting(
        _PATH, None, "Where the SavedModel goes. None: export/ in the run folder."
    )
    seed: int = _setting(
        parsers.integer(0, 2**63 - 1), 0, "Seeds weights, environments and sampling."
    )
    load: str | None = _setting(_PATH, None, "A run folder whose best weights start this run.")
    device: str = _setting(
        parsers.choice("auto", "cpu", "gpu"), "auto", "auto, cpu or gpu, for the trainer."
    )

    # Stop
    num_timesteps: int = _setting(_COUNT, AUTO, "Agent steps to train for, over all environments.")
    stop_at_score: float | None = _setting(
        parsers.optional(parsers.number()),
        None,
        "Stop once an evaluation and a fresh one both reach this.",
    )
    max_seconds: float | None = _setting(
        parsers.optional(_POSITIVE),
        None,
        "Stop after so many seconds from now. The run can resume.",
    )

    # Environment
    env_id: str | None = _setting(
        parsers.optional(parsers.text),
        None,
        "A Gymnasium id, module:Id or module:function.",
        fixed=True,
    )
    env_kwargs: dict[str, Any] = _setting(
        parsers.json_object, {}, "JSON arguments for the environment.", fixed=True
    )
    eval_env_kwargs: dict[str, Any] = _setting(
        parsers.json_object,
        {},
        "JSON laid over env_kwargs for every evaluation.",
        before={},
        fixed=True,
    )
    action_mask: bool = _setting(
        parsers.boolean,
        False,
        "Play only what action_masks(), or else info['action_mask'], allows.",
        before=False,
        fixed=True,
    )
    strict_observations: bool = _setting(
        parsers.boolean,
        True,
        "Refuse a value outside a Discrete space, or that the dtype would change. If not, warn.",
        before=False,
    )
    max_episode_length: int | None = _setting(
        parsers.optional(_COUNT), None, "Truncate episodes here, in place of the registered limit."
    )
    images: tuple[str, ...] = _setting(
        parsers.names,
        AUTO,
        "Observation entries to read as pictures: names, none, or all of a picture's shape.",
        before=("all",),
    )
    join_entries: bool = _setting(
        parsers.boolean,
        AUTO,
        "Read an observation's many small entries as one, which is faster.",
        before=False,
    )
    frame_size: int | None = _setting(
        parsers.optional(parsers.integer(16, 512)), AUTO, "Make images grey squares of this side."
    )
    frame_crop: tuple[int, ...] = _setting(
        _crop, (), "Rows to keep before resizing, such as 34,194."
    )
    frame_stack: int = _setting(
        parsers.integer(1, 64), AUTO, "How many of the last observations the model sees."
    )
    max_pool: bool = _setting(
        parsers.boolean, False, "Atari: observe the maximum of a step's last two frames."
    )
    noop_max: int = _setting(
        parsers.integer(0, 1000), 7, "Atari: the most no-op steps after a reset."
    )
    life_loss_ends_return: bool = _setting(
        parsers.boolean, AUTO, "Cut the return when info['lives'] falls. The game goes on."
    )
    clip_rewards: bool = _setting(parsers.boolean, AUTO, "Learn from rewards clipped to [-1, 1].")
    normalize_observations: bool = _setting(
        parsers.boolean, AUTO, "Centre and scale observations by running statistics."
    )
    robust_scaling: bool = _setting(
        parsers.boolean,
        True,
        "Those statistics ignore extremes and constants. If not, they are plain float32 moments.",
        before=False,
    )
    scale_one_hots: bool = _setting(
        parsers.boolean,
        AUTO,
        "Show one of n discrete values as the root of n, not 1, so that it is not too faint.",
        before=False,
    )
    normalize_rewards: bool = _setting(
        parsers.boolean, AUTO, "Scale rewards by the running deviation of the return."
    )

    # Runners
    num_runners: int = _setting(parsers.integer(1, 1024), AUTO, "Processes that play.")
    envs_per_runner: int = _setting(
        parsers.integer(1, 65_536), AUTO, "Environments in each runner."
    )
    queue_length: int = _setting(parsers.integer(1, 64), 1, "Trajectories a runner may play ahead.")
    num_local_steps: int = _setting(parsers.integer(1, 1_000_000), AUTO, "Steps in a trajectory.")
    synchronous: bool = _setting(
        parsers.boolean, False, "Runners wait for each update, which makes a run reproducible."
    )
    runner_timeout: float | None = _setting(
        parsers.optional(_POSITIVE),
        120.0,
        "Seconds for one step or reset before a runner is replaced.",
    )
    max_restarts: int = _setting(
        parsers.integer(0), 10, "Replacements allowed in ten minutes before the run fails."
    )
    runtime: str = _setting(
        parsers.choice("local", "ray"),
        "local",
        "local: runners are processes here. ray: on a cluster.",
        before="local",
    )
    ray_address: str | None = _setting(
        parsers.optional(_address),
        None,
        "The Ray head's HOST:PORT. None: this machine's cluster.",
        before=None,
    )

    # Model
    core: str = _setting(
        parsers.variant(CORES), "lstm", f"The recurrent layer: {', '.join(CORES)}.", before="lstm"
    )
    lstm_units: int = _setting(
        parsers.integer(0, 65_536), 64, "Size of the core, whichever it is. 0: feed-forward."
    )
    previous_action: bool = _setting(
        parsers.boolean, False, "The model also sees its last action.", before=False
    )
    previous_reward: bool = _setting(
        parsers.boolean,
        False,
        "The model also sees the last reward, which a client then has to send.",
        before=False,
    )
    squash_actions: bool = _setting(
        parsers.boolean,
        AUTO,
        "Box actions: the tanh of a normal whose deviation depends on the observation.",
        before=False,
    )
    conv_filters: tuple[int, ...] = _setting(
        _WIDTHS, AUTO, "Filters of each convolution, such as 32,32,32,64."
    )
    hidden_units: tuple[int, ...] = _setting(
        _WIDTHS, AUTO, "Sizes of the torso's dense layers, such as 64,64."
    )
    torso: str = _setting(
        parsers.variant(TORSOS), "default", f"{', '.join(TORSOS)} or module:function."
    )
    torso_kwargs: dict[str, Any] = _setting(
        parsers.json_object, {}, "JSON arguments for a torso function."
    )

    # Learning
    algorithm: str = _setting(
        parsers.variant(ALGORITHMS), "ppo", f"One of {', '.join(ALGORITHMS)}.", fixed=True
    )
    gamma: float = _setting(_FRACTION, 0.99, "The discount for each step.")
    optimizer: str = _learning(
        parsers.choice("adam", "rmsprop", "muon"), "adam", "adam, rmsprop or muon.", fixed=True
    )
    learning_rate: float = _learning(
        parsers.number(0), AUTO, "The learning rate at the first step."
    )
    lr_schedule: str = _learning(
        _SCHEDULE,
        "linear",
        "linear (to 0 at num_timesteps), inverse (1/t, to a tenth) or constant.",
    )
    gae_lambda: float = _learning(_FRACTION, AUTO, "Lambda of GAE or V-trace. 1: n-step returns.")
    normalize_advantages: bool = _learning(
        parsers.boolean, AUTO, "Give each batch's advantages a mean of 0 and a deviation of 1."
    )
    entropy_coef: float = _learning(parsers.number(0), AUTO, "Weight of the entropy bonus.")
    entropy_schedule: str = _learning(
        _SCHEDULE, AUTO, "PPO: a schedule for the entropy bonus.", before="constant"
    )
    value_loss_coef: float = _learning(
        parsers.number(0), 0.5, "Weight of the value's squared error."
    )
    max_grad_norm: float | None = _learning(
        parsers.optional(_POSITIVE), 0.5, "Clip the gradient to this global norm."
    )
    clip_range: float = _learning(_POSITIVE, 0.2, "PPO: how far a ratio may move from 1.")
    clip_schedule: str = _learning(_SCHEDULE, "constant", "PPO: a schedule for the clip range.")
    num_epochs: int = _learning(parsers.integer(1, 1000), AUTO, "PPO: passes over each batch.")
    num_minibatches: int = _learning(parsers.integer(1, 65_536), AUTO, "PPO: updates in each pass.")
    replay_size: int = _learning(_COUNT, AUTO, "SAC: steps kept to learn from.", before=1_000_000)
    batch_size: int = _learning(
        parsers.integer(1, 1_000_000), 256, "SAC: steps in an update.", before=256
    )
    updates_per_step: float = _learning(
        parsers.number(0, 1000, above=True),
        1.0,
        "SAC: updates for each step played. It may be a fraction.",
        before=1.0,
    )
    return_steps: int = _learning(
        parsers.integer(1, 100), 1, "SAC: rewards in a target, before a critic's value.", before=1
    )

    # Watching
    stats_interval: int = _setting(_COUNT, 10_000, "Steps between TensorBoard points.")
    eval_interval: int | None = _setting(
        parsers.optional(_COUNT),
        None,
        "Steps between evaluations. None: when one can matter.",
    )
    checkpoint_interval: int = _setting(
        _COUNT, 100_000, "Steps between checkpoints. One also comes every 5 minutes."
    )
    eval_episodes: int | Literal["auto"] = _setting(
        _episode_count,
        "auto",
        "Episodes in an evaluation. auto: as many as the noise needs and the cost allows. 0: none.",
    )
    average_steps: int = _setting(
        parsers.integer(0),
        0,
        "Evaluate the weights' average over about so many steps. 0: the latest.",
        before=0,
    )
    greedy: bool = _setting(
        parsers.boolean, AUTO, "The trained policy takes its best action, or samples."
    )
    display: bool = _setting(parsers.boolean, False, "Show the first runner in a window.")
    monitor: bool = _setting(
        parsers.boolean, False, "Record the first runner, at growing intervals."
    )

    def __new__(cls, **settings: Any) -> Self:
        for name in settings.keys() - FIELDS.keys() - {"_given"}:
            raise ConfigError(f"Unknown setting {name!r}.{nearest(name, FIELDS)}")
        config = super().__new__(cls)
        # `dataclasses.replace` passes the caller's changes, then `_given`, then every other field
        # of the old object. Of those others, only what the user had given counts as given again.
        named = itertools.takewhile(lambda name: name != "_given", settings)
        object.__setattr__(config, "_named", tuple(named))
        return config

    def __post_init__(self, _given: tuple[str, ...]) -> None:
        named = {*vars(self).pop("_named"), *_given}
        given = {
            name: getattr(self, name)
            for name in FIELDS
            if name in named and getattr(self, name) is not AUTO
        }
        chosen = _implied_by(given) | given
        object.__setattr__(self, "_given", tuple(given))
        object.__setattr__(self, "_chosen", tuple(chosen))
        for name, field in FIELDS.items():
            value = chosen.get(name, field.metadata["default"])
            object.__setattr__(self, name, value if value is AUTO else _parse(name, value))

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Returns a preset's settings, with `overrides` on top."""
        return cls(preset=name, **overrides)


FIELDS = {field.name: field for field in dataclasses.fields(Config)}
# What a stored run means by each setting that it lacks.
EARLIER_VALUES = {
    name: field.metadata["before"]
    for name, field in FIELDS.items()
    if field.metadata["before"] is not _ALWAYS_STORED
}


def given_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that the user named, without the preset's or the defaults."""
    return {name: getattr(config, name) for name in vars(config)["_given"]}


def chosen_names(config: Config) -> set[str]:
    """Returns the settings that the user or the preset named, which no default may change."""
    return set(vars(config)["_chosen"])


def missing_settings(settings: Mapping[str, Any]) -> list[str]:
    """Returns which settings are absent, of those that every release has stored."""
    return [name for name in FIELDS if name not in settings and name not in EARLIER_VALUES]


def stored_config(settings: Mapping[str, Any]) -> Config:
    """Returns the config that a run or an export stored. It reads no preset and no default."""
    if missing := missing_settings(settings):
        raise ConfigError(f"The setting {missing[0]} is missing.")
    # A flag that a later release added without a new format has no bearing on the policy.
    return Config(**{name: value for name, value in settings.items() if name in FIELDS})


def as_text(config: Config) -> dict[str, str]:
    """Returns a resolved config as flag values. Without `run_dir`, they repeat the run."""
    return {name: parsers.to_text(getattr(config, name)) for name in FIELDS if name != "run_dir"}


def shareable(config: Config) -> Config:
    """Returns the settings as others may see them, which is without their secrets.

    All that leaves the run folder is written from this: exports, and TensorBoard's settings.
    """
    settings = {name: getattr(config, name) for name in FIELDS}
    hidden = {name: without_secrets(v) for name, v in settings.items() if isinstance(v, dict)}
    return dataclasses.replace(config, **hidden)


def holds_secrets(settings: Config | Mapping[str, Any]) -> bool:
    """Takes a `Config`, or flags as text. A file with such settings is for its owner alone."""
    values = vars(settings) if isinstance(settings, Config) else settings
    json_flags = (
        name for name, field in FIELDS.items() if field.metadata["parse"] is parsers.json_object
    )
    return any(has_secrets(parsers.json_object(values.get(name))) for name in json_flags)


def _implied_by(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the preset's settings. Beside a stored run's settings, the preset is only a label."""
    if not missing_settings(given):
        return EARLIER_VALUES
    preset = _parse("preset", given.get("preset"))
    return preset_values(preset) if preset else {}


def _parse(name: str, value: Any) -> Any:
    return parsers.parse_flag(name, FIELDS[name].metadata["parse"], value)
