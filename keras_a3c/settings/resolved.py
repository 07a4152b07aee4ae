"""The settings that every run has, each with its parser, its default and its help text."""

import dataclasses
import functools
import json
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from keras_a3c.errors import ConfigError
from keras_a3c.redaction import PLACEHOLDER, has_secrets, only_harmless, without_secrets
from keras_a3c.settings import parsers
from keras_a3c.settings.option import AUTO, Option, setting
from keras_a3c.settings.policy_names import PATH_SETTINGS, absolute_paths, names_path, policy_name
from keras_a3c.settings.variants import ALGORITHMS, CORES, TORSOS
from keras_a3c.user_code import COMMAND_PREFIX, is_command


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
    if str(value).strip().lower() == "auto":
        return "auto"
    try:
        return int(parsers.integer(0, 100_000)(value))
    except ValueError:
        raise ValueError("expected auto, or a whole number from 0 to 100,000.") from None


def _limits(value: Any) -> dict[str, float]:
    limits = parsers.json_object(value)
    try:
        return {name: parsers.number()(limit) for name, limit in limits.items()}
    except ValueError:
        raise ValueError('expected a number for each name, as in {"lost": 0.25}.') from None


def _is_harmless_text(text: str) -> bool:
    try:
        return only_harmless(json.loads(text)) != PLACEHOLDER
    except ValueError:
        return text == "none" or only_harmless(text) == text


# The settings that hold keyword arguments of the user's own.
ARGUMENT_SETTINGS = ("env_kwargs", "eval_env_kwargs", "torso_kwargs", "imitate_columns")
_NEEDED_TO_PLAY = ("env_id", "env_kwargs", "eval_env_kwargs", "torso", "torso_kwargs", "opponent")
_COUNT = parsers.integer(1)
_OPTIONAL_COUNT = parsers.optional(_COUNT)
_OPTIONAL_POSITIVE = parsers.optional(parsers.number(0, above=True))
_OPTIONAL_TEXT = parsers.optional(parsers.text)
_OPTIONAL_PATH = parsers.optional(parsers.path)
_WIDTHS = parsers.integers(1, 65_536)

