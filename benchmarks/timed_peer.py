"""Trains a peer with its defaults for a time, and prints its score and steps.

It runs in the peers' own environment.
"""

import pkgutil
import sys
import time

import gymnasium
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# The class, its policy, and its number of environments.
_TRAINERS = {"ppo": (PPO, "MlpPolicy", 1), "recurrent_ppo": (RecurrentPPO, "MlpLstmPolicy", 8)}


def main(trainer: str, env_id: str, seed: str, seconds: str, episodes: str) -> None:
    is_factory = env_id.startswith("benchmarks.")
    make = pkgutil.resolve_name(env_id) if is_factory else lambda: gymnasium.make(env_id)
    kind, policy, count = _TRAINERS[trainer]
    model = kind(policy, make_vec_env(make, count, int(seed)), seed=int(seed), device="cpu")
    end = time.monotonic() + float(seconds)
    model.learn(10**9, callback=lambda *_: time.monotonic() < end)
    score, _ = evaluate_policy(model, make_vec_env(make, 10, 1000 + int(seed)), int(episodes))
    print(score, model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
