"""A slowly moving copy of the policy, towards which the policy is drawn.

In a game with hidden information, self-play circles around an equilibrium. An entropy bonus damps
that, but leads to a policy that is too random. Holding the policy near a copy that follows it damps
the circling too, and leaves no bias once both have settled. See Sokota et al. 2023, "A Unified
Approach to Reinforcement Learning, Quantal Response Equilibria, and Two-Player Zero-Sum Games".
"""

import tensorflow as tf

from keras_a3c.algorithms.steps import Steps
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.encoder import Tensors
from keras_a3c.model.network import ActorCritic, build_network
from keras_a3c.settings.resolved import ResolvedConfig

_HORIZON = 300_000


class Magnet:
    """The copy's weights are a moving average of the network's, over about `_HORIZON` steps."""

    def __init__(self, network: ActorCritic, config: ResolvedConfig) -> None:
        self._network = network
        self._copy = build_network(network.spaces, Architecture.of(config), config.seed)

    def variables(self) -> dict[str, tf.Variable]:
        return {f"magnet.{name}": w for name, w in self._copy.named_trainable_weights().items()}

    def log_ratios(self, steps: Steps, inputs: Tensors) -> tf.Tensor:
        """Returns log(runner / copy) for each action. Its mean estimates their KL divergence."""
        core_state = self._network.core_state(steps.initial_state[0])
        own = self._copy.unroll(inputs, steps.first, core_state, steps.samples).log_probs
        return tf.where(steps.playing, steps.log_probs - own, 0.0)

    def follow(self, steps: Steps) -> None:
        """Moves the copy towards the network, as far as is due for the steps that were played."""
        share = -tf.math.expm1(-tf.reduce_sum(tf.cast(steps.playing, tf.float32)) / _HORIZON)
        self._copy.move_towards(self._network, share)
