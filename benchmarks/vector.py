"""Steps a second on 256 CartPoles: as one `VectorEnv`, and as single environments."""

import argparse
import statistics

from benchmarks.measuring import measure_training

_FLAGS = ["--num_runners=1", "--envs_per_runner=256", "--stats_interval=50000"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=2, help="the sides take turns")
    options, flags = parser.parse_known_args()
    sides = ["keras_a3c.envs.examples:cartpoles", "CartPole-v1"]
    rounds = [
        [
            measure_training([f"--env_id={side}", *_FLAGS, *flags], options.seconds)[0]
            for side in sides
        ]
        for _ in range(options.rounds)
    ]
    medians = [statistics.median(speeds) for speeds in zip(*rounds, strict=True)]
    for side, median, speeds in zip(sides, medians, zip(*rounds, strict=True), strict=True):
        print(f"{side}: {median:,.0f} ({', '.join(f'{speed:,.0f}' for speed in speeds)})")
    print(f"Ratio: {medians[0] / medians[1]:.2f}")


if __name__ == "__main__":
    main()
