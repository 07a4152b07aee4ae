"""Trains sb3-contrib's RecurrentPPO for a time, and prints its score and steps.

It runs in the peers' own environment.
"""

import sys
import time

import gymnasium
from popgym.wrappers import PreviousAction
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# Much as `--preset=memory`. With its own defaults it takes under 100 steps a second.
_LIKE_MEMORY = {
    "n_steps": 64,
    "batch_size": 512,
    "n_epochs": 2,
    "learning_rate": 1e-3,
    "gamma": 0.97,
    "gae_lambda": 0.8,
    "ent_coef": 0.01,
    "policy_kwargs": {"lstm_hidden_size": 128, "shared_lstm": True, "enable_critic_lstm": False},
}
_COPIES = 32


def main(env_id: str, seed: str, seconds: str, episodes: str) -> None:
    def make() -> gymnasium.Env:
        # The wrapper takes only a bare environment, and the peer takes no Tuple.
        env = PreviousAction(gymnasium.make(env_id).unwrapped)
        return gymnasium.wrappers.FlattenObservation(env)

    envs = make_vec_env(make, _COPIES, int(seed))
    model = RecurrentPPO("MlpLstmPolicy", envs, seed=int(seed), device="cpu", **_LIKE_MEMORY)
    end = time.monotonic() + float(seconds)
    model.learn(10**9, callback=lambda *_: time.monotonic() < end)
    score, _ = evaluate_policy(model, make_vec_env(make, 10, 1000 + int(seed)), int(episodes))
    print(score, model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