_run = functools.partial(setting, section="The run")
_stopping = functools.partial(setting, section="When to stop")
_guiding = functools.partial(setting, section="Rules, logs and limits")
_environment = functools.partial(setting, section="The environment")
_inputs = functools.partial(setting, section="Observations and rewards")
_runners = functools.partial(setting, section="Runners")
_model = functools.partial(setting, section="The model")
_learning = functools.partial(setting, section="Learning")
_watching = functools.partial(setting, section="Evaluation, logs and checkpoints")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResolvedConfig:
    """A value for every setting of a run, with none left to a preset or a default.

    `defaults.resolve` makes one from the user's `Config`, and `from_text` from a stored run.
    A default of `AUTO` below is chosen in `defaults.py`. A new field also needs a line in
    `storage/migrations.py`, with the value that reproduces the runs that were stored without it.
    """

    preset: str | None = _run(
        _OPTIONAL_TEXT, None, "Named settings to start from. `keras-a3c presets` lists them."
    )
    run_dir: str | None = _run(
        _OPTIONAL_PATH,
        None,
        "The run's folder. If it holds a run, that run resumes. None: a new folder under runs/.",
    )
    export_dir: str | None = _run(
        _OPTIONAL_PATH, None, "Where the SavedModel goes. None: export/ in the run folder."
    )
    seed: int = _run(
        parsers.integer(0, 2**63 - 1), 0, "Seeds the weights, the environments and the actions."
    )
    load: str | None = _run(
        _OPTIONAL_PATH, None, "Start from the best weights of the run in this folder."
    )
    device: str = _run(
        parsers.choice("auto", "cpu", "gpu"),
        "auto",
        "Where the trainer computes: auto, cpu or gpu.",
    )

    num_timesteps: int | None = _stopping(
        _OPTIONAL_COUNT,
        AUTO,
        "How many steps to train for, counted over all environments. None: until evaluations stop "
        "improving.",
    )
    stop_at_score: float | None = _stopping(
        parsers.optional(parsers.number()),
        None,
        "Stop once an evaluation reaches this score, and a second one on new episodes confirms it.",
    )
    max_seconds: float | None = _stopping(
        _OPTIONAL_POSITIVE, None, "Stop after this many seconds. The run can be resumed."
    )

    env_id: str | None = _environment(
        _OPTIONAL_TEXT,
        None,
        "A Gymnasium id, module:Id, module:function or exec:COMMAND.",
        fixed=True,
    )
    env_kwargs: dict[str, Any] = _environment(
        parsers.json_object,
        {},
        'Keyword arguments for the environment, as JSON: {"gravity": -5}.',
        fixed=True,
    )
    eval_env_kwargs: dict[str, Any] = _environment(
        parsers.json_object,
        {},
        "Keyword arguments that override --env_kwargs in every evaluation, as JSON.",
        fixed=True,
    )
    action_mask: bool = _environment(
        parsers.boolean,
        False,
        "Play only the actions that action_masks(), or else info['action_mask'], allows.",
        fixed=True,
    )
    roles: str = _environment(
        parsers.choice("one", "names", "agents"),
        AUTO,
        "Which agents of a PettingZoo environment act alike. one: all. names: those whose names "
        "differ only in a final _NUMBER. agents: none.",
    )
    max_episode_length: int | None = _environment(
        _OPTIONAL_COUNT, None, "Truncate episodes at this many steps, in place of their own limit."
    )

    imitate: str | None = _guiding(
        parsers.optional(policy_name),
        None,
        "Start as this does, and then improve on it: a rule as module:name, a stored policy, a CSV "
        "log, or the folder of a Minari data set. With no environment, learn from the log alone.",
    )
    imitate_columns: dict[str, Any] = _guiding(
        parsers.json_object,
        {},
        'The names of the columns of a log, as JSON: {"observation": ["a", "b"], "action": ["c"]}.',
    )
    baseline: str | None = _guiding(
        parsers.optional(policy_name),
        None,
        "The policy that the verdict compares with: a rule as module:name, or a stored one. None: "
        "the policy that is imitated, or else random play.",
    )
    opponent: str | None = _guiding(
        parsers.optional(policy_name),
        AUTO,
        "Who takes a game's other seats in evaluation: random, a rule as module:name, or a stored "
        "policy. None: the policy takes every seat, and is scored as a team.",
    )
    constraints: dict[str, float] = _guiding(
        _limits,
        {},
        'Upper limits on the mean over steps of numbers in info, as JSON: {"lost": 0.25}. '
        "--episode_constraints limits their sums over an episode.",
        fixed=True,
    )
    episode_constraints: dict[str, float] = _guiding(
        _limits,
        {},
        'Upper limits on the mean sum over an episode of numbers in info, as JSON: {"fine": 3}.',
        fixed=True,
    )

    images: tuple[str, ...] = _inputs(
        parsers.names,
        AUTO,
        "The observation's entries to read as images: their names, none, or all that have an "
        "image's shape.",
    )
    grids: tuple[str, ...] = _inputs(
        parsers.names,
        AUTO,
        "The observation's entries to read as grids, with a plane for each code of a cell: their "
        "names, or none. An entry that --images names is an image all the same.",
    )
    sets: tuple[str, ...] = _inputs(
        parsers.names,
        (),
        "The observation's tables to read as rows in no order, as a Sequence always is.",
    )
    pick_from: str | None = _inputs(
        _OPTIONAL_TEXT,
        None,
        "The set whose row i is meant by choice i of a Discrete action, or by part i of an array.",
    )
    max_set_size: int | None = _inputs(
        parsers.optional(parsers.integer(1, 100_000)),
        AUTO,
        "The most rows that a Sequence has in training. With --pick_from, any later choices are "
        "ordinary ones, such as waiting. None: the run chooses, and makes more room if it must.",
    )
    privileged: tuple[str, ...] = _inputs(
        parsers.names,
        (),
        "The entries of a Dict observation that only the critic sees, or team_state for a team's "
        "state(). An export does not take them.",
        auto=True,
    )
    join_entries: bool = _inputs(
        parsers.boolean, AUTO, "Join the observation's small entries into one, which is faster."
    )
    frame_size: int | None = _inputs(
        parsers.optional(parsers.integer(16, 512)),
        AUTO,
        "Make images grey, and resize them to squares of this side.",
    )
    frame_crop: tuple[int, ...] = _inputs(
        _crop, (), "The range of an image's rows to keep before resizing, such as 34,194."
    )
    frame_stack: int = _inputs(
        parsers.integer(1, 64), AUTO, "How many of the latest observations the model sees."
    )
    max_pool: bool = _inputs(
        parsers.boolean, False, "Atari: observe the maximum of a step's last two frames."
    )
    noop_max: int = _inputs(
        parsers.integer(0, 1000), 7, "Atari: the most no-op steps that are taken after a reset."
    )
    life_loss_ends_return: bool = _inputs(
        parsers.boolean, AUTO, "Learn as if the episode ended whenever info['lives'] falls."
    )
    clip_rewards: bool = _inputs(parsers.boolean, AUTO, "Learn from rewards clipped to [-1, 1].")
    normalize_observations: bool = _inputs(
        parsers.boolean, AUTO, "Centre and scale observations by running statistics."
    )
    robust_scaling: bool = _inputs(
        parsers.boolean,
        True,
        "Scale observations by statistics that outliers and constants do not distort. If false, "
        "use the plain mean and variance.",
    )
    scale_one_hots: bool = _inputs(
        parsers.boolean,
        AUTO,
        "Multiply a one-hot input of n values by sqrt(n), to match normalised inputs in size.",
    )
    normalize_rewards: bool = _inputs(
        parsers.boolean, AUTO, "Divide rewards by the running standard deviation of the return."
    )

    num_runners: int = _runners(
        parsers.integer(1, 1024), AUTO, "How many processes play the environment."
    )
    envs_per_runner: int = _runners(
        parsers.integer(1, 65_536), AUTO, "How many copies of the environment each runner plays."
    )
    queue_length: int = _runners(
        parsers.integer(1, 64), 1, "How many trajectories a runner may play ahead of the trainer."
    )
    num_local_steps: int = _runners(
        parsers.integer(1, 1_000_000), AUTO, "How many steps of each copy are in a trajectory."
    )
    synchronous: bool = _runners(
        parsers.boolean,
        False,
        "Runners wait for each update. With a3c and impala, that makes a run reproducible.",
    )
    runner_timeout: float | None = _runners(
        _OPTIONAL_POSITIVE, 120.0, "Replace a runner whose step or reset takes this many seconds."
    )
    max_restarts: int = _runners(
        parsers.integer(0),
        10,
        "The run fails if more workers are replaced in ten minutes, or in a row with no progress.",
    )
    runtime: str = _runners(
        parsers.choice("local", "ray"),
        "local",
        "Where runners run: local for processes on this machine, or ray for a cluster.",
    )
    ray_address: str | None = _runners(
        parsers.optional(_address), None, "The Ray head's HOST:PORT. None: this machine's cluster."
    )

    core: str = _model(parsers.variant(CORES), "lstm", f"The recurrent layer: {', '.join(CORES)}.")
    lstm_units: int = _model(
        parsers.integer(0, 65_536),
        64,
        "The size of the recurrent layer, whichever --core it is. 0: feed-forward, as for sac.",
        auto=True,
    )
    previous_action: bool = _model(parsers.boolean, False, "The model also sees its last action.")
    previous_reward: bool = _model(
        parsers.boolean, False, "The model also sees the last reward, which a client has to send."
    )
    squash_actions: bool = _model(
        parsers.boolean,
        AUTO,
        "Draw a Box action as the tanh of a normal whose deviation depends on the observation.",
    )
    conv_filters: tuple[int, ...] = _model(
        _WIDTHS, AUTO, "The number of filters in each convolution, such as 32,32,32,64."
    )
    hidden_units: tuple[int, ...] = _model(
        _WIDTHS, AUTO, "The sizes of the dense layers before the core, such as 64,64."
    )
    torso: str = _model(
        parsers.variant(TORSOS),
        "default",
        f"The layers before the core: {', '.join(TORSOS)}, or your own module:function.",
    )
    torso_kwargs: dict[str, Any] = _model(
        parsers.json_object, {}, "Keyword arguments for your own torso function, as JSON."
    )

    algorithm: str = _learning(
        parsers.variant(ALGORITHMS),
        "ppo",
        f"One of {', '.join(ALGORITHMS)}, or your own module:Class. If you give none, a slow "
        "simulator gets sac, and a log with no environment brac.",
        fixed=True,
    )
    gamma: float = _learning(
        parsers.number(0, 1),
        0.99,
        "The discount factor. Rewards matter for 1/(1-gamma) steps or so.",
        auto=True,
    )
    elapsed: str | None = _learning(
        _OPTIONAL_TEXT,
        None,
        "The number of info that says how long a step took. Discounting then follows that time, "
        "and not the count of steps. auto: the clock of a simulation that calls the agent.",
        fixed=True,
        auto=True,
    )
    time_unit: float = _learning(
        parsers.number(0, above=True),
        1.0,
        "With a clock, --gamma is the discount for this much time. auto: for the mean step of "
        "random play.",
        fixed=True,
        auto=True,
    )
    exploration_bonus: float = _learning(
        parsers.number(0),
        0.0,
        "The weight of a reward for seldom seen states, which gives way once the task's own "
        "reward tells episodes apart. 0 turns it off.",
        fixed=True,
        auto=True,
    )
    optimizer: str = _learning(
        parsers.choice("adam", "rmsprop", "muon"),
        "adam",
        "adam, rmsprop or muon.",
        fixed=True,
        auto=True,
    )
    learning_rate: float = _learning(
        parsers.number(0), AUTO, "The learning rate at the first step."
    )
    lr_schedule: str = _learning(
        parsers.schedule,
        "linear",
        "How the learning rate falls by the last step: linear (to 0), inverse (as 1/t, to a "
        "tenth) or constant.",
    )
    max_grad_norm: float | None = _learning(
        _OPTIONAL_POSITIVE, 0.5, "Clip the gradient to this global norm."
    )

    stats_interval: int = _watching(_COUNT, 10_000, "The steps between points in TensorBoard.")
    eval_interval: int | None = _watching(
        _OPTIONAL_COUNT,
        None,
        "The steps between evaluations. None: at growing intervals.",
    )
    checkpoint_interval: int = _watching(
        _COUNT, 100_000, "The steps between checkpoints. One is also written every 5 minutes."
    )
    eval_episodes: int | Literal["auto"] = _watching(
        _episode_count,
        "auto",
        "The episodes in an evaluation. auto: as many as their noise needs and their cost allows. "
        "0: never evaluate.",
    )
    average_steps: int | None = _watching(
        parsers.optional(parsers.integer(0)),
        0,
        "Evaluate a moving average of the weights, over about this many steps. 0: the latest. "
        "None: 20,000 with --imitate or once a limit binds, and else the latest.",
        auto=True,
    )
    greedy: bool | None = _watching(
        parsers.optional_boolean,
        AUTO,
        "The trained policy takes its most likely action. If not, it samples. None: it samples "
        "only if that scores clearly better.",
    )
    display: bool = _watching(parsers.boolean, False, "Show the first runner's play in a window.")
    monitor: bool = _watching(
        parsers.boolean, False, "Record videos of the first runner's play, at growing intervals."
    )

    # The algorithm's own settings. They stay text until the algorithm parses them, so that a
    # stored policy opens without importing the algorithm that trained it.
    algorithm_settings: dict[str, str]

    def __post_init__(self) -> None:
        for name, option in GENERAL_OPTIONS.items():
            vars(self)[name] = parsers.parse_flag(name, option.parse, getattr(self, name))

    @classmethod
    def from_text(cls, settings: Mapping[str, str]) -> Self:
        """Parses what `as_text` returned. It reads no preset and no default."""
        remaining = {"run_dir": "none", **settings}
        for name in GENERAL_OPTIONS.keys() - remaining.keys():
            raise ConfigError(f"The setting {name} is missing.")
        general: dict[str, Any] = {name: remaining.pop(name) for name in GENERAL_OPTIONS}
        return cls(**general, algorithm_settings=remaining)

    def as_text(self) -> dict[str, str]:
        """Returns the flag values that repeat the run. They leave out its `run_dir`."""
        names = (name for name in GENERAL_OPTIONS if name != "run_dir")
        return {
            name: parsers.to_text(getattr(self, name)) for name in names
        } | self.algorithm_settings

    def with_greedy_decided(self, *, samples: bool = False) -> Self:
        """Returns the settings of one policy of the run, which is either greedy or not."""
        return dataclasses.replace(self, greedy=not samples) if self.greedy is None else self

    def with_absolute_paths(self) -> Self:
        """Returns the settings as a run stores them, so that it resumes from any directory."""
        return dataclasses.replace(self, **absolute_paths(vars(self)))

    def shareable(self) -> Self:
        """Returns the settings for an export or TensorBoard: none that is local, or may be secret.

        The built-in algorithms' settings, and limits, are known to be harmless.
        """
        changes: dict[str, Any] = {
            name: {key: only_harmless(value) for key, value in getattr(self, name).items()}
            for name in ARGUMENT_SETTINGS
        }
        changes |= {x: PLACEHOLDER for x in PATH_SETTINGS if names_path(x, getattr(self, x))}
        if is_command(self.env_id):
            changes["env_id"] = COMMAND_PREFIX + PLACEHOLDER
        if self.algorithm not in ALGORITHMS:
            changes["algorithm_settings"] = {
                name: text if _is_harmless_text(text) else PLACEHOLDER
                for name, text in self.algorithm_settings.items()
            }
        return dataclasses.replace(self, run_dir=None, ray_address=None, **changes)

    def left_out_of_exports(self) -> dict[str, str]:
        """Returns what this user needs beside an export to play it, apart from known secrets.

        The code that takes the arguments is among it, so that a changed copy of the export cannot
        send them to other code.
        """
        own = {name: without_secrets(getattr(self, name)) for name in _NEEDED_TO_PLAY}
        shared = self.shareable()
        if all(value == getattr(shared, name) for name, value in own.items()):
            return {}
        return {name: parsers.to_text(value) for name, value in own.items()}


GENERAL_OPTIONS: dict[str, Option] = {
    field.name: field.default
    for field in dataclasses.fields(ResolvedConfig)
    if isinstance(field.default, Option)
}


def holds_secrets(flags: Mapping[str, str]) -> bool:
    """Whether flag values hold a secret. A file with one is made readable by its owner alone."""
    json_flags = {
        name: parsers.json_object(flags.get(name))
        for name, option in GENERAL_OPTIONS.items()
        if option.parse is parsers.json_object
    }
    algorithm_flags = {name: text for name, text in flags.items() if name not in GENERAL_OPTIONS}
    return has_secrets(json_flags | algorithm_flags | {"env_id": flags.get("env_id")})
