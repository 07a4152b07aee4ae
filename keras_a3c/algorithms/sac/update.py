"""SAC's gradient steps: those of the critics, the actor and the two temperatures."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from keras_a3c.algorithms.optimizer import Metrics, Optimizer, repeat_steps
from keras_a3c.algorithms.replay.batches import WindowLayout
from keras_a3c.algorithms.replay.windows import Windows, fold
from keras_a3c.algorithms.sac.losses import Decisions, actor_losses, critic_losses
from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.backend import tf
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

TAU = 0.01  # how far the target critics move towards the critics for each gradient step
# The critics take this many gradient steps for each of the actor's. Without a continuous action it
# is 1, because the actor's step is then cheap: no gradient flows through the critics.
ACTOR_DELAY = 3
# To save time, an actor with a continuous action learns from half of a minibatch, though from no
# fewer steps than this. With a core it gets the whole minibatch, which has only a few sequences.
_MIN_ACTOR_BATCH_SIZE = 128
ADAM_EPSILON = 1e-8  # one action changes the value little, so the actor's gradients are small
_INITIAL_TEMPERATURE = 0.01  # about one step's reward, once rewards are normalised
_CLONES_TEMPERATURE = 0.001  # after a warm start, where more entropy would undo what is known
# The discrete side's entropy, as a share of the largest possible, at the run's start and end.
_FIRST_ENTROPY_SHARE, _LAST_ENTROPY_SHARE = 0.4, 0.05
_DISCRETE_TEMPERATURE_RATE = 0.05  # its logarithm moves by this much of the error in the share
_LOG_TEMPERATURE_LIMIT = 20.0  # keeps it finite where no temperature gives the wanted entropy


class SoftUpdate:
    """Owns the critics and the temperatures, and trains them and the actor from minibatches."""

    def __init__(
        self,
        network: ActorCritic,
        actor_optimizer: Optimizer,
        tunes_temperature: tf.Variable,
        config: ResolvedConfig,
        layout: WindowLayout,
        minibatch_steps: int,
    ) -> None:
        import keras

        from keras_a3c.model.critics import build_critics

        self._network, self._actor_optimizer, self._layout = network, actor_optimizer, layout
        self._has_box = network.distribution.has_box
        takes_half = self._has_box and network.core is None
        smaller = max(minibatch_steps // 2, _MIN_ACTOR_BATCH_SIZE)
        self._actor_windows = layout.windows_for(smaller if takes_half else minibatch_steps)
        self._tunes_temperature = tunes_temperature
        # Both are built from one seed, so the target critics start as copies.
        self.critics, self.targets = build_critics(network, config), build_critics(network, config)
        temperature = _CLONES_TEMPERATURE if config.imitate or config.load else _INITIAL_TEMPERATURE
        self.log_temperature = keras.Variable(math.log(temperature), dtype="float32")
        self.log_discrete_temperature = tf.Variable(math.log(_INITIAL_TEMPERATURE))
        self._critic_weights = self.critics.named_weights()
        self._critic_weights["log_temperature"] = self.log_temperature
        self._critic_optimizer = Optimizer(
            self._critic_weights, config, self.critics.hidden_kernels(), ADAM_EPSILON
        )

    @property
    def critic_steps(self) -> tf.Variable:
        """How many gradient steps the critics have taken."""
        return self._critic_optimizer.variables["iterations"]

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what a checkpoint holds of it, by name."""
        groups = {
            "critics": self._critic_weights,
            "targets": self.targets.named_weights(),
            "critics_optimizer": self._critic_optimizer.variables,
        }
        if self.critics.choices.size:
            groups["discrete"] = {"log_temperature": self.log_discrete_temperature}
        return {
            f"{group}.{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def __call__(self, minibatches: Steps, due: tf.Tensor, remaining: tf.Tensor) -> Metrics:
        """Trains the critics on the first `due` minibatches, in rounds of up to `ACTOR_DELAY`.

        After each round the actor takes one step, and the target critics follow the critics.
        """
        delay = ACTOR_DELAY if self._has_box else 1

        def minibatch(index: tf.Tensor) -> Steps:
            return minibatches.map(lambda column: tf.gather(column, index))

        def one_round(number: tf.Tensor) -> Metrics:
            start = number * delay
            count = tf.minimum(delay, due - start)
            critic = repeat_steps(
                lambda i: self._critic_step(minibatch(start + i), remaining), count
            )
            last = minibatch(start + count - 1).without("min_reward_scale")
            actor = self._actor_step(last.map(lambda x: x[:, : self._actor_windows]), remaining)
            self.targets.move_towards(self.critics, TAU * tf.cast(count, tf.float32))
            skipped = tf.maximum(critic["skipped"], actor["skipped"])
            return critic | actor | {"loss": critic["loss"] + actor["loss"], "skipped": skipped}

        return repeat_steps(one_round, (due + delay - 1) // delay)

    def critic_losses(self, steps: Steps) -> Metrics:
        """Runs the networks over a minibatch's windows, and returns `sac_losses.critic_losses`."""
        network, windows = self._network, Windows(self._network, self._layout, steps)
        boxes, chosen = windows.actions(steps)
        next_parameters, _ = windows.run(network.policy, windows.bootstrap, steps.core_state[0])
        next_policy = self._decide(next_parameters, steps.next_noise)
        next_features = windows.run(self.targets.features, windows.bootstrap)
        rewards = network.scale_rewards(steps.returns, steps.min_reward_scale)
        return critic_losses(
            critics=self.critics.values(windows.run(self.critics.features, windows.learned), boxes),
            chosen=chosen,
            next_critics=self.targets.values(next_features, next_policy.boxes),
            next_policy=next_policy,
            rewards=fold(rewards + steps.get("bonuses", 0.0)),
            discounts=fold(steps.discounts),
            weights=fold(steps.weights),
            temperature=tf.exp(self.log_temperature),
        )

    def actor_losses(self, steps: Steps) -> Metrics:
        """Runs the networks over a minibatch's windows, and returns `sac_losses.actor_losses`."""
        windows = Windows(self._network, self._layout, steps)
        parameters, values = windows.run(self._network.policy, windows.learned, steps.core_state[0])
        policy = self._decide(parameters, steps.noise)
        features = tf.stop_gradient(windows.run(self.critics.features, windows.learned))
        return actor_losses(
            critics=self.critics.values(features, policy.boxes),
            policy=policy,
            values=values,
            weights=fold(steps.weights),
            temperature=tf.exp(self.log_temperature),
            discrete_temperature=tf.exp(self.log_discrete_temperature),
        )

    def _critic_step(self, steps: Steps, remaining: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            metrics = self.critic_losses(steps)
            # A held or imitating policy cannot answer to the temperature, which would run away.
            loss = metrics["critic_loss"] + self._tunes_temperature * metrics["temperature_loss"]
        skipped = self._critic_optimizer.minimize(tape, loss, remaining)["skipped"]
        if self._has_box:
            metrics["temperature"] = tf.exp(self.log_temperature)
        return metrics | {"loss": loss, "skipped": skipped}

    def _actor_step(self, steps: Steps, remaining: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            metrics = self.actor_losses(steps)
            loss = metrics["policy_loss"] + metrics["value_loss"]
        metrics |= self._actor_optimizer.minimize(tape, loss, remaining)
        if self.critics.choices.size:
            self._tune_discrete_temperature(metrics.pop("entropy_share"), remaining)
            metrics["discrete_temperature"] = tf.exp(self.log_discrete_temperature)
        return metrics | {"loss": loss}

    def _tune_discrete_temperature(self, entropy_share: tf.Tensor, remaining: tf.Tensor) -> None:
        """Moves the temperature towards the one that gives the scheduled entropy.

        The entropy responds at once, so this needs no optimizer, and is far quicker than one.
        """
        wanted = _LAST_ENTROPY_SHARE + (_FIRST_ENTROPY_SHARE - _LAST_ENTROPY_SHARE) * remaining
        # The share is negative if the masks left nothing to choose, and NaN if the step failed.
        error = tf.where(entropy_share >= 0, wanted - entropy_share, 0.0)
        moved = self.log_discrete_temperature + _DISCRETE_TEMPERATURE_RATE * error
        limit = _LOG_TEMPERATURE_LIMIT
        self.log_discrete_temperature.assign(tf.clip_by_value(moved, -limit, limit))

    def _decide(self, parameters: tf.Tensor, noise: tf.Tensor) -> Decisions:
        from keras_a3c.model.distributions import MASKED_LOGIT

        distribution = self._network.distribution
        logits = distribution.discrete_logits(parameters)
        return Decisions(
            *distribution.sample_boxes(parameters, fold(noise)),
            log_probs=self.critics.choices.log_softmax(logits),
            allowed=logits > MASKED_LOGIT / 2,
            box_count=distribution.box_count(parameters),
        )
