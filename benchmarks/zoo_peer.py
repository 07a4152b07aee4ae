"""Trains Stable-Baselines3's PPO with RL Baselines3 Zoo's settings, until it reaches a score.

It takes an environment, a score, a seed and a time limit, and prints its seconds and whether it
reached the score. The seconds begin with the process, and leave out the evaluations. It runs in the
peers' own environment.
"""

import sys
import time
from typing import Any

import psutil
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization

_SECONDS_BETWEEN_EVALUATIONS, _EPISODES = 2.0, 4  # ours has at best as many
# From the zoo's hyperparams/ppo.yml. The first three entries are not arguments of `PPO`.
_ZOO: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        **{"copies": 8, "steps": 1e5, "normalize": False, "n_steps": 32, "batch_size": 256},
        **{"n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8},
        **{"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    },
    "Acrobot-v1": {
        **{"copies": 16, "steps": 1e6, "normalize": True, "n_steps": 256},
        **{"n_epochs": 4, "gamma": 0.99, "gae_lambda": 0.94},
    },
    "Pendulum-v1": {
        **{"copies": 4, "steps": 1e5, "normalize": False, "n_steps": 1024, "n_epochs": 10},
        **{"gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4},
    },
    "LunarLander-v3": {
        **{"copies": 16, "steps": 1e6, "normalize": False, "n_steps": 1024},
        **{"n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
    },
    "Hopper-v5": {
        **{"copies": 1, "steps": 1e6, "normalize": True, "n_steps": 512, "batch_size": 32},
        **{"n_epochs": 5, "gamma": 0.999, "gae_lambda": 0.99, "learning_rate": 9.80828e-5},
        **{"ent_coef": 0.00229519, "max_grad_norm": 0.7, "vf_coef": 0.835671},
        "policy_kwargs": {
            **{"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU},
            "net_arch": {"pi": [256, 256], "vf": [256, 256]},
        },
    },
}


def main(env_id: str, target: float, seed: int, limit: float) -> None:
    torch.set_num_threads(1)  # which is quicker than two, for networks this small
    settings = dict(_ZOO[env_id])
    copies, steps, normalize = (settings.pop(name) for name in ("copies", "steps", "normalize"))
    envs, judges = make_vec_env(env_id, copies, seed), make_vec_env(env_id, _EPISODES, 1000 + seed)
    if normalize:
        envs = VecNormalize(envs, gamma=settings["gamma"])
        judges = VecNormalize(judges, training=False)
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    started, due, updates, reached = psutil.Process().create_time(), 0.0, 0, False

    def go_on(*_: object) -> bool:
        nonlocal started, due, updates, reached
        seconds = time.time() - started
        if seconds >= due and model._n_updates > updates:
            due, updates = seconds + _SECONDS_BETWEEN_EVALUATIONS, model._n_updates
            sync_envs_normalization(envs, judges)
            reached = evaluate_policy(model, judges, _EPISODES)[0] >= target
            started = time.time() - seconds
        return not reached and seconds < limit

    model.learn(int(steps), callback=go_on)
    print(time.time() - started, reached)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
