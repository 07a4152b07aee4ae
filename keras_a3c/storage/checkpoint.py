"""A checkpoint: one `.npz` of plain arrays and a JSON manifest. The zip's CRCs reveal damage."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces import Arrays
from keras_a3c.settings.config import holds_secrets
from keras_a3c.storage.atomic import replacing
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.reading import reading


class Score(NamedTuple):
    """How a policy did in test episodes, which had no part in choosing it.

    Formats 1 and 2 had no test. What they stored is the mean of the evaluation for which the
    policy was chosen, and that is read as a `Score` whose `episodes` is None.
    """

    mean: float
    interval: tuple[float, float] | None = None  # at 95%. None if all episodes scored the same
    episodes: int | None = None
    cut_episodes: int = 0  # that seemed to be endless, and were ended after `cut_at` steps
    cut_at: int | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Score":
        interval = stored.get("interval")
        return cls(**stored)._replace(interval=interval and (interval[0], interval[1]))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A policy. A full checkpoint adds the algorithm's variables, and the best one a score."""

    info: PolicyInfo
    weights: Arrays
    optimizer: Arrays = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    updates: int = 0
    score: Score | None = None
    confirmed: float | None = None  # the highest `stop_at_score` that it has been shown to reach
    replay_steps: int = 0  # that the files beside it hold


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    manifest = checkpoint.info.to_json() | {
        "seconds": checkpoint.seconds,
        "updates": checkpoint.updates,
        "replay_steps": checkpoint.replay_steps,
        "score": checkpoint.score and checkpoint.score._asdict(),
        "confirmed": checkpoint.confirmed,
    }
    arrays: dict[str, Any] = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    arrays |= {f"weights/{name}": array for name, array in checkpoint.weights.items()}
    arrays |= {f"optimizer/{name}": array for name, array in checkpoint.optimizer.items()}
    path.parent.mkdir(exist_ok=True)
    with replacing(path, private=holds_secrets(checkpoint.info.config)) as file:
        np.savez(file, **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path):
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            info = PolicyInfo.from_json(manifest, path)
            weights, optimizer = (
                {
                    name.removeprefix(group): archive[name]
                    for name in archive
                    if name.startswith(group)
                }
                for group in ("weights/", "optimizer/")
            )
        if manifest["format_version"] < 3:
            manifest |= _migrated_rating(manifest["rating"])
        return Checkpoint(
            info,
            weights,
            optimizer,
            manifest["seconds"],
            manifest["updates"],
            manifest["score"] and Score.from_json(manifest["score"]),
            manifest["confirmed"],
            manifest.get("replay_steps", 0),
        )


def _migrated_rating(rating: dict[str, Any] | None) -> dict[str, Any]:
    """Returns what today's manifest has in place of the `rating` of formats 1 and 2."""
    return {
        "score": rating and {"mean": rating["mean"]},
        "confirmed": rating and rating["confirmed"],
    }
