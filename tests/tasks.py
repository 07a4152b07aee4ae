"""Small environments whose right answers are known."""

import copy
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes its step count, pays `reward` a step, and ends after `length` steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, reward=1.0, truncate=False):
        self.length, self.reward, self.truncate = length, reward, truncate
        self.array = np.zeros(1, np.float32)  # the same array every time, on purpose

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.array[0] = 0
        return self.array, {}

    def step(self, action):
        self.array += 1
        over = bool(self.array[0] >= self.length)
        info = {"is_success": True, "name": "text", "<b>odd key</b>": 2} if over else {}
        return self.array, self.reward, over and not self.truncate, over and self.truncate, info


class ThreeLives(Counter):
    """Each step pays 7 points and costs one of three lives."""

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0], {"lives": 3}

    def step(self, action):
        observation, _, terminated, truncated, _ = super().step(action)
        return observation, 7.0, terminated, truncated, {"lives": 3 - int(observation[0])}


class Recall(gymnasium.Env):
    """Shows one of two cues, then blanks. Pays 1 for naming the cue on the last step."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.time += 1
        over = self.time == 4
        observation = np.array([0, self.time == 3], np.float32)
        return observation, float(over and action == self.cue), over, False, {}


class Aim(gymnasium.Env):
    """One step: pays 1 less the distance from a target shown, in an action range of [2, 6]."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(2, 6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, 1 - abs(float(action[0]) - (4 + self.shown[0])), True, False, {}


