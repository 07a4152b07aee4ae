"""Trains RecurrentPPO, with its defaults, for a time. Runs in the peers' own environment."""

import json
import sys
import time

import gymnasium
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def main(env_id: str, seconds: str, episodes: str) -> None:
    envs = make_vec_env(lambda: gymnasium.make(env_id), n_envs=8, seed=1)
    model = RecurrentPPO("MlpLstmPolicy", envs, seed=1, device="cpu")
    end = time.monotonic() + float(seconds)
    model.learn(10**9, callback=lambda *_: time.monotonic() < end)
    score, _ = evaluate_policy(model, envs, int(episodes))
    print(json.dumps({"score": float(score), "steps": model.num_timesteps}))


if __name__ == "__main__":
    main(*sys.argv[1:])
