"""Trains rl-tools' SAC or PPO until it reaches a score. It needs a C++ compiler.

It takes an algorithm, an environment, a score, a seed and a time limit, and prints its seconds and
whether it reached the score. The seconds begin with the process, and leave out the evaluations. It
runs in the peers' own environment, and keeps what it has compiled under `$TMPDIR`.
"""

import statistics
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import psutil
import rltools

_EPISODES = 10  # as many as confirm a score of ours
_GAP_SHARE, _MIN_GAP_SECONDS = 0.05, 0.1
# Its defaults, but for the length. Its PPO normalises observations, as ours does.
_SETTINGS = {
    "SAC": {"STEP_LIMIT": 1_000_000},
    "PPO": {"TOTAL_STEP_LIMIT": 10_000_000, "NORMALIZE_OBSERVATIONS": True},
}


def score_of(state: Any, env: gymnasium.Env, seed: int) -> float:
    scores = []
    for episode in range(_EPISODES):
        observation, _ = env.reset(seed=1000 * (seed + 1) + episode)
        score, has_ended = 0.0, False
        while not has_ended:
            action = np.clip(state.action(observation.astype(np.float32)), -1, 1)
            observation, reward, terminated, truncated, _ = env.step(action)
            score, has_ended = score + reward, terminated or truncated
        scores.append(score)
    return statistics.fmean(scores)


def main(algorithm: str, env_id: str, target: float, seed: int, limit: float) -> None:
    def make() -> gymnasium.Env:
        env = gymnasium.wrappers.RescaleAction(gymnasium.make(env_id), -1, 1)
        env.reset(seed=seed)
        return env

    settings = _SETTINGS[algorithm] | {"interface_name": env_id.partition("-")[0]}
    state = getattr(rltools, algorithm)(make, enable_evaluation=False, **settings).State(seed)
    started, judge, reached = psutil.Process().create_time(), make(), False
    first = due = seconds = time.time() - started
    while not (reached or seconds > limit or state.step()):
        if (seconds := time.time() - started) >= due:
            due = seconds + max(_MIN_GAP_SECONDS, _GAP_SHARE * (seconds - first))
            reached = score_of(state, judge, seed) >= target
            started = time.time() - seconds
    print(seconds, reached)


if __name__ == "__main__":
    main(*sys.argv[1:3], float(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