class WhichHalf(gymnasium.Env):
    """One step: pays 1 for saying whether a bright spot is in an image's top or bottom half."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape, dtype, row_axis):
        self.bright = 255 if dtype == "uint8" else 1
        self.observation_space = spaces.Box(0, self.bright, shape, dtype)
        self.row_axis = row_axis

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        rows = np.moveaxis(self.image, (self.row_axis, self.row_axis + 1), (0, 1))
        self.half, column = self.np_random.integers(2), self.np_random.integers(rows.shape[1] - 2)
        rows[slice(-3, None) if self.half else slice(3), column : column + 3] = self.bright
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.half), True, False, {}


def _box(shape, low=-1.0, high=1.0, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


_HALF_OPEN = spaces.Box(
    np.array([-np.inf, 0.1, -np.inf, -0.3]), np.array([np.inf, np.inf, -5, 0.7]), dtype=np.float64
)
# Observation space, action space, settings.
SPACES = {
    "offset_discrete": (
        spaces.Discrete(4, start=2),
        spaces.Discrete(3, start=-1),
        {"frame_stack": 2},
    ),
    "two_axes": (
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]),
        spaces.MultiDiscrete([[2, 5], [3, 2]], start=[[1, -2], [0, 0]]),
        {"lstm_units": 0},
    ),
    "binary": (spaces.MultiBinary([2, 3]), spaces.MultiBinary([2, 2]), {}),
    "box": (
        _box((2, 3), dtype=np.float64),
        _box((2, 2), 0.1, 0.3),
        {"lstm_units": 0, "frame_stack": 3},
    ),
    "masked": (
        spaces.Dict(action_mask=spaces.MultiBinary(5), position=_box((3,))),
        spaces.Discrete(5, start=1),
        {},
    ),
    "nested": (
        spaces.Dict(
            {
                "Camera": _box((3, 16, 16), 0, 255, np.uint8),
                "arm joints": spaces.Tuple((_box((2,)), spaces.Dict(grip=spaces.Discrete(3)))),
            }
        ),
        spaces.Dict(
            Move=spaces.Tuple((_HALF_OPEN, spaces.Discrete(3), _box((2,), -3, 4, np.int32))),
            lights=spaces.MultiBinary(3),
        ),
        {"frame_stack": 2},
    ),
    "masked_parts": (
        spaces.Dict(action_mask=spaces.Tuple(map(spaces.MultiBinary, (2, 4))), position=_box((3,))),
        spaces.MultiDiscrete([2, 4]),
        {},
    ),
    "many": (
        spaces.Dict(
            {
                f"box{i}": _box((i, 2)[: i % 3], -1.0 - i, dtype=f"float{32 << i % 2}")
                for i in range(1, 7)
            }
            | {f"choice{i}": spaces.Discrete(i, start=-1) for i in range(2, 5)}
            | {f"bits{i}": spaces.MultiBinary(i) for i in range(1, 3)}
            | {"camera": _box((16, 16), 0, 255, np.uint8)}
        ),
        spaces.Discrete(2),
        {"frame_stack": 2},
    ),
    "squashed": (
        spaces.Dict(camera=_box((16, 16), 0, 255, np.uint8), gear=spaces.Discrete(3)),
        spaces.Dict(push=_box((2,), 0.1, 0.3), level=_box((1,), -3, 4, np.int32)),
        {"squash_actions": True, "previous_action": True, "torso": "relu"},
    ),
    "squashed_mixed": (
        _box((3,)),
        spaces.Dict(
            gear=spaces.Discrete(3), lights=spaces.MultiBinary(2), push=_box((2,), 0.1, 0.3)
        ),
        {"squash_actions": True, "lstm_units": 0, "previous_action": True},
    ),
    "readings": (_box((16, 17), -np.inf, np.inf), _box((2,), -2, 3), {}),
    "screen": (
        _box((50, 40, 3), 0, 255, np.uint8),
        spaces.Discrete(4),
        {"frame_size": 18, "frame_crop": (3, 47), "frame_stack": 3},
    ),
}


class Spaced(gymnasium.Env):
    """Observes at random from one of `SPACES`, and fails on any action that is not allowed."""

    def __init__(self, kind):
        self.observation_space, self.action_space, _ = copy.deepcopy(SPACES[kind])
        self.kind = kind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.left = self.np_random.integers(3, 8)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.kind == "masked":
            assert self.last["action_mask"][action - 1]
        if self.kind == "masked_parts":
            assert all(mask[i] for mask, i in zip(self.last["action_mask"], action, strict=True))
        self.left -= 1
        return self._observe(), self.np_random.normal(), bool(self.left == 0), False, {}

    def _observe(self):
        self.last = self.observation_space.sample()
        masks = self.last["action_mask"] if self.kind.startswith("masked") else ()
        for mask in masks if isinstance(masks, tuple) else [masks]:
            mask[self.np_random.integers(len(mask))] = 1
        return self.last


class Faulty(Recall):
    """Misbehaves at its 50th step: in a worker, so that it passes the check, or else `anywhere`.

    With `once`, a file's name, only the first to get there does.
    """

    def __init__(self, fault=None, once=None, pause=0.0, closed=None, anywhere=False):
        self.fault, self.once, self.pause, self.closed, self.steps = fault, once, pause, closed, 0
        if not (anywhere or "KERAS_A3C_WORKER" in os.environ):
            self.fault = self.closed = None

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        time.sleep(self.pause)
        if self.steps == 50 and self.fault and self._first():
            if self.fault == "raise":
                raise RuntimeError("the simulator crashed")
            if self.fault == "hang":
                time.sleep(3600)
            observation = observation + (np.nan if self.fault == "observation" else 0)
            reward += np.inf if self.fault == "reward" else 0
        return observation, reward, *rest

    def close(self):
        if self.closed and self.steps:
            Path(f"{self.closed}-{os.getpid()}").touch()

    def _first(self):
        try:
            if self.once:
                Path(self.once).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def minigrid_without_mission():
    env = gymnasium.make("minigrid:MiniGrid-Empty-5x5-v0")
    return gymnasium.wrappers.FilterObservation(env, ["direction", "image"])


def dense_torso(space, units=16):
    import keras

    class Torso(keras.Layer):
        def __init__(self):
            super().__init__()
            self.space = space
            self.dense, self.dropout = keras.layers.Dense(units, "tanh"), keras.layers.Dropout(0.5)

        def call(self, inputs):
            self.seen = keras.tree.map_structure(
                lambda x: (tuple(x.shape[1:]), x.dtype.name), inputs
            )
            flat = [
                keras.ops.reshape(x, (-1, int(np.prod(x.shape[1:]))))
                for x in keras.tree.flatten(inputs)
            ]
            return self.dropout(self.dense(keras.ops.concatenate(flat, axis=1)))

    return Torso()


class Endless(Counter):
    """Always looks the same, pays 1 a step, and never ends."""

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0] + 1, {}

    def step(self, action):
        return self.array + 1, 1.0, False, False, {}


class RareChoice(Counter):
    """Its one reward, at the end of 500 steps, is 1 or 2 by the last action."""

    def __init__(self):
        super().__init__(length=500)

    def step(self, action):
        count, _, over, _, _ = super().step(action)
        return np.float32(count == 499), over * (1.0 + action), over, False, {}


class RecallByForce(Recall):
    """`Recall` with a continuous action, whose sign names the cue. A firmer one pays more."""

    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        observation, _, over, *rest = super().step(0)
        return observation, over * float(action[0]) * (2 * self.cue - 1), over, *rest


class Trail(gymnasium.Env):
    """Observes and pays a number that tells its episode and step. Ends in either way, at random."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name, self.time = int(self.np_random.integers(1000)), 0
        self.length, self.truncates = self.np_random.integers(1, 7), self.np_random.random() < 0.5
        return np.float32([self.name, 0]), {"phase": -1}

    def step(self, action):
        self.time += 1
        over = bool(self.time == self.length)
        reward, info = self.name + self.time / 8, {"phase": self.time}
        seen = np.float32([self.name, self.time])
        return seen, reward, over and not self.truncates, over and self.truncates, info


class EndlessByForce(Endless):
    action_space = spaces.Box(-1, 1, (1,))


class Lure(Counter):
    """Action 0 pays 1. Taking the other for all five steps pays 12, but looks worse at first."""

    def __init__(self):
        super().__init__(length=5)

    def reset(self, **kwargs):
        self.faithful = True
        return super().reset(**kwargs)

    def step(self, action):
        count, _, over, _, _ = super().step(action)
        self.faithful &= bool(action)
        return count, 1.0 - action + 12 * (over and self.faithful), over, False, {}
