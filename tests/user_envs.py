"""Environments as people write them, with the mistakes that people make."""

import contextlib
import fcntl
import os
import random
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.tasks import Counter, Endless, Recall


class Returning(gymnasium.Env):
    """Returns `good` until its step `at`, and then `bad`, with any other `changes` to the step."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, good, bad=None, at=3, **changes):
        self.observation_space, self.good, self.bad = space, good, good if bad is None else bad
        self.at, self.changes = at, changes

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.good, {}

    def step(self, action):
        self.time += 1
        result = {"observation": self.good, "reward": 0.0, "terminated": self.time > self.at}
        result |= {"truncated": False, "info": {}}
        if self.time == self.at:
            result |= {"observation": self.bad, **self.changes}
        return tuple(result.values())


class FourValues(Counter):
    def step(self, action):
        return self.array, 0.0, False, {}


class BareReset(Counter):
    observation_space = spaces.Box(0, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32)


class BareNumber(Counter):
    def reset(self, *, seed=None, options=None):
        return 0


class Seedless(Counter):
    def reset(self):
        return self.array, {}


def old_gym():
    return type("Old", (type("Env", (), {"__module__": "gym.core"}),), {})()


def limited(steps=9, inner="Endless"):
    return gymnasium.wrappers.TimeLimit((globals() | {"Endless": Endless})[inner](), steps)


def broken_factory():
    return {}["a missing key"]


def broken_torso(space):
    return [][3]


class BrokenStep(Counter):
    def step(self, action):
        first, second = [1, 2, 3]
        return first, second


class Superstitious(Counter):
    """Draws from the global generators, also while it is made."""

    def __init__(self):
        super().__init__(length=20)
        self.luck = np.random.rand()

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation + np.float32(random.random()), self.luck + np.random.rand(), *rest


class Unseeded(Counter):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.default_rng().random(), *rest


class Board(gymnasium.Env):
    """Offers a mask `by` its method or its info, in a `form`, and fails on an illegal move."""

    observation_space = spaces.Box(0, 1, (1,))
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, by="method", form="single", strict=True, render_mode=None):
        self.sizes = [5] if form == "single" else [2, 5, 3]
        self.action_space = (
            spaces.Discrete(5, start=1)
            if form == "single"
            else spaces.MultiDiscrete(self.sizes, start=[1] * 3)
        )
        self.by, self.form, self.strict, self.render_mode = by, form, strict, render_mode
        if by == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._next()

    def step(self, action):
        for part, choice in zip(self.parts, np.ravel(action), strict=True):
            assert part[choice - 1] or not self.strict, "an illegal move"
        self.time += 1
        observation, info = self._next()
        return observation, 1.0, self.time == 6, False, info

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def _next(self):
        # Half of each part is allowed, and nothing once the game is over.
        self.parts = [
            (self.np_random.permutation(n) < n // 2) & (self.time < 6) for n in self.sizes
        ]
        self.mask = (
            tuple(self.parts)
            if self.form == "tuple"
            else np.concatenate(self.parts).astype(np.int8)
        )
        return np.zeros(1, np.float32), {"action_mask": self.mask} if self.by == "info" else {}


class BadPicture(Board):
    def render(self):
        return np.zeros((8, 8))


class Simulator(Counter):
    """Needs a port of its own, and allows one copy in a process. It scores the `year`."""

    copies = 0

    def __init__(self, env_index, year, length=1):
        super().__init__(length=length, reward=year)
        Simulator.copies += 1
        assert Simulator.copies == 1, "a second copy in one process"
        self.port = Path(f"port-{env_index}").open("a", buffering=1)  # noqa: SIM115
        fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.port.write(f"{os.getpid()}\n")

    def close(self):
        Simulator.copies -= 1
        self.port.close()


class Meter(Counter):
    """Never ends, reports a cost at each step, and reads too high from step 2,001 on."""

    observation_space = spaces.Box(0, 2000, (1,))

    def step(self, action):
        self.array += 1
        return self.array, 0.25, False, False, {"cost": self.array[0] % 2, "seed": 10**400}


class Readings(gymnasium.Env):
    """Shows `count` numbers, as one vector or as a Dict. Pays for the sign of the eighth."""

    action_space = spaces.Discrete(2)

    def __init__(self, count=200, as_dict=True):
        self.names = [f"sensor{i:03}" for i in range(count)]
        self.as_dict, self.observation_space = as_dict, spaces.Box(-1, 1, (count,))
        if as_dict:
            self.observation_space = spaces.Dict(
                {name: spaces.Box(-1, 1, (1,)) for name in self.names}
            )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        reward, self.time = float(action == (self.values[7] > 0)), self.time + 1
        return self._observe(), reward, self.time == 10, False, {}

    def _observe(self):
        self.values = self.np_random.uniform(-1, 1, len(self.names)).astype(np.float32)
        return (
            dict(zip(self.names, self.values[:, None], strict=True))
            if self.as_dict
            else self.values
        )


class Noise(Counter):
    """Its rewards depend on nothing."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.np_random.normal(), *rest


class ShortCorridor(Counter):
    """Sutton and Barto's example 13.1: every cell looks the same, and the second swaps the actions.

    Any greedy policy goes round in circles, and sampling gets through.
    """

    def reset(self, **kwargs):
        self.cell = self.time = 0
        return super().reset(**kwargs)

    def step(self, action):
        self.cell, self.time = (
            max(0, self.cell + (1 if action != (self.cell == 1) else -1)),
            self.time + 1,
        )
        return self.array, float(self.cell == 3), self.cell == 3, self.time == 30, {}


class Chatty(Recall):
    def reset(self, **kwargs):
        print("a new episode", flush=True)
        return super().reset(**kwargs)


def swallowing():
    """Starts slowly, and swallows an interruption, as some imports do."""
    Path("starting").touch()
    with contextlib.suppress(BaseException):
        time.sleep(60)
    return Recall()


def generating_code():
    """Starts slowly inside `exec`, as the import of a module with many dataclasses does."""
    exec("Path('starting').touch(); time.sleep(60)")


class SlowToClose(Recall):
    """Starts a simulator, which `close` ends only after `seconds`."""

    def __init__(self, seconds):
        self.seconds, self.simulator = (
            seconds,
            subprocess.Popen(["sleep", "600"], start_new_session=True),
        )

    def close(self):
        time.sleep(self.seconds)
        self.simulator.kill()
        self.simulator.wait()


class FailsOnce(Counter):
    episodes = 0

    def reset(self, **kwargs):
        self.episodes += 1
        return super().reset(**kwargs)

    def step(self, action):
        if self.episodes == 5:
            raise ZeroDivisionError("one in a hundred")
        return super().step(action)


class HugeAction(Counter):
    action_space = spaces.Discrete(50_000_000)


def recurrent_torso(space, kind):
    import keras

    return keras.Sequential([keras.layers.Reshape((4, 1)), getattr(keras.layers, kind)(3)])


def restrained_torso(space, activity=None):
    import keras

    restraints = {"kernel_regularizer": keras.regularizers.L2(0.5), "bias_constraint": "non_neg"}
    return keras.layers.Dense(8, "tanh", activity_regularizer=activity, **restraints)


def normalising_torso(space, trainable=True):
    import keras

    return keras.Sequential([keras.layers.BatchNormalization(trainable=trainable, name="by_batch")])
