"""Trains Stable-Baselines3's or SBX's PPO on a task for a time, and prints its score and steps.

It runs in the peers' own environment. The peer has its defaults, with 8 copies and normalisation.
"""

import importlib
import pkgutil
import sys
import time

import gymnasium
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.suite.tasks import TASKS

_COPIES, _STEPS, _EPISODES = 8, 256, 16


def main(library: str, name: str, seed: str, seconds: str) -> None:
    task = TASKS[name]

    def make() -> gymnasium.Env:
        is_factory = task.env_id.startswith("benchmarks.")
        env = (
            pkgutil.resolve_name(task.env_id)(**task.kwargs)
            if is_factory
            else gymnasium.make(task.env_id)
        )
        return gymnasium.wrappers.DtypeObservation(
            gymnasium.wrappers.FlattenObservation(env), "float32"
        )

    envs = VecNormalize(make_vec_env(make, _COPIES, int(seed)))
    model = importlib.import_module(library).PPO("MlpPolicy", envs, n_steps=_STEPS, seed=int(seed))
    end = time.monotonic() + float(seconds)
    model.learn(10**9, callback=lambda *_: time.monotonic() < end)
    test = VecNormalize(
        make_vec_env(make, _COPIES, 1000 + int(seed)), training=False, norm_reward=False
    )
    test.obs_rms = envs.obs_rms
    # Like our own runs, it gets the better of greedy and sampled actions.
    scores = [evaluate_policy(model, test, _EPISODES, deterministic=x)[0] for x in (True, False)]
    print(max(scores), model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
