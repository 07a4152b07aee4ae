"""The one network that runners step, the trainer unrolls and the export serves."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_a3c import cache
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import MASK_KEY, REWARD, ROLE, Arrays, ArraySpec, Leaf
from keras_a3c.envs.spaces.space_json import spaces_to_json
from keras_a3c.errors import ConfigError, UserCodeError
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.compiling.graphs import LIBRARY_VERSIONS, Identity
from keras_a3c.model.cores.interface import Core, keep_mask
from keras_a3c.model.distributions import MASKED_LOGIT, ActionDistribution
from keras_a3c.model.encoder import ObservationEncoder, Tensors
from keras_a3c.model.moments import RETURNS, Moments, NormalizerUpdates
from keras_a3c.model.normalizers import RunningMoments
from keras_a3c.model.roles import with_roles
from keras_a3c.model.sets import RowLayer, SetLayers, on_each_row, padded_to, with_row_outputs
from keras_a3c.model.torsos import dense, make_torso
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.settings.variants import CORES, TORSOS
from keras_a3c.user_code import import_variant, one_line

_PREVIOUS_ACTION = "previous_action"


class Decision(NamedTuple):
    """The network's outputs for one step of a batch."""

    sample: tf.Tensor  # [B, sample_size]: the action as it was drawn, before any bounds
    log_prob: tf.Tensor  # [B], of `sample`
    value: tf.Tensor  # [B]
    parameters: tf.Tensor  # [B, distribution.parameter_size]
    state: tf.Tensor  # [B, state_size]
    own_value: tf.Tensor  # [B], from no privileged entry


class Unrolled(NamedTuple):
    """The network's outputs for actions that were already taken, as `[T, B]`."""

    log_probs: tf.Tensor
    entropies: tf.Tensor
    values: tf.Tensor
    features: tf.Tensor  # [T, B, feature_size]: the policy head's input, for a head of your own
    mean_log_probs: tf.Tensor  # see `ActionDistribution.mean_log_prob`
    max_entropies: tf.Tensor  # see `ActionDistribution.max_entropy`
    own_values: tf.Tensor  # from no privileged entry. With none, it is the very tensor `values`


class _Heads(NamedTuple):
    """The outputs for `[T, B]` steps, as `[T * B, ...]`."""

    parameters: tf.Tensor
    values: tf.Tensor
    own_values: tf.Tensor  # the same as `values`, unless some entry is privileged
    features: tf.Tensor
    core_state: tf.Tensor  # [B, size], after the last step


class StoredModel(keras.Model):
    """A model whose weights go into checkpoints.

    The layers' names, and the order of the weights within each layer, are part of that format.
    """

    heads: list[keras.Layer]  # the output layers

    def named_weights(self) -> dict[str, keras.Variable]:
        """Returns every weight and statistic, by names that are the same in every process."""
        return {
            f"{layer.name}.{index}": variable
            for layer in self.layers
            for index, variable in enumerate(layer.weights)
        }

    def named_trainable_weights(self) -> dict[str, tf.Variable]:
        return {name: w.value for name, w in self.named_weights().items() if w.trainable}

    def move_towards(self, other: "StoredModel", share: tf.Tensor) -> None:
        """Moves each trainable weight by `share` of the way to that of a model of the same kind."""
        others = other.named_trainable_weights()
        for name, weight in self.named_trainable_weights().items():
            weight.assign_add(share * (others[name] - weight))

    def hidden_kernels(self) -> set[str]:
        """Returns the names of the matrices and convolution kernels outside the output layers."""
        head_ids = {id(weight) for head in self.heads for weight in head.weights}
        weights = self.named_weights().items()
        return {name for name, w in weights if len(w.shape) > 1 and id(w) not in head_ids}


