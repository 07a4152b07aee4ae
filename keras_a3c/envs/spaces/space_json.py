"""Converts spaces to and from JSON, so that a stored policy loads without its environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import Leaf
from keras_a3c.envs.spaces.sets.rows import RowSet, SetOptions
from keras_a3c.envs.spaces.team import Team


def spaces_to_json(env_spaces: EnvSpaces) -> dict[str, Any]:
    data = {
        "observation": _encode(env_spaces.observation_space),
        "action": _encode(env_spaces.action_space),
    }
    if team := env_spaces.team:
        own = {key: spaces_to_json(x) | {"mask": bool(x.given_mask)} for key, x in team.own.items()}
        data["team"] = {
            "agents": team.agents,
            "takes_turns": team.takes_turns,
            "state": None if team.state_space is None else _encode(team.state_space),
            "groups": team.groups,
            "own": list(own.items()),
        }
    return data


def spaces_from_json(
    data: dict[str, Any], action_mask: bool = False, set_options: SetOptions | None = None
) -> EnvSpaces:
    observation, action = (space_from_json(data[role]) for role in ("observation", "action"))
    team = None
    if stored := data.get("team"):
        state = stored["state"] and space_from_json(stored["state"])
        own = {key: spaces_from_json(each, each["mask"]) for key, each in stored["own"]}
        agents, groups = tuple(stored["agents"]), tuple(stored["groups"])
        team = Team(agents, stored["takes_turns"], state, groups, own)
        action_mask = action_mask and not groups  # the joint observation has every group's mask
    return EnvSpaces(observation, action, action_mask, set_options, team)


def same_interface(a: EnvSpaces, b: EnvSpaces) -> bool:
    """Whether a policy for `a` can play `b`. The bounds of observations may differ."""

    def observed(env_spaces: EnvSpaces) -> Any:
        entries = (entry for entry in env_spaces.entries if entry is not env_spaces.given_mask)
        return [(entry.path, layout(entry)) for entry in entries]

    return observed(a) == observed(b) and same_actions(a, b)


def same_actions(a: EnvSpaces, b: EnvSpaces) -> bool:
    return _encode(a.action_space) == _encode(b.action_space)


def layout(entry: Leaf | RowSet) -> Any:
    """Returns what two entries need in common for one to be read in the place of the other."""
    unbounded = [_encode(leaf.space) | {"low": None, "high": None} for leaf in entry.features]
    return unbounded, isinstance(entry, RowSet) and [leaf.path for leaf in entry.features]


def _encode(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "entries": [[key, _encode(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "entries": [_encode(part) for part in space]}
    if isinstance(space, spaces.Sequence):
        return {"type": "Sequence", "row": _encode(space.feature_space), "stack": bool(space.stack)}
    common = {"shape": [int(size) for size in space.shape], "dtype": np.dtype(space.dtype).name}
    if isinstance(space, spaces.Box):
        return {"type": "Box", **common, "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **common, "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {
            "type": "MultiDiscrete",
            **common,
            "n": space.nvec.tolist(),
            "start": space.start.tolist(),
        }
    return {"type": "MultiBinary", **common}


def _bound(bound: np.ndarray) -> list[Any]:
    """Encodes a Box's bound, as one value if all are equal. Infinity becomes a string."""
    values = bound.ravel()[: 1 if np.unique(bound).size == 1 else None].tolist()
    return [value if np.isfinite(float(value)) else str(value) for value in values]


def space_from_json(data: dict[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["entries"]])
        case "Tuple":
            return spaces.Tuple(space_from_json(part) for part in data["entries"])
        case "Sequence":
            return spaces.Sequence(space_from_json(data["row"]), stack=data["stack"])
        case "Box":
            low, high = (
                np.resize(np.array(data[side], data["dtype"]), data["shape"])
                for side in ("low", "high")
            )
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiBinary":
            shape = data["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise ValueError(f"unknown space {data['type']!r}")
