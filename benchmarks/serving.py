"""The time of one call of an export through the session loader, on real observations."""

import argparse
import json
import time
from pathlib import Path

import gymnasium
import numpy as np
import tensorflow as tf


def time_calls(export: Path, batch: int, threads: int) -> list[float]:
    """Returns milliseconds for each of 1,000 calls, made as the documented client makes them."""
    policy = json.loads((export / "assets.extra/policy.json").read_bytes())
    env = gymnasium.make(policy["env_id"], **policy["env_kwargs"])
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
    )
    with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(export)).signature_def[
            "serving_default"
        ]
        inputs = [signature.inputs[name].name for name in ("observation", "state")]
        outputs = [signature.outputs[name].name for name in ("action", "state")]
        observation, state, times = (
            env.reset(seed=0)[0],
            np.zeros((batch, policy["state_size"]), np.float32),
            [],
        )
        for _ in range(1100):
            feeds = dict(zip(inputs, [np.stack([observation] * batch), state], strict=True))
            started = time.perf_counter()
            action, state = session.run(outputs, feeds)
            times.append(1000 * (time.perf_counter() - started))
            observation, _, terminated, truncated, _ = env.step(action[0])
            if terminated or truncated:
                observation, state = env.reset()[0], state * 0
    return times[100:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", type=Path, default=Path("saved_models/pong/1"))
    parser.add_argument("--threads", type=int, default=1, help="0: TensorFlow's default")
    options = parser.parse_args()
    print("| Batch | Median, ms | 99th percentile, ms |\n|---|---|---|")
    for batch in (1, 16):
        median, slow = np.percentile(time_calls(options.export, batch, options.threads), [50, 99])
        print(f"| {batch} | {median:.2f} | {slow:.2f} |")


if __name__ == "__main__":
    main()
