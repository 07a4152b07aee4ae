"""How the speed grows with the runners, in a simulation of a machine that has a core for each.

The environment sleeps in place of computing, so its copies can all step at once on a few cores.
"""

import argparse
import json
import time

import gymnasium

from benchmarks.whole_runs import late_rate, train


def sleepy_cartpole(seconds: float) -> gymnasium.Env:
    def sleep(action: int) -> int:
        time.sleep(seconds)
        return action

    env = gymnasium.make("CartPole-v1", max_episode_steps=200)
    return gymnasium.wrappers.TransformAction(env, sleep, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("--runners", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--seeds", type=int, nargs="+", default=[51, 52])
    parser.add_argument("--seconds", type=float, default=0.002, help="that one step sleeps")
    options, flags = parser.parse_known_args()
    flags = ["--num_timesteps=20000", '--eval_env_kwargs={"seconds": 0}', *flags]
    flags.append(f"--env_kwargs={json.dumps({'seconds': options.seconds})}")
    print("| Runners | Steps a second | Score, out of 200 |\n|---|---|---|")
    for count in options.runners:
        own = [*flags, f"--num_runners={count}"]
        runs = [train("benchmarks.runners:sleepy_cartpole", own, x, 20) for x in options.seeds]
        rates = ", ".join(f"{late_rate(run):,.0f}" for run in runs)
        print(f"| {count} | {rates} | {', '.join(f'{x.score:.0f}' for x in runs)} |", flush=True)


if __name__ == "__main__":
    main()
