"""Times one task as a Gymnasium class, as a `Simulation` and as a program behind `exec:`."""

import argparse
import json
import shlex
import statistics
import sys
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import keras_a3c
from keras_a3c import Config
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import EnvFactory, find_env

JOBS, SHIFT = [(1.0, 1), (3.0, 10)], 200  # each job's pay and minutes, and the minutes in all
SPACES = spaces.Box(0, 1, (4,)), spaces.Discrete(2)
DECLARATION = {
    "protocol": 1,
    "observation_space": {"type": "Box", "shape": [4], "low": 0, "high": 1},
    "action_space": {"type": "Discrete", "n": 2},
}


class TwoJobs(gymnasium.Env):
    observation_space, action_space = SPACES

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.clock = 0
        return self.np_random.random(4, np.float32), {}

    def step(self, action: int) -> Any:
        pay, minutes = JOBS[action]
        self.clock += minutes
        observation = self.np_random.random(4, np.float32)
        return observation, pay, False, self.clock >= SHIFT, {"minutes": minutes}


def shift(agent: Any) -> None:
    clock = 0
    while clock < SHIFT:
        pay, minutes = JOBS[agent.act(agent.np_random.random(4, np.float32), clock)]
        agent.reward(pay)
        clock += minutes
    agent.truncate(agent.np_random.random(4, np.float32), clock)


def be_the_program() -> None:
    env = TwoJobs()
    print(json.dumps(DECLARATION), flush=True)
    for message in map(json.loads, sys.stdin):
        if "reset" in message:
            observation, reward, truncated = env.reset(seed=message["reset"])[0], 0, False
        else:
            observation, reward, _, truncated, _ = env.step(message["action"])
        event = {"observation": observation.tolist(), "reward": reward, "truncated": truncated}
        print(json.dumps(event | {"time": env.clock}), flush=True)


def microseconds(factory: EnvFactory, copies: int, steps: int) -> float:
    """Returns the time of one copy's step as a runner takes it, with its share of the resets."""
    actions = np.random.default_rng(0).integers(2, size=(steps // copies, copies))
    with open_batch(BatchSpec(factory, copies)) as envs:
        envs.start(range(copies), endless=True)
        started = time.perf_counter()
        for each in actions:
            envs.step({"action": each})
        return (time.perf_counter() - started) / actions.size * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--as_program", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_program:
        return be_the_program()
    command = shlex.join([sys.executable, "-m", "benchmarks.simulations", "--as_program"])
    factories = {
        "A Gymnasium class": find_env(Config(), TwoJobs),
        "`Simulation`": find_env(Config(), lambda: keras_a3c.Simulation(shift, *SPACES)),
        "`exec:`, with a program in Python": find_env(Config(env_id=f"exec:{command}")),
    }
    print("| Microseconds a step | One copy | Eight copies |\n|---|---|---|")
    for name, factory in factories.items():
        times = [[microseconds(factory, n, options.steps) for _ in range(3)] for n in (1, 8)]
        print(f"| {name} | {' | '.join(f'{statistics.median(x):.0f}' for x in times)} |")


if __name__ == "__main__":
    main()
