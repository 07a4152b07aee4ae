"""Trains one of d3rlpy's algorithms on a log for a given time, and prints its scores on Hopper.

It runs in a virtual environment of its own: `pip install d3rlpy "gymnasium[mujoco]"`. Its start-up
does not count.
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import numpy as np
from d3rlpy.preprocessing import ReturnBasedRewardScaler, StandardObservationScaler


def data_set(path: str) -> d3rlpy.dataset.MDPDataset:
    table = np.genfromtxt(path, delimiter=",", names=True)

    def columns(prefix: str) -> np.ndarray:
        names = [name for name in table.dtype.names if name.startswith(prefix)]
        return np.float32([table[name] for name in names]).T

    is_last, terminated = np.diff(table["episode"], append=-1) != 0, table["terminated"] > 0
    arrays = columns("observation"), columns("action"), columns("reward"), terminated
    return d3rlpy.dataset.MDPDataset(*arrays, timeouts=is_last & ~terminated)


def main() -> None:
    name, log, seed, seconds, episodes = sys.argv[1:]
    d3rlpy.seed(int(seed))
    # The settings of d3rlpy's own reproductions of each paper.
    configs = {
        "TD3+BC": d3rlpy.algos.TD3PlusBCConfig(observation_scaler=StandardObservationScaler()),
        "IQL": d3rlpy.algos.IQLConfig(reward_scaler=ReturnBasedRewardScaler(multiplier=1000.0)),
    }
    algorithm, steps = configs[name].create(device=False), data_set(log)
    quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
    deadline = time.monotonic() + float(seconds)
    for _ in algorithm.fitter(steps, 10**8, n_steps_per_epoch=50, save_interval=10**8, **quiet):
        if time.monotonic() >= deadline:
            break
    env, scores = gymnasium.make("Hopper-v5"), []
    for episode in range(int(episodes)):
        (seen, _), ended = env.reset(seed=episode), False
        scores.append(0.0)
        while not ended:
            seen, reward, *ends, _ = env.step(algorithm.predict(np.float32([seen]))[0])
            ended, scores[-1] = any(ends), scores[-1] + float(reward)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
