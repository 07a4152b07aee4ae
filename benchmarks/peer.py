"""Times Stable-Baselines3 A2C on Pong at 42x42. Runs in the peers' own environment."""

import argparse
import json
import time

import ale_py
import cv2
import gymnasium
import numpy as np
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack


def make_lean_pong() -> gymnasium.Env:
    """The emulator's own grey and skip, cropped and resized: faster than SB3's AtariWrapper."""
    env = gymnasium.make(
        "ALE/Pong-v5", obs_type="grayscale", repeat_action_probability=0.0, disable_env_checker=True
    )

    def reduce(screen: np.ndarray) -> np.ndarray:
        return cv2.resize(screen[34:194], (42, 42), interpolation=cv2.INTER_AREA)[None]

    return gymnasium.wrappers.TransformObservation(
        env, reduce, gymnasium.spaces.Box(0, 255, (1, 42, 42), np.uint8)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, required=True)
    parser.add_argument("--rollout", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--lean", action="store_true", help="our frames, not its AtariWrapper")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    gymnasium.register_envs(ale_py)
    cv2.setNumThreads(1)
    if options.lean:
        envs = DummyVecEnv([make_lean_pong] * options.envs)
    else:
        envs = make_atari_env(
            "PongNoFrameskip-v4", options.envs, wrapper_kwargs={"screen_size": 42}
        )
        envs = VecFrameStack(envs, 4)
    batch = options.envs * options.rollout
    model = A2C("CnnPolicy", envs, n_steps=options.rollout, device="cpu")
    model.learn(batch)
    started, steps = time.monotonic(), 0
    while time.monotonic() - started < options.seconds:
        model.learn(batch, reset_num_timesteps=False)
        steps += batch
    print(json.dumps({"steps_per_second": steps / (time.monotonic() - started)}))
    envs.close()


if __name__ == "__main__":
    main()
