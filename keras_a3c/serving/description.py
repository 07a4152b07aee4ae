"""Builds the JSON that describes an export to its clients: `policy.json`, or `FILE.json`."""

from typing import Any

import numpy as np

from keras_a3c.envs.factory import client_environment
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY, REWARD, Arrays
from keras_a3c.model.network import ActorCritic
from keras_a3c.ownership import keep_private
from keras_a3c.serving.sets import describe_tensors
from keras_a3c.storage import exports
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.formats import PolicyInfo

# How a client uses each kind of tensor. These sentences go into the JSON.
_USAGE = {
    "observation": "The environment's observation, or the entry of it that `path` leads to.",
    MASK_KEY: "True for each choice that is allowed now.",
    REWARD.name: "The reward since this agent's last action, and 0 when an episode starts.",
    "state": "Zeros when an episode starts, and after that the last call's next_state.",
    "noise": "0.5 throughout gives the greedy action. Uniform numbers from 0 to 1 sample one.",
    "action": "The action for env.step, or the entry of it that `path` leads to.",
    "next_state": "The state for the episode's next call.",
    "value": "The expected return, in the units of training. NaN if an input was not valid.",
    "probabilities": "The probability of each action, when sampling.",
}


def describe_policy(network: ActorCritic, info: PolicyInfo, score: Score | None) -> dict[str, Any]:
    """Returns the content of `policy.json`, with no setting that is local or may be secret."""
    weights = {name: weight.numpy() for name, weight in network.named_weights().items()}
    private, info = info.config.left_out_of_exports(), info.shareable()
    return {
        **client_environment(info.config),
        "state_size": network.state_size,
        "greedy": info.greedy,
        "roles": info.roles.names if info.roles.are_told_apart else None,
        "score": score._asdict() if score and score.episodes else None,
        "weights_sha256": exports.weights_digest(weights),
        "private_settings": keep_private(private) if private else None,
        **info.to_json(),
    }


def describe_call(env_spaces: EnvSpaces, inputs: Arrays, outputs: Arrays) -> dict[str, Any]:
    """Returns what `FILE.json` adds to `policy.json`: the file's tensors and an example call.

    `inputs` and `outputs` come from one call of the file with a batch of one.
    """
    observed = (leaf for leaf in env_spaces.observations if leaf is not env_spaces.given_mask)
    paths = {leaf.name: ["observation", *leaf.path] for leaf in observed}
    paths |= {leaf.name: ["action", *leaf.path] for leaf in env_spaces.actions}

    of_sets = describe_tensors(env_spaces)

    def describe_tensor(name: str, array: np.ndarray) -> dict[str, Any]:
        path = paths.get(name, [name])
        usage = of_sets.get(name) or {"path": path, "use": _USAGE[path[0]]}
        return {"dtype": array.dtype.name, "shape": ["batch", *array.shape[1:]]} | usage

    arrays = {"inputs": inputs, "outputs": outputs}
    tensors = {key: {n: describe_tensor(n, x) for n, x in arrays[key].items()} for key in arrays}
    example = {key: {n: x.tolist() for n, x in arrays[key].items()} for key in arrays}
    return {"noise_size": inputs["noise"].shape[1], **tensors, "example": example}
