"""Starting from a rule or a log, and keeping a limit. Each part prints a row for each seed."""

import argparse
import csv
import json
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import keras_a3c
from benchmarks.measuring import COMMAND
from benchmarks.tasks import Inventory, base_stock
from keras_a3c.datasets.csv_log import read_csv_log
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.seeds import Stream, derive_seeds

INVENTORY, RULE = "benchmarks.tasks:Inventory", "benchmarks.tasks:base_stock"
_PONG = Path(__file__).parent.parent / "saved_models/pong"


def train(run_dir: Path, seed: int, *flags: str) -> list[dict[str, float]]:
    """Returns the rows of the run's evaluations.csv."""
    command = [*COMMAND, "train", *flags, f"--seed={seed}", f"--run_dir={run_dir}"]
    subprocess.check_output(command)
    rows = csv.DictReader((run_dir / "evaluations.csv").read_text().splitlines())
    return [{name: float(cell) for name, cell in row.items()} for row in rows]


def evaluate(policy: Path | str, seed: int, episodes: int, *flags: str) -> Any:
    own = [f"--episodes={episodes}", f"--seed={seed}", "--json"]
    return json.loads(subprocess.check_output([*COMMAND, "evaluate", str(policy), *own, *flags]))


def rule_score(seed: int) -> float:
    env, score, ended = Inventory(), 0.0, False
    observation, _ = env.reset(seed=seed)
    while not ended:
        observation, reward, _, ended, _ = env.step(base_stock(observation))
        score += reward
    return score


def improve(folder: Path, seed: int, source: str = RULE) -> str:
    """Each evaluation is compared with the rule on that evaluation's own episodes."""
    flags = [f"--imitate={source}", "--num_timesteps=300000", "--eval_interval=10000"]
    rows = train(folder / "run", seed, INVENTORY, *flags)
    rule = list(map(rule_score, derive_seeds(seed, Stream.EVALUATION, 500, 0)))
    worst = max(row["mean"] / np.mean(rule[: int(row["episodes"])]) - 1 for row in rows)
    result = evaluate(folder / "run", seed, 1000, f"--baseline={RULE}")
    return (
        f"{result['mean']:.0f} against the rule's {result['baseline']['mean']:.0f}; the worst of "
        f"{len(rows)} evaluations cost {worst:+.1%} more than the rule"
    )


def improve_on_log(folder: Path, seed: int) -> str:
    evaluate(RULE, 1000 + seed, 50, f"--env_id={INVENTORY}", f"--record={folder / 'log.csv'}")
    return improve(folder, seed, str(folder / "log.csv"))


def keep_limit(folder: Path, seed: int) -> str:
    steps = train(folder / "run", seed, INVENTORY, '--constraints={"lost": 0.25}')[-1]["step"]
    result = evaluate(folder / "run", seed, 1000)
    lost = result["constraints"]["lost"]
    interval = "{:.3f} to {:.3f}".format(*lost["interval"])
    return f"{result['mean']:.0f}, losing {lost['mean']:.3f} ({interval}), after {steps:,.0f} steps"


def hopper(folder: Path, seed: int, teacher: Path) -> str:
    log = folder / "log.csv"
    taught = evaluate(teacher, 1000 + seed, 10, f"--record={log}")["mean"]
    train(folder / "clone", seed, "Hopper-v5", f"--imitate={log}", "--num_timesteps=1")
    cloned, steps = evaluate(folder / "clone", seed, 50)["mean"], []
    for name, extra in {"with": [f"--imitate={log}"], "without": []}.items():
        flags = ["--preset=sac_mujoco", "--stop_at_score=2500", "--eval_interval=5000", *extra]
        train(folder / name, seed, "Hopper-v5", *flags)
        status = json.loads((folder / name / "status.json").read_text())
        steps.append(f"{status['steps']:,} steps {name} ({status['reason']})")
    return f"teacher {taught:.0f}, clone {cloned:.0f}; SAC to 2,500: {', '.join(steps)}"


