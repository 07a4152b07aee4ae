"""Trains a peer for a time, and prints its score and steps.

It runs in the peers' own environment.
"""

import pkgutil
import sys
import time

import gymnasium
from popgym.wrappers import PreviousAction
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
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
# The class, its policy, its number of environments, and what is not left at its default.
_TRAINERS = {
    "ppo": (PPO, "MlpPolicy", 1, {}),
    "recurrent_ppo": (RecurrentPPO, "MlpLstmPolicy", 32, _LIKE_MEMORY),
}


def prepared(env: gymnasium.Env, trainer: str) -> gymnasium.Env:
    """Gives the peer what ours does for itself, and without which it could not compete."""
    if trainer == "recurrent_ppo":
        env = PreviousAction(env.unwrapped)  # first, since it takes only a bare environment
    if isinstance(env.action_space, gymnasium.spaces.Box):
        env = gymnasium.wrappers.RescaleAction(env, -1.0, 1.0)
    return gymnasium.wrappers.FlattenObservation(env)  # it takes no Tuple


def main(trainer: str, env_id: str, seed: str, seconds: str, episodes: str) -> None:
    is_factory = env_id.startswith("benchmarks.")
    bare = pkgutil.resolve_name(env_id) if is_factory else lambda: gymnasium.make(env_id)

    def make() -> gymnasium.Env:
        return prepared(bare(), trainer)

    kind, policy, count, settings = _TRAINERS[trainer]
    envs = make_vec_env(make, count, int(seed))
    model = kind(policy, envs, seed=int(seed), device="cpu", **settings)
    end = time.monotonic() + float(seconds)
    model.learn(10**9, callback=lambda *_: time.monotonic() < end)
    score, _ = evaluate_policy(model, make_vec_env(make, 10, 1000 + int(seed)), int(episodes))
    print(score, model.num_timesteps)


if __name__ == "__main__":
    main(*sys.argv[1:])
