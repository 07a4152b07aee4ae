"""Makes one role's policy out of a team's, so that it takes that role's own observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_a3c.envs.spaces.joint import Group
from keras_a3c.envs.spaces.leaves import REWARD, ROLE, ArraySpec
from keras_a3c.model import portable
from keras_a3c.model.encoder import Tensors
from keras_a3c.storage.formats import PolicyInfo


def tensor_specs(specs: Mapping[str, ArraySpec]) -> dict[str, tf.TensorSpec]:
    return {name: tf.TensorSpec((None, *x.shape), x.dtype, name) for name, x in specs.items()}


def role_step(team_step: Any, info: PolicyInfo) -> Any:
    """Takes the `step_function` of all roles, and returns one for `info.role`."""
    team_specs, state_spec, noise_spec = team_step.input_signature
    assert info.role is not None
    group, index = info.group, info.roles.names.index(info.role)
    specs = tensor_specs(info.served_spaces.array_specs(padded=False))
    specs |= {name: team_specs[name] for name in team_specs.keys() & {REWARD.name}}

    @tf.function(input_signature=[specs, state_spec, noise_spec], autograph=False)
    def step(observations: Tensors, state: tf.Tensor, noise: tf.Tensor) -> Tensors:
        rows = tf.shape(state)[0]
        if group:
            observations = _joint_inputs(group, observations, team_specs, rows)
        inputs = observations | {ROLE.name: tf.fill([rows], np.int32(index))}
        # A file's converter needs the graph traced anew, with only the operations that it has.
        call = team_step.python_function if portable.is_tracing() else team_step
        outputs = call(inputs, state, noise)
        return _own_outputs(group, outputs) if group else outputs

    return step


def _joint_inputs(
    group: Group, own: Tensors, specs: Mapping[str, tf.TensorSpec], rows: tf.Tensor
) -> Tensors:
    """Fills in the role's entries, and blanks for the others, which the network ignores."""

    def cast(values: tf.Tensor, name: str) -> tf.Tensor:
        keeps_floats = portable.is_tracing() and specs[name].shape.rank > 1
        return values if keeps_floats else tf.cast(values, specs[name].dtype)

    joint = {
        name: cast(tf.zeros([rows, *(size or 0 for size in spec.shape[1:])]), name)
        for name, spec in specs.items()
    }
    for mask in group.joint.masks:
        start, end = group.mask_columns.start, group.mask_columns.stop
        parts = [tf.cast(own[leaf.name], tf.float32) for leaf in group.own.masks]
        allowed = tf.concat(parts, axis=1) if parts else tf.ones([rows, end - start])
        padded = tf.pad(allowed, [[0, 0], [start, mask.size - end]], constant_values=1)
        joint[mask.name] = cast(padded, mask.name)
    names = own.keys() - {leaf.name for leaf in group.own.masks}
    return joint | {x if x == REWARD.name else group.joint_name(x): own[x] for x in names}


def _own_outputs(group: Group, joint: Tensors) -> Tensors:
    outputs = {name: joint[name] for name in ("state", "value")}
    for name in (*(leaf.name for leaf in group.own.actions), "probabilities"):
        if group.joint_name(name) in joint:
            outputs[name] = joint[group.joint_name(name)]
    return outputs
