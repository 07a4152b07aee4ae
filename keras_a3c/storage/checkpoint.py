"""A checkpoint: one `.npz` of plain arrays and a JSON manifest. The zip's CRCs reveal damage."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces import Arrays
from keras_a3c.storage.atomic import replacing
from keras_a3c.storage.formats import PolicyInfo
from keras_a3c.storage.reading import reading


class Rating(NamedTuple):
    """How a policy did in the episodes that it played during a run."""

    mean: float
    lower_bound: float  # the mean less its standard error
    # If it also played fresh episodes: the lower of the two sets' own lower bounds.
    confirmed: float | None


# A rating's fields, as the manifest names them.
_RATING_KEYS = ("mean", "merit", "confirmed")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A policy. A full checkpoint adds the algorithm's variables, and the best one a rating."""

    info: PolicyInfo
    weights: Arrays
    optimizer: Arrays = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    updates: int = 0
    rating: Rating | None = None
    replay_steps: int = 0  # that the files beside it hold


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    manifest = checkpoint.info.to_json() | {
        "seconds": checkpoint.seconds,
        "updates": checkpoint.updates,
        "replay_steps": checkpoint.replay_steps,
        "rating": checkpoint.rating and dict(zip(_RATING_KEYS, checkpoint.rating, strict=True)),
    }
    arrays: dict[str, Any] = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    arrays |= {f"weights/{name}": array for name, array in checkpoint.weights.items()}
    arrays |= {f"optimizer/{name}": array for name, array in checkpoint.optimizer.items()}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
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
        rating = manifest["rating"] and Rating(*(manifest["rating"][key] for key in _RATING_KEYS))
        return Checkpoint(
            info,
            weights,
            optimizer,
            manifest["seconds"],
            manifest["updates"],
            rating,
            manifest.get("replay_steps", 0),
        )
