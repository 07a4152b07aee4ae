"""BRAC as a run's algorithm: its flags, its defaults, and the networks that a checkpoint holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keras_a3c.algorithms.interface import Algorithm, Workload
from keras_a3c.algorithms.optimizer import Metrics
from keras_a3c.algorithms.replay.batches import WindowLayout
from keras_a3c.errors import ConfigError
from keras_a3c.model.backend import tf
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import AlgorithmSettings
from keras_a3c.settings.defaults import Defaults, EnvKind
from keras_a3c.settings.option import setting
from keras_a3c.settings.resolved import ResolvedConfig

if TYPE_CHECKING:
    from keras_a3c.model.network import ActorCritic

STEPS_AT_ONCE, BATCH_SIZE = 50, 256  # the gradient steps in an update, and the steps in each


class BRACSettings(AlgorithmSettings):
    """The flags of learning from a log alone."""

    action_space: dict[str, Any] = setting(
        parsers.json_object,
        {},
        'The action\'s bounds or choices, as JSON: {"type": "Box", "low": 0, "high": 100} or '
        '{"type": "Discrete", "n": 4}. By default, what the log has.',
        fixed=True,
    )
    max_divergence: float = setting(
        parsers.number(0, 100, above=True),
        1.0,
        "The farthest that the policy may go from the log's controller: a mean KL divergence, in "
        "nats. It goes less far where the effects of actions are poorly predicted.",
        fixed=True,
        auto=True,
    )


class BRAC(Algorithm):
    """A behaviour-regularised actor-critic. `training.py` gives it its minibatches."""

    Settings = BRACSettings
    settings: BRACSettings

    @classmethod
    def defaults(cls, kind: EnvKind) -> Defaults:
        return {
            "num_timesteps": 20_000,
            "max_divergence": 4.0 if kind.continuous else 1.0,
            "eval_episodes": 0,
            "num_runners": 1,
            "envs_per_runner": 1,
            "num_local_steps": 16,
            "lstm_units": 0,
            "squash_actions": kind.continuous and kind.bounded_actions,
            "hidden_units": (128, 128),
            # Its tanh layers stay nearly linear beyond the logged states, as most controllers do.
            "torso": "default",
            "max_grad_norm": None,
            "stats_interval": 1000,
            "checkpoint_interval": 10_000,
        }

    @classmethod
    def workload(cls, config: ResolvedConfig, kind: EnvKind) -> Workload:
        if config.env_id:
            raise ConfigError(
                "--algorithm=brac learns from a log alone. Leave out the environment, or use "
                "--algorithm=sac, which learns from both."
            )
        if kind.continuous and not config.squash_actions:
            raise ConfigError(
                "Learning from a log alone needs --squash_actions, and finite bounds for the "
                "action. State them with --action_space."
            )
        if config.eval_episodes or not config.num_timesteps:
            raise ConfigError(
                "With no environment, no episode can be played. Leave --eval_episodes out, and "
                "give --num_timesteps a number of gradient steps, or leave it out too."
            )
        layout = cls.layout(config)
        return Workload(
            trajectories=1,
            steps_per_gradient=layout.windows_for(BATCH_SIZE) * sum(layout),
            gradient_steps=STEPS_AT_ONCE,
            fixed_settings=[
                "num_timesteps",
                "gamma",
                "imitate_columns",
                "max_episode_length",
            ],
            sends_steps=False,
            plays=False,
        )

    @staticmethod
    def layout(config: ResolvedConfig) -> WindowLayout:
        """A return has only one step, because the later steps of a log are another policy's."""
        history = max(config.frame_stack - 1, int(config.previous_action))
        burn_in = config.num_local_steps if config.lstm_units else 0
        return WindowLayout(history, burn_in, max(1, burn_in), 1)

    def __init__(self, network: ActorCritic, config: ResolvedConfig) -> None:
        from keras_a3c.extensions.offline.update import OfflineUpdate

        super().__init__(network, config, epsilon=1e-8)
        self.parts = OfflineUpdate(network, self.optimizer, config, self.layout(config))

    def variables(self) -> dict[str, tf.Variable]:
        return self.optimizer.variables | self.parts.variables()

    def make_batch(self, payloads: Sequence[Any]) -> Any:
        return payloads[0]

    def update(self, batch: Any, remaining: tf.Tensor) -> Metrics:
        mode, minibatches = batch
        return self.parts.learn_values(mode, minibatches, remaining)
