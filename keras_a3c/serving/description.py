"""Describes a policy for whoever gets its export, in `policy.json` or a single file's JSON."""

from typing import Any

import numpy as np

from keras_a3c.envs.factory import client_environment
from keras_a3c.envs.spaces import MASK_KEY, REWARD, Arrays, EnvSpaces
from keras_a3c.model.network import ActorCritic
from keras_a3c.storage import exports
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.formats import PolicyInfo

_USES = {
    "observation": "The environment's observation, or the entry of it that `path` leads to.",
    MASK_KEY: "True for each choice that is allowed now.",
    REWARD.name: "The last step's reward, and 0 when an episode starts.",
    "state": "Zeros when an episode starts, and after that the last call's next_state.",
    "noise": "0.5 throughout gives the greedy action. Uniform numbers from 0 to 1 sample one.",
    "action": "The action for env.step, or the entry of it that `path` leads to.",
    "next_state": "The state for the episode's next call.",
    "value": "The expected return, in the units of training. NaN if an input was not finite.",
    "probabilities": "The chance of each action, when sampling.",
}


def describe_policy(network: ActorCritic, info: PolicyInfo, score: Score | None) -> dict[str, Any]:
    """Returns what `policy.json` holds. It has none of the run's secrets."""
    weights = {name: weight.numpy() for name, weight in network.named_weights().items()}
    info = info.shareable()
    return {
        **client_environment(info.config),
        "state_size": network.state_size,
        "greedy": info.config.greedy,
        "score": score._asdict() if score and score.episodes else None,
        "weights_sha256": exports.weights_digest(weights),
        **info.to_json(),
    }


def describe_call(env_spaces: EnvSpaces, inputs: Arrays, outputs: Arrays) -> dict[str, Any]:
    """Returns what `FILE.json` adds, from one call of the file on one row."""
    observed = (leaf for leaf in env_spaces.observations if leaf is not env_spaces.given_mask)
    paths = {leaf.name: ["observation", *leaf.path] for leaf in observed}
    paths |= {leaf.name: ["action", *leaf.path] for leaf in env_spaces.actions}

    def tensor(name: str, array: np.ndarray) -> dict[str, Any]:
        path = paths.get(name, [name])
        shape = ["batch", *array.shape[1:]]
        return {"dtype": array.dtype.name, "shape": shape, "path": path, "use": _USES[path[0]]}

    sides = {"inputs": inputs, "outputs": outputs}
    return {
        "noise_size": inputs["noise"].shape[1],
        **{side: {n: tensor(n, x) for n, x in own.items()} for side, own in sides.items()},
        "example": {side: {n: x.tolist() for n, x in own.items()} for side, own in sides.items()},
    }
