"""Trains Stable-Baselines3's DQN on highway-fast-v0 for 20k steps, with highway-env's settings.

It takes a seed, and prints the mean score of 50 new episodes and the training's seconds. It runs in
the peers' own environment.
"""

import sys
import time

import gymnasium
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# From the example in highway-env's documentation, "Getting Started".
_SETTINGS = {
    "policy_kwargs": {"net_arch": [256, 256]},
    "learning_rate": 5e-4,
    "buffer_size": 15_000,
    "learning_starts": 200,
    "batch_size": 32,
    "gamma": 0.8,
    "train_freq": 1,
    "gradient_steps": 1,
    "target_update_interval": 50,
}


def make() -> gymnasium.Env:
    return gymnasium.make("highway_env:highway-fast-v0")


def main(seed: int) -> None:
    started = time.monotonic()
    model = DQN("MlpPolicy", make(), seed=seed, device="cpu", **_SETTINGS).learn(20_000)
    seconds = time.monotonic() - started
    score, _ = evaluate_policy(model, make_vec_env(make, 1, 1000 + seed), 50)
    print(f"DQN, seed {seed}: {score:.1f} after {seconds:.0f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]))