class ActorCritic(StoredModel):
    """Encoder, time-distributed torso, recurrent core, and policy and value heads.

    Its state is `[B, state_size]`: the core's, then the frame stack, then the previous action.
    An episode starts from zeros. A network with none of the three has one unused number as state.

    Privileged entries reach only the value's own torso. The value also reads the core's output,
    since a critic that lacks the policy's history is biased (Baisero and Amato 2022, "Unbiased
    Asymmetric Reinforcement Learning under Partial Observability").
    """

    def __init__(self, model_spaces: EnvSpaces, architecture: Architecture) -> None:
        super().__init__(name="actor_critic")
        self.spaces, self._cache_key = model_spaces, None
        if not architecture.user_code():
            read = spaces_to_json(model_spaces), model_spaces.entries, model_spaces.actions
            self._cache_key = cache.key_of(architecture, read, LIBRARY_VERSIONS)
        self.encoder = ObservationEncoder(model_spaces, architecture, name="encoder")
        self.return_statistics = None
        if architecture.normalize_rewards:
            self.return_statistics = RunningMoments((), name="return_statistics")

        shapes, units = self.encoder.output_shapes(), architecture.lstm_units
        distribution = ActionDistribution(
            model_spaces, architecture.squash_actions, name="distribution"
        )
        self._action_size = distribution.size if architecture.previous_action else 0
        if architecture.previous_action:
            shapes[_PREVIOUS_ACTION] = (distribution.size,)
        self.reward_statistics = None
        if architecture.previous_reward:
            self.reward_statistics = RunningMoments((), name="reward_statistics")
            shapes[REWARD.name] = (1,)
        if model_spaces.roles.are_told_apart:
            shapes[ROLE.name] = (len(model_spaces.roles.names),)
        built_in = architecture.built_in_torso
        no_images = built_in and not any(leaf.is_image for leaf in model_spaces.inputs)
        vectors_only = no_images and not any(leaf.is_grid for leaf in model_spaces.inputs)
        # XLA speeds small dense layers up several times, but slows convolutions down, and may
        # not support a user's layers.
        self.suits_xla = vectors_only
        self.suits_litert = not architecture.user_code()
        self.input_shapes = tuple(shapes.items())
        seen = model_spaces.without(model_spaces.privileged)
        own_shapes = {name: x for name, x in shapes.items() if name not in model_spaces.privileged}
        self.sets = SetLayers(own_shapes, seen, architecture.row_units, name="sets")
        self.torso = make_torso(dict(self.sets.output_shapes), seen, architecture, "torso")
        is_split = vectors_only and TORSOS[architecture.torso].separate_value
        # Dense layers are cheap, so the value gets its own and does not disturb the policy's.
        self.value_torso = None
        if is_split or model_spaces.privileged:
            self.value_sets = SetLayers(
                shapes, model_spaces, architecture.row_units, name="value_sets"
            )
            summarized = dict(self.value_sets.output_shapes)
            self.value_torso = make_torso(summarized, model_spaces, architecture, "value_torso")
        self.core = make_core(architecture.core, units) if units else None
        # A path around the core lets the agent learn to react before it has learned to remember.
        self.shortcut = None
        if units and architecture.torso != "original":
            self.shortcut = dense(units, "tanh" if is_split else "relu", name="shortcut")
        self.distribution = distribution
        self.policy_head = dense(distribution.parameter_size, gain=0.01, name="policy_head")
        # Near zero on images, where random initial values would dwarf the sparse rewards.
        self.value_head = dense(1, gain=1.0 if is_split else 0.01, name="value_head")
        self.heads = [self.policy_head, self.value_head]
        if model_spaces.privileged:
            self.own_value_head = dense(1, gain=0.01, name="value_own_head")
            self.heads.append(self.own_value_head)
        self._is_split = is_split
        if model_spaces.picking.rows:
            self.row_layer = RowLayer(architecture.row_units, name="row_layer")
            width = sum(block.width for block in distribution.row_blocks)
            self.row_head = dense(width, gain=0.01, name="row_head")
            self.heads.append(self.row_head)

        self._core_size = 0 if self.core is None else self.core.state_size
        remembered = self._core_size + self.encoder.state_size + self._action_size
        self.state_size, self.has_memory = max(1, remembered), remembered > 0
        blank = {name: tf.zeros((1, 1, *shape)) for name, shape in shapes.items()}
        outputs = self._heads(blank, tf.ones((1, 1), tf.bool), tf.zeros((1, self._core_size)))
        self.feature_size: int = outputs.features.shape[1]
        self.built = True
        weight_penalties = sum(weight.regularizer is not None for weight in self.trainable_weights)
        self.has_activity_losses = len(self.losses) > weight_penalties

    def identity(self, *facts: object) -> Identity:
        """Identifies, for the cache, a function that depends only on the network and on `facts`."""
        variables = [weight.value for weight in self.named_weights().values()]
        return Identity(self._cache_key, variables).including(*facts)

    def batch_norm_layers(self) -> list[str]:
        """Names the layers that would need a batch's statistics, which no update gives them."""
        layers = self._flatten_layers()
        return [
            x.name for x in layers if isinstance(x, keras.layers.BatchNormalization) and x.trainable
        ]

    @property
    def extra_inputs(self) -> list[Leaf]:
        """The inputs that a caller has to add to the observation: the last reward and the role."""
        rewards = [] if self.reward_statistics is None else [REWARD]
        return rewards + [ROLE] * self.spaces.roles.are_told_apart

    def input_specs(self, env_spaces: EnvSpaces, *, padded: bool) -> dict[str, ArraySpec]:
        """Returns the arrays of `env_spaces`, as `array_specs` does, and the `extra_inputs`."""
        extras = {leaf.name: ArraySpec(leaf.shape, leaf.dtype) for leaf in self.extra_inputs}
        return env_spaces.array_specs(padded=padded) | extras

    def with_blanks(self, observations: Mapping[str, tf.Tensor], rows: tf.Tensor) -> Tensors:
        """Adds zeros for the privileged entries, which only `Decision.value` depends on."""
        blanks = {}
        for name, (shape, dtype) in self.input_specs(self.spaces, padded=True).items():
            if name not in observations:
                blanks[name] = tf.zeros([rows, *shape], tf.float32 if shape else dtype)
        return blanks | dict(observations)

    def decide(
        self,
        observations: Mapping[str, tf.Tensor],
        first: tf.Tensor,
        state: tf.Tensor,
        noise: tf.Tensor,
    ) -> Decision:
        """Takes one step from observations `[B, ...]`, clearing the state where `first`."""
        sequence = {name: value[None] for name, value in observations.items()}
        inputs, history = self._encode(sequence, first[None], state)
        parameters, value, own_value, _, core_state = self._heads(
            inputs, first[None], self.core_state(state)
        )
        # The action has to be valid and allowed for any input, and a NaN would defeat the mask.
        finite = tf.where(tf.abs(parameters) < -1.001 * MASKED_LOGIT, parameters, 0.0)
        sample = self.distribution.sample(finite, noise)
        return Decision(
            sample,
            self.distribution.log_prob(parameters, sample),
            value,
            parameters,
            self._next_state(state, core_state, history, sample),
            own_value,
        )

    def encode(
        self,
        observations: Mapping[str, tf.Tensor],
        first: tf.Tensor,
        state: tf.Tensor,
        samples: tf.Tensor,
    ) -> Tensors:
        """Turns observations `[T, B, ...]` into `unroll`'s inputs. This needs no gradient."""
        return self._encode(observations, first, state, samples[:-1])[0]

    def unroll(
        self, inputs: Tensors, first: tf.Tensor, core_state: tf.Tensor, samples: tf.Tensor
    ) -> Unrolled:
        """Runs over encoded inputs, and evaluates the actions `samples` `[T, B, sample_size]`."""
        parameters, values, own_values, features, _ = self._heads(inputs, first, core_state)
        log_probs = self.distribution.log_prob(parameters, _fold(samples))
        values = tf.reshape(values, first.shape)
        return Unrolled(
            log_probs=tf.reshape(log_probs, first.shape),
            entropies=tf.reshape(self.distribution.entropy(parameters), first.shape),
            values=values,
            features=tf.reshape(features, [*first.shape, -1]),
            mean_log_probs=tf.reshape(self.distribution.mean_log_prob(parameters), first.shape),
            max_entropies=tf.reshape(self.distribution.max_entropy(parameters), first.shape),
            own_values=tf.reshape(own_values, first.shape) if self.spaces.privileged else values,
        )

    def policy(
        self, inputs: Tensors, first: tf.Tensor, core_state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the action distribution's parameters `[T, B, P]`, and values `[T, B]`.

        The values are an export's. Their gradient does not reach the layers that the policy uses.
        """
        parameters, _, values, *_ = self._heads(inputs, first, core_state, shared=tf.stop_gradient)
        return tf.reshape(parameters, [*first.shape, -1]), tf.reshape(values, first.shape)

    def follow(
        self,
        observations: Mapping[str, tf.Tensor],
        first: tf.Tensor,
        state: tf.Tensor,
        samples: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs over steps in which `samples` were played, by whomever.

        Returns the action distribution's parameters `[T * B, P]`, and the state after those steps.
        """
        inputs, history = self._encode(observations, first, state, samples[:-1])
        parameters, *_, core_state = self._heads(inputs, first, self.core_state(state))
        return parameters, self._next_state(state, core_state, history, samples[-1])

    def scale_logits(self, factor: float) -> None:
        """Changes the weights so that every choice's logit is multiplied by `factor`."""
        for weight in self.policy_head.weights:
            weight.assign(weight * tf.where(self.distribution.is_logit, factor, 1.0))
        has_logits = any(self.distribution.is_logit[x.start] for x in self.distribution.row_blocks)
        for weight in self.row_head.weights if has_logits else ():
            weight.assign(weight * factor)

    def value_weight_names(self) -> set[str]:
        """Returns the names of the weights that only the value depends on."""
        return {name for name in self.named_weights() if name.startswith("value_")}

    def core_state(self, state: tf.Tensor) -> tf.Tensor:
        """Returns the recurrent core's part of the network's state."""
        return state[:, : self._core_size]

    def scale_rewards(self, rewards: tf.Tensor, min_scale: tf.Tensor | float = 0.0) -> tf.Tensor:
        """With `--normalize_rewards`, divides rewards by the returns' scale, or by `min_scale`."""
        statistics = self.return_statistics
        return rewards if statistics is None else statistics.scale(rewards, min_scale)

    def statistics(self) -> dict[str, RunningMoments]:
        """Returns the normalisers that take `Moments`, by observation name or `RETURNS`."""
        rewards = {RETURNS: self.return_statistics, REWARD.name: self.reward_statistics}
        return dict(self.encoder.statistics) | {k: v for k, v in rewards.items() if v is not None}

    def normalizer_updates(self, observations: Arrays, playing: np.ndarray) -> NormalizerUpdates:
        """Returns what each observation's normaliser needs of the `playing` steps of `[T, B]`."""
        scalers, statistics = self.encoder.scalers, self.statistics()
        values = self.spaces.chosen_values(observations, playing, {*scalers, *statistics})
        if self.reward_statistics is not None:
            values |= REWARD.chosen_values(observations, playing)
        return {name: x if name in scalers else Moments.of(x) for name, x in values.items()}

    def update_statistics(self, moments: Mapping[str, Moments]) -> None:
        """Updates the running statistics with the moments of new data."""
        for name, running in self.statistics().items():
            if name in moments:
                running.update(moments[name])

    def _next_state(
        self, state: tf.Tensor, core_state: tf.Tensor, history: tf.Tensor, sample: tf.Tensor
    ) -> tf.Tensor:
        parts = [core_state, history]
        if self._action_size:
            parts.append(self.distribution.encode_sample(sample))
        # Empty parts are left out, because LiteRT reads the slice [:0] as the whole axis.
        return tf.concat([part for part in parts if part.shape[1]] or [state], axis=1)

    def _encode(
        self,
        observations: Mapping[str, tf.Tensor],
        first: tf.Tensor,
        state: tf.Tensor,
        earlier_samples: tf.Tensor | None = None,
    ) -> Any:
        """Returns the torso's inputs, and the frame stack's state after the last step."""
        keep, end = keep_mask(first), self._core_size + self.encoder.state_size
        inputs, history = self.encoder.encode(observations, keep, state[:, self._core_size : end])
        if self._action_size:
            actions = state[None, :, end:]
            if (steps := first.shape[0]) > 1:
                previous = self.distribution.encode_sample(_fold(earlier_samples))
                previous = tf.reshape(previous, [steps - 1, -1, self._action_size])
                actions = tf.concat([actions, previous], axis=0)
            inputs[_PREVIOUS_ACTION] = keep * actions
        if self.reward_statistics is not None:
            rewards = self.reward_statistics.symlog(observations[REWARD.name])
            inputs[REWARD.name] = rewards[..., None]
        if self.spaces.roles.are_told_apart:
            inputs = with_roles(inputs, observations[ROLE.name], self.spaces)
        if masks := [tf.cast(observations[leaf.name], tf.float32) for leaf in self.spaces.masks]:
            inputs[MASK_KEY] = tf.concat(masks, axis=-1)
        for has_row in self.spaces.picking.masks(observations):
            inputs[MASK_KEY] = inputs.get(MASK_KEY, 1.0) * tf.cast(has_row, tf.float32)
        return inputs, history

    def _heads(
        self,
        inputs: Tensors,
        first: tf.Tensor,
        core_state: tf.Tensor,
        shared: Callable[[tf.Tensor], tf.Tensor] = lambda x: x,
    ) -> _Heads:
        """`shared` is applied to whatever a value head reads from the policy's layers."""
        observed = {name: x for name, x in inputs.items() if name != MASK_KEY}
        privileged = self.spaces.privileged
        summarized, rows = self.sets.apply(
            {k: observed[k] for k in observed if k not in privileged}
        )
        features = self.torso(summarized)
        policy_input, core_outputs = _fold(features), []
        if self.core is not None:
            outputs, core_state = self.core(features, first, core_state)
            core_outputs = [_fold(outputs)]
            bypass = [] if self.shortcut is None else [self.shortcut(policy_input)]
            policy_input = tf.add_n(core_outputs + bypass)
        value_input = shared(policy_input)
        if self.value_torso is not None:
            value_features = _fold(self.value_torso(self.value_sets.apply(observed)[0]))
            value_input = tf.concat([value_features, *map(shared, core_outputs)], axis=1)
        parameters = self.policy_head(policy_input)
        if rows is not None:
            blocks = self.distribution.row_blocks
            if self.spaces.picking.on_each_row:  # the parts of absent rows are played too
                rows = padded_to(rows, blocks[0].rows)
            of_rows = on_each_row(self.row_head, self.row_layer.apply(rows, policy_input))
            pieces = tf.split(of_rows, len(blocks), axis=2) if blocks[1:] else [of_rows]
            for block, piece in zip(blocks, pieces, strict=True):
                parameters = with_row_outputs(parameters, block.start, block.rows, piece)
        if MASK_KEY in inputs:
            parameters = self.distribution.mask(parameters, _fold(inputs[MASK_KEY]))
        if ROLE.name in inputs:
            parameters = self.distribution.for_roles(parameters, _fold(inputs[ROLE.name]))
        own_values = values = self.value_head(value_input)[:, 0]
        if privileged:
            own_input = tf.concat([_fold(features), policy_input], axis=1)
            own_input = tf.stop_gradient(own_input) if self._is_split else shared(own_input)
            own_values = self.own_value_head(own_input)[:, 0]
        return _Heads(parameters, values, own_values, policy_input, core_state)


def build_network(model_spaces: EnvSpaces, architecture: Architecture, seed: int) -> ActorCritic:
    """Builds the network, with initial weights fixed by the run's `seed`."""
    with seeded_build(architecture, derive_seeds(seed, Stream.WEIGHTS, 1)[0]):
        return ActorCritic(model_spaces, architecture)


@contextlib.contextmanager
def seeded_build(architecture: Architecture, seed: int) -> Iterator[None]:
    """Builds layers in float32 from `seed`. A failure names the user's torso or core, if any."""
    try:
        with seeded_globals(seed), _in_float32():
            yield
    except Exception as error:
        if not architecture.user_code() or isinstance(error, ConfigError):
            raise
        raise UserCodeError(f"{architecture.user_code()} failed: {one_line(error)}") from error


@contextlib.contextmanager
def _in_float32() -> Iterator[None]:
    """Sets Keras to float32 for a while. Layers keep the precision that they were made with."""
    floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
    keras.config.set_floatx("float32")
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_floatx(floatx)
        keras.config.set_dtype_policy(policy)


def make_core(name: str, units: int) -> Core:
    """Makes the recurrent core that a value of `--core` names."""
    return import_variant("core", name, CORES, Core)(units, name=name.rpartition(":")[2].lower())


def _fold(sequence: tf.Tensor) -> tf.Tensor:
    """Folds time into the batch: `[T, B, F]` becomes `[T * B, F]`."""
    return tf.reshape(sequence, [-1, sequence.shape[-1]])
