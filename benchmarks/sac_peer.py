"""Prints a peer's steps a second with its default SAC. Runs in the peers' own environment."""

import importlib
import sys
import time

_STEPS = 128


def main(seconds: str, package: str, updates_in_a_call: str, actor_delay: str = "") -> None:
    every = int(updates_in_a_call)
    delay = {"policy_delay": int(actor_delay)} if actor_delay else {}  # only SBX has this
    model = importlib.import_module(package).SAC(
        "MlpPolicy", "Hopper-v5", train_freq=every, gradient_steps=every, device="cpu", **delay
    )
    model.learn(3 * _STEPS)
    started, steps = time.monotonic(), 0
    while time.monotonic() - started < float(seconds):
        model.learn(_STEPS, reset_num_timesteps=False)
        steps += _STEPS
    print(steps / (time.monotonic() - started))


if __name__ == "__main__":
    main(*sys.argv[1:])
