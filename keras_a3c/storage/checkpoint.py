"""A checkpoint: one `.npz` of plain arrays and a JSON manifest. The zip's CRCs reveal damage."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_a3c.envs.spaces.leaves import Arrays
from keras_a3c.settings.resolved import holds_secrets
from keras_a3c.storage.atomic import replacing
from keras_a3c.storage.formats import PolicyInfo, parse_description
from keras_a3c.storage.reading import reading

_OWN_ARRAYS = ("manifest", "weights/", "optimizer/")


class Score(NamedTuple):
    """How a policy did in test episodes, which had no part in choosing it.

    If `episodes` is None, the policy was stored without a test, and `mean` is that of the
    evaluation for which it was chosen.
    """

    mean: float
    interval: tuple[float, float] | None = None  # at 95%. None if all episodes scored the same
    episodes: int | None = None
    cut_episodes: int = 0  # how many seemed endless, and were ended after `cut_at` steps
    cut_at: int | None = None
    breaks_limit: bool = False  # whether the episodes clearly broke a limit
    roles: dict[str, Any] = {}  # noqa: RUF012 (each role's mean and its interval, in a team)
    roles_compete: bool = False  # then only the roles' own scores mean anything

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Score":
        interval = stored.get("interval")
        return cls(**stored)._replace(interval=interval and (interval[0], interval[1]))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A stored policy, with what is needed to resume its run or to report its score.

    Attributes:
        optimizer: the algorithm's variables. The best policy is stored without them.
        seconds: the training time so far.
        score: only the best policy has one.
        confirmed: the highest `stop_at_score` that the policy has been shown to reach.
        episodes_used: how many episodes of any recorded data had a part in choosing the policy.
        replay_steps: how many steps the replay files beside the checkpoint hold.
        stopping: the state of early stopping.
        extensions, extension_arrays: each extension's state, and the arrays of all of them.
        comparison: how the test that gave `score` compared with a baseline.
        fingerprints: of the environment, by which a resumed run notices a change.
    """

    info: PolicyInfo
    weights: Arrays
    optimizer: Arrays = dataclasses.field(default_factory=dict)
    seconds: float = 0.0
    updates: int = 0
    score: Score | None = None
    confirmed: float | None = None
    replay_steps: int = 0
    stopping: dict[str, Any] | None = None
    extensions: dict[str, Any] = dataclasses.field(default_factory=dict)
    extension_arrays: Arrays = dataclasses.field(default_factory=dict)
    comparison: dict[str, Any] | None = None
    fingerprints: dict[str, Any] | None = None
    episodes_used: int = 0


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    manifest = checkpoint.info.to_json() | {
        "seconds": checkpoint.seconds,
        "updates": checkpoint.updates,
        "replay_steps": checkpoint.replay_steps,
        "score": checkpoint.score and checkpoint.score._asdict(),
        "confirmed": checkpoint.confirmed,
        "stopping": checkpoint.stopping,
        "extensions": checkpoint.extensions,
        "comparison": checkpoint.comparison,
        "fingerprints": checkpoint.fingerprints,
        "episodes_used": checkpoint.episodes_used,
    }
    arrays: dict[str, Any] = {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)}
    arrays |= {f"weights/{name}": array for name, array in checkpoint.weights.items()}
    arrays |= {f"optimizer/{name}": array for name, array in checkpoint.optimizer.items()}
    arrays |= checkpoint.extension_arrays
    path.parent.mkdir(exist_ok=True)
    with replacing(path, private=holds_secrets(checkpoint.info.config.as_text())) as file:
        np.savez(file, **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        manifest = parse_description(archive["manifest"].tobytes(), path)
        return Checkpoint(
            PolicyInfo.from_json(manifest),
            _arrays_under("weights/", archive),
            _arrays_under("optimizer/", archive),
            manifest["seconds"],
            manifest["updates"],
            manifest["score"] and Score.from_json(manifest["score"]),
            manifest["confirmed"],
            manifest["replay_steps"],
            manifest["stopping"],
            manifest["extensions"],
            {name: archive[name] for name in archive if not name.startswith(_OWN_ARRAYS)},
            manifest["comparison"],
            manifest["fingerprints"],
            manifest["episodes_used"],
        )


def _arrays_under(prefix: str, archive: Arrays) -> Arrays:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
