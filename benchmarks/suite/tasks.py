"""The suite's tasks, and the two scores between which each one's share is measured."""

import json
from typing import NamedTuple


class Task(NamedTuple):
    """`low` is random play or doing nothing. `good` is the optimum, or near published baselines."""

    env_id: str
    low: float
    good: float
    variant: str | None = None  # the factory's argument `name`

    @property
    def kwargs(self) -> dict[str, str]:
        return {"name": self.variant} if self.variant else {}

    @property
    def arguments(self) -> list[str]:
        """Those of `keras-a3c train` that name the environment."""
        return [self.env_id, f"--env_kwargs={json.dumps(self.kwargs)}"]

    def share(self, score: float) -> float:
        """Returns how far a score has come from `low` to `good`, from 0 to 1."""
        return min(max((score - self.low) / (self.good - self.low), 0.0), 1.0)


def _family(factory: str, scores: dict[str, tuple[float, float]]) -> dict[str, Task]:
    return {name: Task(f"{_OWN}:{factory}", *pair, name) for name, pair in scores.items()}


_OWN = "benchmarks.suite.environments"
FAMILIES = {
    "Gymnasium": {
        "MountainCarContinuous": Task("MountainCarContinuous-v0", 0, 93),
        "CliffWalking": Task(f"{_OWN}:cliff_walking", -200, -13),
        "FrozenLake8x8": Task("FrozenLake8x8-v1", 0, 0.86),
        "LunarLanderContinuous": Task("LunarLanderContinuous-v3", -200, 270),
        "Reacher": Task("Reacher-v5", -43, -3.7),
        "Swimmer": Task("Swimmer-v5", 0, 350),
        "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", 50, 9350),
        "HalfCheetah": Task("HalfCheetah-v5", -280, 9500),
    },
    "DeepMind Control": _family(
        "control",
        {
            "cartpole-swingup": (20, 860),
            "pendulum-swingup": (0, 820),
            "reacher-easy": (60, 970),
            "ball_in_cup-catch": (100, 975),
            "finger-spin": (2, 950),
            "walker-walk": (35, 960),
        },
    ),
    "MinAtar": _family(
        "minatar",
        {
            "breakout": (0.4, 40),
            "asterix": (0.5, 30),
            "freeway": (0.3, 60),
            "space_invaders": (4, 130),
        },
    ),
    "MiniGrid": _family(
        "minigrid",
        {
            "DoorKey-8x8": (0, 0.97),
            "KeyCorridorS3R2": (0, 0.93),
            "LavaCrossingS9N1": (0, 0.95),
            "MemoryS7": (0.45, 0.97),
        },
    ),
    "POPGym": {
        "RepeatPreviousMedium": Task("popgym:popgym-RepeatPreviousMedium-v0", -0.5, 1),
        "CountRecallEasy": Task("popgym:popgym-CountRecallEasy-v0", -0.9, 0.97),
        "PositionOnlyPendulumEasy": Task("popgym:popgym-PositionOnlyPendulumEasy-v0", 0.25, 0.9),
    },
    "bsuite": _family(
        "BSuite",
        {
            "catch": (-0.6, 1),
            "deep_sea": (0, 0.99),
            "memory_chain": (0, 1),
            "umbrella_chain": (0, 1),
        },
    ),
}
PUBLIC = {name: task for family in FAMILIES.values() for name, task in family.items()}
# Earlier defaults were chosen on these, so they are kept out of the suite's figure. Their `good` is
# the best score that those defaults reached.
EARLIER = {
    "CartPole": Task("CartPole-v1", 22, 500),
    "Acrobot": Task("Acrobot-v1", -500, -74),
    "MountainCar": Task("MountainCar-v0", -200, -100),
    "Pendulum": Task("Pendulum-v1", -1200, -145),
    "FrozenLake": Task("FrozenLake-v1", 0, 0.74),
    "Taxi": Task("Taxi-v4", -200, 7.9),
    "LunarLander": Task("LunarLander-v3", -200, 277),
    "BipedalWalker": Task("BipedalWalker-v3", -100, 306),
    "Hopper": Task("Hopper-v5", 20, 3460),
    "Inventory": Task("benchmarks.tasks:Inventory", -4000, -943),
}
TASKS = PUBLIC | EARLIER
# For screening: a task or two of each family, which between them need exploration and memory.
QUICK = [
    *("MountainCarContinuous", "Reacher", "reacher-easy", "breakout"),
    *("KeyCorridorS3R2", "CountRecallEasy", "deep_sea"),
]