def hopper_keeps(folder: Path, seed: int, teacher: Path) -> str:
    """Whether SAC keeps a fragile skill while it begins to improve it."""
    log = folder / "log.csv"
    evaluate(teacher, 1000 + seed, 10, f"--record={log}")
    flags = ["--preset=sac_mujoco", "--num_timesteps=100000", "--eval_interval=4000"]
    rows = train(folder / "run", seed, "Hopper-v5", *flags, "--eval_episodes=4", f"--imitate={log}")
    clone, *later = (row["mean"] for row in rows)
    low = sum(each < clone / 2 for each in later)
    return (
        f"clone {clone:.0f}; {len(later)} later evaluations have a median of "
        f"{np.median(later):.0f}, and {low} are under half of the clone's"
    )


def pong(folder: Path, seed: int, episodes: int = 20) -> str:
    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    policy = keras_a3c.load(_PONG)
    client = json.loads(next(_PONG.glob("*/assets.extra/policy.json")).read_text())
    env = gymnasium.make(client["env_id"], **client["env_kwargs"])
    data = folder / "pong/data"
    data.parent.mkdir()
    storage = MinariStorage.new(
        data, env.observation_space, env.action_space, data_format="hdf5", jpeg_encoding=False
    )
    storage.update_metadata({"dataset_id": "pong/shipped-v0", "minari_version": minari.__version__})
    for episode in range(episodes):
        observations, state, steps = [env.reset(seed=seed + episode)[0]], None, []
        while not (steps and any(steps[-1][2:])):
            action, state = policy.act(observations[-1], state)
            observation, *outcome, _ = env.step(action)
            observations.append(observation)
            steps.append((action, *outcome))
        names = ("actions", "rewards", "terminations", "truncations")
        columns = dict(zip(names, map(list, zip(*steps, strict=True)), strict=True))
        storage.update_episodes([EpisodeBuffer(observations=observations, **columns)])
    train(folder / "run", seed, "--preset=pong", f"--imitate={data.parent}", "--num_timesteps=1")
    shutil.rmtree(data)
    return f"the clone of {episodes} games scores {evaluate(folder / 'run', seed, 10)['mean']:.1f}"


def large_log(folder: Path, seed: int) -> str:
    random, path = np.random.default_rng(seed), folder / "log.csv"
    rows = np.arange(1_000_000)
    table = [
        rows // 200,
        *random.uniform(0, 30, (5, len(rows))),
        random.integers(16, size=len(rows)),
    ]
    header = "episode,observation_0,observation_1,observation_2,observation_3,reward,action"
    np.savetxt(path, np.transpose(table), "%.7g", ",", header=header, comments="")
    preprocessor = Preprocessor(EnvSpaces(Inventory.observation_space, Inventory.action_space))
    started = time.monotonic()
    read_csv_log(path, preprocessor, {}, ())
    seconds = time.monotonic() - started
    tracemalloc.start()
    read_csv_log(path, preprocessor, {}, ())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        f"{path.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s, with {peak / 1e6:.0f} MB at most"
    )


WITH_TEACHER = (hopper, hopper_keeps)
PARTS: dict[str, Callable[..., str]] = {
    each.__name__: each
    for each in (improve, improve_on_log, keep_limit, *WITH_TEACHER, pong, large_log)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[61, 62, 63])
    parser.add_argument("--teacher", type=Path, help="a run on Hopper-v5, for the parts on Hopper")
    options = parser.parse_args()
    if any(PARTS[part] in WITH_TEACHER for part in options.parts) and not options.teacher:
        parser.error("the parts on Hopper need --teacher")
    for part in options.parts:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                extra = [options.teacher] if PARTS[part] in WITH_TEACHER else []
                print(
                    f"| {part} | {seed} | {PARTS[part](Path(folder), seed, *extra)} |", flush=True
                )


if __name__ == "__main__":
    main()
