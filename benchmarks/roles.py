"""Teams with roles, and three ways to use what a simulator knows and a robot's sensors do not."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from benchmarks.measuring import COMMAND

_TEAMS = {
    "speaker": "mpe2.simple_speaker_listener_v4:parallel_env",
    "tag": "mpe2.simple_tag_v4:parallel_env",
    "spread": "mpe2.simple_spread_v4:parallel_env",
}
_SENSOR_NOISE = 0.03  # in radians


class UnknownHopper(gymnasium.Wrapper):
    """Hopper, whose mass, friction and strength are each drawn from 0.6 to 1.5 times the usual.

    Its sensors give noisy angles, and no height and no velocity.
    """

    def __init__(self, entries: tuple[str, ...] = ("sensors", "truth")) -> None:
        super().__init__(gymnasium.make("Hopper-v5"))
        sizes, model = {"sensors": 4, "truth": 14}, self.unwrapped.model
        self.observation_space = Dict({x: Box(-np.inf, np.inf, (sizes[x],)) for x in entries})
        self._physics = model.body_mass, model.geom_friction, model.actuator_gear
        self._usual = [array.copy() for array in self._physics]

    def reset(self, **options: Any) -> tuple[dict, dict]:
        state, info = self.env.reset(**options)
        self._factors = self.np_random.uniform(0.6, 1.5, 3)
        for array, usual, factor in zip(self._physics, self._usual, self._factors, strict=True):
            array[:] = factor * usual
        return self._observed(state), info

    def step(self, action: np.ndarray) -> tuple:
        state, *rest = self.env.step(action)
        return self._observed(state), *rest

    def _observed(self, state: np.ndarray) -> dict:
        sensors = state[1:5] + self.np_random.normal(0, _SENSOR_NOISE, 4)
        entries = {"sensors": sensors, "truth": np.concatenate([state, self._factors])}
        return {key: entries[key].astype(np.float32) for key in self.observation_space}


def train_and_score(run: Path, flags: list[str], evaluation: list[str]) -> dict[str, Any]:
    started = time.monotonic()
    subprocess.run([*COMMAND, "train", *flags, f"--run_dir={run}"], check=True, stdout=2)
    seconds, steps = (
        time.monotonic() - started,
        json.loads((run / "status.json").read_text())["steps"],
    )
    result = subprocess.check_output([*COMMAND, "evaluate", str(run), "--json", *evaluation])
    return json.loads(result) | {"cost": f"{steps:,} steps, {seconds:.0f} s"}


def team(name: str, folder: Path, flags: list[str]) -> str:
    result = train_and_score(
        folder, [_TEAMS[name], *flags], ["--episodes=400", "--baseline=random"]
    )
    if not result["roles_compete"]:
        return f"{result['mean']:.1f} ({result['cost']})"
    beside = result["baseline"]["roles"]
    scores = (
        f"{role} {mean:.1f} against {beside[role]['mean']:.1f}{', clear' * beside[role]['clear']}"
        for role, mean in result["roles"].items()
    )
    return f"{'; '.join(scores)} ({result['cost']})"


def hopper(folder: Path, flags: list[str]) -> str:
    """The student and its teacher each get as many steps as the others."""
    flags = [f"{__spec__.name}:UnknownHopper", "--num_timesteps=600000", *flags]
    ways = {
        "sensors alone": ['--env_kwargs={"entries": ["sensors"]}'],
        "privileged critic": ["--privileged=truth"],
        "teacher": ['--env_kwargs={"entries": ["truth"]}'],
        "student": ["--privileged=truth", f"--imitate={folder / 'teacher'}"],
    }
    results = {
        k: train_and_score(folder / k, flags + x, ["--episodes=50"]) for k, x in ways.items()
    }
    return "; ".join(f"{way} {x['mean']:,.0f} ({x['cost']})" for way, x in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument("tasks", nargs="+", choices=[*_TEAMS, "hopper"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[91, 92, 93])
    options, flags = parser.parse_known_args()
    for task, seed in ((task, seed) for task in options.tasks for seed in options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            own = Path(folder), [*flags, f"--seed={seed}"]
            print(
                f"{task}, seed {seed}: {team(task, *own) if task in _TEAMS else hopper(*own)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
