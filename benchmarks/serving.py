"""The time of one call of an export through the session loader, on real observations."""

import argparse
import json
import time
from pathlib import Path

import gymnasium
import numpy as np

from tests.serving.session import Served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", type=Path, default=Path("saved_models/pong/1"))
    export = parser.parse_args().export
    policy = json.loads((export / "assets.extra/policy.json").read_bytes())
    served, env = Served(export), gymnasium.make(policy["env_id"], **policy["env_kwargs"])
    print("| Batch | Median, ms | 99th percentile, ms |\n|---|---|---|")
    for batch in (1, 16):
        observation, state, times = (
            env.reset(seed=0)[0],
            np.zeros((batch, policy["state_size"]), np.float32),
            [],
        )
        for _ in range(1100):
            observations = np.repeat(observation[None], batch, axis=0)
            started = time.perf_counter()
            outputs = served("serving_default", observation=observations, state=state)
            times.append(1000 * (time.perf_counter() - started))
            observation, _, terminated, truncated, _ = env.step(outputs["action"][0])
            state = outputs["state"]
            if terminated or truncated:
                observation, state = env.reset()[0], state * 0
        median, slow = np.percentile(times[100:], [50, 99])
        print(f"| {batch} | {median:.2f} | {slow:.2f} |")


if __name__ == "__main__":
    main()
