"""Atari: ids old and new, frame skip, and no-op starts."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import ale_py
import gymnasium

from keras_a3c.errors import ConfigError

FRAME_SKIP = 4
# For screens of this shape, the emulator's grey is `FrameReducer`'s. Taller ones may be PAL, where
# some frames, as in Air Raid, get the grey of the wrong colour.
EXACT_GREY_SCREEN = (210, 160, 3)
_FRAMES_A_SECOND = 60
_CAP, _USUAL_CAP = "max_num_frames_per_episode", 108_000
_RETIRED = re.compile(
    r"(?P<namespace>ALE/)?(?P<game>[A-Za-z0-9]+?)(?P<ram>-ram)?"
    r"(?P<skip>Deterministic|NoFrameskip)?-v(?P<version>[045])"
)

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def atari_arguments(env_id: str, env_kwargs: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """Returns the registered id and arguments that an Atari id stands for; None if it is not one.

    With them, one `env.step` is one agent step: `NoFrameskip` ids get the usual skip of 4.
    """
    match = _RETIRED.fullmatch(env_id.removeprefix("ale_py:"))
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
    """The most used ids that ale-py no longer registers, for spelling hints."""
    legacy = [name for name in gymnasium.registry if "NoFrameskip" in name]
    return [
        name.replace("NoFrameskip", kind) for name in legacy for kind in ("Deterministic", "-ram")
    ]


def max_pool_arguments(env_id: str, kwargs: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Returns arguments for single grey frames, and the skip that a wrapper then has to do."""
    skip = kwargs.get("frameskip", gymnasium.spec(env_id).kwargs["frameskip"])
    if not isinstance(skip, int) or skip < 2 or kwargs.get("obs_type") == "ram":
        raise ConfigError(
            "--max_pool needs screens and a fixed frame skip of at least 2. Use an id such as "
            "PongNoFrameskip-v4 or ALE/Pong-v5, or pass --nomax_pool."
        )
    return kwargs | {"frameskip": 1, "obs_type": "grayscale"}, skip


@contextlib.contextmanager
def unclipped_rewards() -> Iterator[None]:
    """An `AtariVectorEnv` that is made in this block pays the game's own points.

    By default it clips them, and once it is made nothing shows whether it does. Learning still
    gets clipped rewards, by `--clip_rewards`.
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


def own_limit(env: gymnasium.Env) -> int | None:
    """Returns the steps after which the emulator ends a game, if `env` is one and it does."""
    game = env.unwrapped
    if not isinstance(game, ale_py.AtariEnv):
        return None
    skip = game._frameskip if isinstance(game._frameskip, int) else game._frameskip[0]
    return math.ceil(game.ale.getInt(_CAP) / skip) or None


def frame_rate(env: gymnasium.Env) -> float | None:
    """Returns the steps in a second of real play, if `env` is a game. Its `render_fps` is not."""
    game = env.unwrapped
    if not isinstance(game, ale_py.AtariEnv):
        return None
    skip = game._frameskip if isinstance(game._frameskip, int) else (sum(game._frameskip) - 1) / 2
    for name in ("_skip", "frame_skip"):  # of Gymnasium's two wrappers that skip frames
        skip *= env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else 1
    return float(_FRAMES_A_SECOND / skip)


def lift_cap(env: gymnasium.Env) -> None:
    """Lets a game go on past the emulator's usual 30 minutes, from its next seeded reset on."""
    game = env.unwrapped
    if isinstance(game, ale_py.AtariEnv) and game.ale.getInt(_CAP) == _USUAL_CAP:
        game.ale.setInt(_CAP, 0)


class NoopStart(gymnasium.Wrapper):
    """Begins each episode with 0 to `most` no-op steps, whose points still count."""

    def __init__(self, env: gymnasium.Env, most: int) -> None:
        super().__init__(env)
        self._most = most
        self._points = 0.0

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._points = 0.0
        for _ in range(self.np_random.integers(self._most + 1)):
            observation, reward, terminated, truncated, info = self.env.step(0)
            self._points += float(reward)
            if terminated or truncated:
                self._points = 0.0
                return self.env.reset()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        points, self._points = self._points + float(reward), 0.0
        return observation, points, terminated, truncated, info
