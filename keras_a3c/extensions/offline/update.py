"""The gradient steps of learning from a log, and what is measured on its held-back steps."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_a3c.algorithms.optimizer import Metrics, Optimizer, repeat_steps
from keras_a3c.algorithms.replay.batches import WindowLayout
from keras_a3c.algorithms.replay.windows import Windows, fold
from keras_a3c.algorithms.sac.update import ADAM_EPSILON
from keras_a3c.algorithms.steps import Steps
from keras_a3c.extensions.offline import losses
from keras_a3c.extensions.offline.losses import Behaviour, value_of
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.critics import build_critics
from keras_a3c.model.network import ActorCritic, build_network
from keras_a3c.settings.resolved import ResolvedConfig

_TAU = 0.04  # how far the target critics move towards the critics for each gradient step
_ACTOR_DELAY = 2  # the critics take this many gradient steps for each of the actor's
_CLONING_RATE = 3.0  # times `learning_rate`
_PENALTY_RATE, _LOG_PENALTY_RANGE = 0.01, (-12.0, 5.0)
_GREEDY = 1e4  # multiplies log-probabilities, so that the likeliest choice gets all


class Mode(NamedTuple):
    """Whose values the critics learn. Each field is 0 or 1, so one graph serves every mode."""

    samples: np.float32  # those of a policy that varies as the log does, and not of a greedy one
    improves: np.float32  # the policy follows the critics. Otherwise this is fitted Q evaluation


class OfflineUpdate:
    """Trains the run's network, first as the clone and then as the policy.

    Attributes:
        clone: a copy of the network as it fitted the log best.
        budget: the mean divergence from the clone that the policy is held to.
    """

    def __init__(
        self,
        network: ActorCritic,
        actor_optimizer: Optimizer,
        config: ResolvedConfig,
        layout: WindowLayout,
    ) -> None:
        self._network, self._layout, self.budget = network, layout, tf.Variable(1.0)
        self.clone = build_network(network.spaces, Architecture.of(config), config.seed)
        # Both are built from one seed, so the target critics start as copies.
        self._critics, self._targets = (
            build_critics(network, config),
            build_critics(network, config),
        )
        self._choices, self._log_penalty = self._critics.choices, tf.Variable(0.0)
        weights, kernels = network.named_weights(), network.hidden_kernels()
        of_value = {name: weights[name] for name in sorted(network.value_weight_names())}
        self._optimizers = {
            "cloning": Optimizer(weights, config, kernels, ADAM_EPSILON),
            "value": Optimizer(of_value, config, kernels, ADAM_EPSILON),
            "critics": Optimizer(
                self._critics.named_weights(), config, self._critics.hidden_kernels(), ADAM_EPSILON
            ),
        }
        self._optimizers["cloning"].divide_rate(1 / _CLONING_RATE)
        self._actor_optimizer = actor_optimizer

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what a checkpoint holds of it, by name."""
        groups = {
            "clone": self.clone.named_weights(),
            "critics": self._critics.named_weights(),
            "targets": self._targets.named_weights(),
            "penalty": {"log": self._log_penalty},
        } | {f"{name}_optimizer": each.variables for name, each in self._optimizers.items()}
        return {f"{group}.{name}": x for group, each in groups.items() for name, x in each.items()}

    def learn_actions(self, minibatches: Steps, remaining: tf.Tensor) -> Metrics:
        """Fits the network to the logged actions, with a gradient step for each minibatch."""

        def step(index: tf.Tensor) -> Metrics:
            steps = minibatches.map(lambda column: tf.gather(column, index))
            windows = Windows(self._network, self._layout, steps)
            with tf.GradientTape() as tape:
                fitted, _ = self._behaviour(self._network, windows, windows.learned, steps)
                terms = losses.negative_log_likelihoods(fitted, *windows.actions(steps), 1)
                loss = _mean(terms, steps)
            stepped = self._optimizers["cloning"].minimize(tape, loss, remaining)
            return {"cloning_loss": loss, "skipped": stepped["skipped"]}

        return repeat_steps(step, minibatches.first.shape[0])

    def learn_values(self, mode: Mode, minibatches: Steps, remaining: tf.Tensor) -> Metrics:
        """Takes a gradient step of the critics for each minibatch, and fewer of the actor."""

        def minibatch(index: tf.Tensor) -> Steps:
            return minibatches.map(lambda column: tf.gather(column, index))

        def one_round(number: tf.Tensor) -> Metrics:
            start = number * _ACTOR_DELAY
            critic = repeat_steps(
                lambda i: self._critic_step(mode, minibatch(start + i), remaining), _ACTOR_DELAY
            )
            self._targets.move_towards(self._critics, _TAU * _ACTOR_DELAY)
            steps = minibatch(start)
            return critic | tf.cond(
                mode.improves > 0,
                lambda: self._actor_step(steps, remaining),
                lambda: self._value_step(steps, remaining),
            )

        return repeat_steps(one_round, minibatches.first.shape[0] // _ACTOR_DELAY)

    def measure(self, mode: Mode, steps: Steps) -> dict[str, tf.Tensor]:
        """Returns numbers `[learned * size]` for each step. Values are in the rewards' own units.

        `value` and `next_value` are the network's, and the second is discounted. `action_value` is
        that of the logged action, and `usual_value` that of the clone's mean action.
        """
        windows, scale = Windows(self._network, self._layout, steps), self._reward_scale()
        (boxes, chosen), critics = windows.actions(steps), self._critics
        policy, _ = self._behaviour(self._network, windows, windows.learned, steps)
        clone, _ = self._behaviour(self.clone, windows, windows.learned, steps)
        features = windows.run(critics.features, windows.learned)
        own_boxes, own_choices = self._act(policy, mode.samples, steps.noise)
        values = {
            "value": value_of(critics.values(features, own_boxes), own_choices),
            "next_value": fold(steps.discounts) * self._next_values(critics, mode, windows, steps),
            "action_value": value_of(critics.values(features, boxes), chosen),
            "usual_value": value_of(critics.values(features, clone.means), tf.exp(clone.log_probs)),
        }
        leaves = tf.abs(own_boxes - clone.means) > losses.FAR * clone.deviations
        if self._choices.size:
            is_rare = losses.is_rare(self._choices, clone) & (own_choices > 0.5)
            leaves = tf.concat([leaves, is_rare], axis=1)
        greedy = self._act(policy, 0.0, steps.noise)[1]
        return {name: value / scale for name, value in values.items()} | {
            "reward": fold(steps.returns),
            "leaves_log": tf.reduce_any(leaves, axis=1),
            "loss": losses.negative_log_likelihoods(policy, boxes, chosen),
            "action": tf.concat([boxes, chosen], axis=1),
            "mean_action": tf.concat([policy.means, tf.exp(policy.log_probs)], axis=1),
            "same_choices": tf.reduce_sum(greedy * chosen, axis=1) / max(1, self._choices.parts),
        }

    def _critic_step(self, mode: Mode, steps: Steps, remaining: tf.Tensor) -> Metrics:
        windows = Windows(self._network, self._layout, steps)
        boxes, chosen = windows.actions(steps)
        next_values = self._next_values(self._targets, mode, windows, steps)
        targets = fold(steps.returns) * self._reward_scale() + fold(steps.discounts) * next_values
        with tf.GradientTape() as tape:
            features = windows.run(self._critics.features, windows.learned)
            errors = [x.mean(chosen) - targets for x in self._critics.values(features, boxes)]
            loss = _mean(tf.add_n([tf.square(error) / 2 for error in errors]), steps)
        stepped = self._optimizers["critics"].minimize(tape, loss, remaining)
        return {"critic_loss": loss, "skipped": stepped["skipped"]}

    def _actor_step(self, steps: Steps, remaining: tf.Tensor) -> Metrics:
        windows, penalty = Windows(self._network, self._layout, steps), tf.exp(self._log_penalty)
        clone, _ = self._behaviour(self.clone, windows, windows.learned, steps)
        features = windows.run(self._critics.features, windows.learned)
        with tf.GradientTape() as tape:
            policy, _ = self._behaviour(self._network, windows, windows.learned, steps)
            critics = self._critics.values(features, policy.means)
            probabilities = tf.stop_gradient(tf.exp(policy.log_probs))
            divergences = losses.box_divergences(policy.means, clone)
            # Dividing by the penalty keeps the gradient's size, whatever the rewards' scale.
            terms = divergences - value_of(critics, probabilities, 1.0) / penalty
            if self._choices.size:
                values = tf.add_n([x.of_each_choice(probabilities) for x in critics]) / 2
                wanted = tf.stop_gradient(
                    losses.best_choices(self._choices, values, clone, penalty)
                )
                terms -= tf.reduce_sum(tf.exp(wanted) * policy.log_probs, axis=1)
                divergences += losses.choice_divergences(wanted, clone)
            loss = _mean(terms, steps)
        self._actor_optimizer.minimize(tape, loss, remaining)
        divergence = _mean(divergences, steps)
        excess = tf.where(divergence < 2 * self.budget, divergence / self.budget - 1, 1.0)
        moved = self._log_penalty + _PENALTY_RATE * excess
        self._log_penalty.assign(tf.clip_by_value(moved, *_LOG_PENALTY_RANGE))
        return {"divergence": divergence, "penalty": penalty}

    def _value_step(self, steps: Steps, remaining: tf.Tensor) -> Metrics:
        """Trains the value that an export reports, which nothing here uses."""
        windows = Windows(self._network, self._layout, steps)
        features = windows.run(self._critics.features, windows.learned)
        with tf.GradientTape() as tape:
            policy, values = self._behaviour(self._network, windows, windows.learned, steps)
            with tape.stop_recording():
                boxes, probabilities = self._act(policy, 0.0, steps.noise)
                targets = value_of(self._critics.values(features, boxes), probabilities)
            loss = _mean(tf.square(values - targets), steps)
        self._optimizers["value"].minimize(tape, loss, remaining)
        return {"divergence": tf.constant(0.0), "penalty": tf.exp(self._log_penalty)}

    def _next_values(self, critics: Any, mode: Mode, windows: Windows, steps: Steps) -> tf.Tensor:
        policy, _ = self._behaviour(self._network, windows, windows.bootstrap, steps)
        boxes, probabilities = self._act(policy, mode.samples, steps.next_noise)
        values = critics.values(windows.run(critics.features, windows.bootstrap), boxes)
        # A policy that follows the critics seeks out their errors, so it gets the lower of the two.
        return value_of(values, probabilities, mode.improves)

    def _act(
        self, policy: Behaviour, samples: tf.Tensor | float, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the continuous side of an action, and the probabilities of the discrete side."""
        boxes = tf.clip_by_value(policy.means + samples * policy.deviations * fold(noise), -1, 1)
        sharpness = samples + (1 - samples) * _GREEDY
        return boxes, tf.exp(self._choices.log_softmax(sharpness * policy.log_probs))

    def _behaviour(
        self, network: ActorCritic, windows: Windows, pick: Any, steps: Steps
    ) -> tuple[Behaviour, tf.Tensor]:
        parameters, values = windows.run(network.policy, pick, steps.core_state[0])
        log_probs = self._choices.log_softmax(network.distribution.discrete_logits(parameters))
        return Behaviour(*network.distribution.box_moments(parameters), log_probs), values

    def _reward_scale(self) -> tf.Tensor:
        return self._network.scale_rewards(tf.ones(1))[0]


def _mean(terms: tf.Tensor, steps: Steps) -> tf.Tensor:
    weights = fold(steps.weights)
    return tf.reduce_mean(weights * tf.ensure_shape(terms, weights.shape))
