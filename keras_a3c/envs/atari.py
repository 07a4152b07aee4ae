"""Atari support: current and retired ids, frame skip, episode limits and no-op starts."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import ale_py
import gymnasium

from keras_a3c.errors import ConfigError

FRAME_SKIP = 4
# For screens of this shape, the emulator's grayscale equals what `FrameReducer` computes. Taller
# screens may be PAL, where the emulator converts some frames (as in Air Raid) with wrong colours.
EXACT_GREY_SCREEN = (210, 160, 3)
_FRAMES_PER_SECOND = 60
_FRAME_LIMIT_KEY = "max_num_frames_per_episode"
_DEFAULT_LIMIT = 108_000  # frames, which is 30 minutes
_ID_PATTERN = re.compile(
    r"(?P<namespace>ALE/)?(?P<game>[A-Za-z0-9]+?)(?P<ram>-ram)?"
    r"(?P<skip>Deterministic|NoFrameskip)?-v(?P<version>[045])"
)

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def atari_arguments(env_id: str, env_kwargs: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """Returns the registered id and the arguments that an Atari id means, or None for another id.

    With those arguments one `env.step` is one agent step, so `NoFrameskip` ids get a skip of 4.
    """
    match = _ID_PATTERN.fullmatch(env_id.removeprefix("ale_py:"))
    if match is None:
        return None
    game, skip, version = match["game"], match["skip"], match["version"]
    registered = f"{match['namespace'] or ''}{game}{'NoFrameskip' if skip else ''}-v{version}"
    spec = gymnasium.registry.get(registered)
    if spec is None or spec.entry_point != "ale_py.env:AtariEnv":
        return None
    kwargs: dict[str, Any] = {"obs_type": "ram"} if match["ram"] else {}
    if skip:
        # Space Invaders' lasers blink with a period that a skip of 4 would hide.
        kwargs["frameskip"] = (
            3 if (game, skip) == ("SpaceInvaders", "Deterministic") else FRAME_SKIP
        )
    if skip == "Deterministic":
        registered = f"ALE/{game}-v5"
        kwargs["repeat_action_probability"] = spec.kwargs["repeat_action_probability"]
    return registered, kwargs | env_kwargs


def retired_ids() -> list[str]:
    """Returns the commonest ids that ale-py no longer registers, for spelling hints."""
    legacy = [name for name in gymnasium.registry if "NoFrameskip" in name]
    return [
        name.replace("NoFrameskip", kind) for name in legacy for kind in ("Deterministic", "-ram")
    ]


def max_pool_arguments(env_id: str, kwargs: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Returns arguments for single grey frames, and the frame skip that is left to a wrapper."""
    skip = kwargs.get("frameskip", gymnasium.spec(env_id).kwargs["frameskip"])
    if not isinstance(skip, int) or skip < 2 or kwargs.get("obs_type") == "ram":
        raise ConfigError(
            "--max_pool needs screens and a fixed frame skip of at least 2. Use an id such as "
            "PongNoFrameskip-v4 or ALE/Pong-v5, or pass --nomax_pool."
        )
    return kwargs | {"frameskip": 1, "obs_type": "grayscale"}, skip


@contextlib.contextmanager
def unclipped_rewards() -> Iterator[None]:
    """Turns off reward clipping in any `AtariVectorEnv` that is made inside this block.

    That class clips rewards by default, which would falsify scores, and an instance does not show
    whether it clips. `--clip_rewards` still clips the rewards that the agent learns from.
    """
    emulator: Any = ale_py.ALEVectorInterface

    def make_emulator(*arguments: Any, **options: Any) -> Any:
        return emulator(*arguments, **options | {"reward_clipping": False})

    vars(ale_py)["ALEVectorInterface"] = make_emulator
    try:
        yield
    finally:
        vars(ale_py)["ALEVectorInterface"] = emulator


def is_atari(env: gymnasium.Env) -> bool:
    return isinstance(env.unwrapped, ale_py.AtariEnv)


def observes_screen(env: gymnasium.Env) -> bool:
    """Whether `env` is an Atari game whose wrappers leave the screen's size alone."""
    game = env.unwrapped
    shape = env.observation_space.shape or ()
    return isinstance(game, ale_py.AtariEnv) and shape[:2] == tuple(game.ale.getScreenDims())


def episode_limit(env: gymnasium.Env) -> int | None:
    """Returns the emulator's limit on an episode in steps, or None if `env` has no such limit."""
    game = env.unwrapped
    if not isinstance(game, ale_py.AtariEnv):
        return None
    skip = game._frameskip if isinstance(game._frameskip, int) else game._frameskip[0]
    return math.ceil(game.ale.getInt(_FRAME_LIMIT_KEY) / skip) or None


def frame_rate(env: gymnasium.Env) -> float | None:
    """Returns an Atari game's steps per second of real play. `render_fps` ignores frame skip."""
    game = env.unwrapped
    if not isinstance(game, ale_py.AtariEnv):
        return None
    skip = game._frameskip if isinstance(game._frameskip, int) else (sum(game._frameskip) - 1) / 2
    for name in ("_skip", "frame_skip"):  # attributes of Gymnasium's frame-skipping wrappers
        skip *= env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else 1
    return float(_FRAMES_PER_SECOND / skip)


def remove_frame_limit(env: gymnasium.Env) -> None:
    """Removes the emulator's default limit on an episode, as of the game's next seeded reset."""
    game = env.unwrapped
    if isinstance(game, ale_py.AtariEnv) and game.ale.getInt(_FRAME_LIMIT_KEY) == _DEFAULT_LIMIT:
        game.ale.setInt(_FRAME_LIMIT_KEY, 0)


class NoopStart(gymnasium.Wrapper):
    """Begins each episode with 0 to `noop_max` no-ops, whose rewards go to the next step."""

    def __init__(self, env: gymnasium.Env, noop_max: int) -> None:
        super().__init__(env)
        self._noop_max = noop_max
        self._noop_reward = 0.0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._noop_reward = 0.0
        for _ in range(self.np_random.integers(self._noop_max + 1)):
            observation, reward, terminated, truncated, info = self.env.step(0)
            self._noop_reward += float(reward)
            if terminated or truncated:
                self._noop_reward = 0.0
                return self.env.reset()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        total, self._noop_reward = self._noop_reward + float(reward), 0.0
        return observation, total, terminated, truncated, info
