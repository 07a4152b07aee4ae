"""PPO (Schulman et al. 2017): epochs of clipped minibatch steps on each batch."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from keras_a3c.algorithms.interface import Algorithm, SearchSpace
from keras_a3c.algorithms.losses import Metrics, actor_critic_loss, normalized_advantages
from keras_a3c.algorithms.optimizer import scheduled
from keras_a3c.algorithms.returns import gae
from keras_a3c.algorithms.shapes import assert_sequences
from keras_a3c.algorithms.trajectory import Trajectory, learning_rewards, step_weights
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.settings.config import AUTO, Config
from keras_a3c.settings.defaults import Defaults, EnvKind, plain_default


class _Sequences(NamedTuple):
    """Sequences side by side, `[T, N, ...]`."""

    inputs: dict[str, Any]
    first: Any
    samples: Any
    log_probs: Any
    advantages: Any
    targets: Any
    weights: Any


class PPO(Algorithm):
    flags = (
        *Algorithm.flags,
        "gae_lambda",
        "normalize_advantages",
        "value_loss_coef",
        "entropy_coef",
        "entropy_schedule",
        "clip_range",
        "clip_schedule",
        "num_epochs",
        "num_minibatches",
    )
    search_space: ClassVar[SearchSpace] = {
        **Algorithm.search_space,
        "gae_lambda": {"choices": [0.8, 0.9, 0.95, 0.98]},
        "entropy_coef": {"choices": [0.0, 0.001, 0.003, 0.01, 0.04]},
        "num_local_steps": {"choices": [16, 32, 64, 128]},
        "num_epochs": [2, 10],
    }

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        continuous = {"num_local_steps": 64, "num_epochs": 8, "learning_rate": 5e-4}
        atari = {"num_epochs": 3, "learning_rate": 1e-3, "gae_lambda": 0.9}
        return {
            "num_local_steps": 32,
            "normalize_advantages": True,
            "num_epochs": 4,
            "num_minibatches": lambda config: min(4, _count_sequences(config, kind)),
            **(continuous if kind.continuous else {}),
            **({} if kind.continuous or kind.images or kind.atari else _exploring()),
            **(atari if kind.atari else {}),
        }

    @classmethod
    def check(cls, config: Config, kind: EnvKind) -> None:
        if config.num_minibatches > (sequences := _count_sequences(config, kind)):
            steps = "" if config.lstm_units else " x --num_local_steps"
            raise ConfigError(
                f"--num_minibatches={config.num_minibatches} is more than the {sequences} "
                f"sequences in a batch (--num_runners x --envs_per_runner{steps})."
            )

    @classmethod
    def share_in_one_gradient(cls, config: Config) -> float:
        return 1 / config.num_minibatches

    def gradients_per_update(self) -> int:
        return self.config.num_epochs * self.config.num_minibatches

    def update(self, batch: Trajectory, remaining: tf.Tensor) -> Metrics:
        config = self.config
        sequences, core_states = self._sequences(batch)
        seed = derive_seeds(config.seed, Stream.MINIBATCHES, 1)[0]
        rows, weights = minibatches(
            sequences.first.shape[1],
            config.num_minibatches,
            config.num_epochs,
            tf.stack([tf.constant(seed, tf.int64), self.optimizer.variables["iterations"]]),
        )
        names: list[str] = []

        def step(index: tf.Tensor, history: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            part = tf.nest.map_structure(lambda x: tf.gather(x, rows[index], axis=1), sequences)
            states = tf.gather(core_states, rows[index])
            metrics = self._step(part, states, weights[index], remaining)
            names[:] = metrics
            return index + 1, history.write(index, tf.stack(list(metrics.values())))

        count = rows.shape[0]
        _, history = tf.while_loop(
            lambda index, _: index < count,
            step,
            (0, tf.TensorArray(tf.float32, count)),
            parallel_iterations=1,
        )
        means = tf.unstack(tf.reduce_mean(history.stack(), axis=0), len(names))
        return dict(zip(names, means, strict=True))

    def _step(
        self, part: _Sequences, core_states: tf.Tensor, weights: tf.Tensor, remaining: tf.Tensor
    ) -> Metrics:
        config = self.config
        clip_range = scheduled(config.clip_range, config.clip_schedule, remaining)
        weights = weights * part.weights
        with tf.GradientTape() as tape:
            now = self.network.unroll(part.inputs, part.first, core_states, part.samples)
            # Against the runner's probabilities, so that the clip also bounds the effect of lag.
            log_ratios = now.log_probs - part.log_probs
            metrics = actor_critic_loss(
                clipped_surrogate_losses(log_ratios, part.advantages, clip_range),
                now,
                part.targets,
                part.log_probs,
                config.value_loss_coef,
                scheduled(config.entropy_coef, config.entropy_schedule, remaining),
                weights,
            )
        clipped = tf.cast(tf.abs(tf.math.expm1(log_ratios)) > clip_range, tf.float32)
        metrics["clip_fraction"] = tf.reduce_mean(weights * clipped)
        return metrics | self.optimizer.minimize(tape, metrics["loss"], remaining)

    def _sequences(self, trajectory: Trajectory) -> tuple[_Sequences, tf.Tensor]:
        """Returns the sequences, and the core's state `[N, ...]` at the start of each."""
        network = self.network
        advantages, targets = gae(
            learning_rewards(network, trajectory),
            trajectory.discounts,
            trajectory.values,
            trajectory.bootstrap_value,
            self.config.gae_lambda,
        )
        weights = step_weights(trajectory)
        if self.config.normalize_advantages:
            advantages = normalized_advantages(advantages, weights)
        inputs = network.encode(
            trajectory.observations, trajectory.first, trajectory.initial_state, trajectory.samples
        )
        sequences = _Sequences(
            inputs,
            trajectory.first,
            trajectory.samples,
            trajectory.log_probs,
            advantages,
            targets,
            weights,
        )
        if network.core is not None:
            return sequences, network.core_state(trajectory.initial_state)
        # With no core each step stands alone, and shuffling steps mixes minibatches better.
        steps = tf.nest.map_structure(lambda x: tf.reshape(x, [1, -1, *x.shape[2:]]), sequences)
        return steps, tf.zeros((steps.first.shape[1], 0))


def clipped_surrogate_losses(
    log_ratios: tf.Tensor, advantages: tf.Tensor, clip_range: tf.Tensor
) -> tf.Tensor:
    """-min(r A, clip(r, 1 - e, 1 + e) A) for each step, with r = pi / mu."""
    assert_sequences(log_ratios=log_ratios, advantages=advantages)
    ratios = tf.exp(log_ratios)
    clipped = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range)
    return -tf.minimum(ratios * advantages, clipped * advantages)


def minibatches(
    sequences: int, count: int, epochs: int, seed: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Deals the sequences into `count` minibatches, in a new order for each epoch.

    Returns rows and their weights, each `[epochs * count, size]`. Where `count` does not divide
    the sequences, some minibatches have a spare place. It is filled with a row of weight 0, and
    all the others weigh the same, so that each sequence counts once in an epoch.
    """
    size = math.ceil(sequences / count)
    places = np.arange(size * count).reshape(size, count).T
    weights = np.float32((places < sequences) * (places.size / sequences))
    orders = tf.argsort(tf.random.stateless_uniform([epochs, sequences], seed))
    rows = tf.gather(orders, places % sequences, axis=1)
    return tf.reshape(rows, [epochs * count, size]), tf.tile(weights, [epochs, 1])


def _exploring() -> Defaults:
    """The defaults for discrete actions and no pictures.

    Standardised advantages rule out, at once and everywhere, an action that is mostly punished. At
    their own size they leave room for an entropy bonus, which fades so that play ends sharp.
    """

    def standardises(config: Config) -> bool:
        given = config.normalize_advantages
        return not config.normalize_rewards if given is AUTO else given

    def default(name: str, config: Config) -> Any:
        return plain_default(name, config) if standardises(config) else own[name]

    own = {"learning_rate": 2e-3, "entropy_coef": 0.04, "entropy_schedule": "inverse"}
    return {"normalize_advantages": standardises} | {name: partial(default, name) for name in own}


def _count_sequences(config: Config, kind: EnvKind) -> int:
    """How many pieces there are to deal out: whole trajectories with a core, else single steps."""
    rows = config.num_runners * config.envs_per_runner * kind.agents
    return rows if config.lstm_units else rows * config.num_local_steps
