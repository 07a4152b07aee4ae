"""Builds a run's network, algorithm and learner.

Workers may be forked from this process, which is unsafe once TensorFlow has run. So the modules
that need TensorFlow are imported inside the functions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from keras_a3c.console import warn
from keras_a3c.machine import available_cores
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.backend import start_tensorflow, tf
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.training.planning.plan import Plan

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.model.compiling.graphs import Identity
    from keras_a3c.model.network import ActorCritic

# If a step is used in more gradients than this, on average, runners mostly wait for the trainer.
_HIGH_SAMPLE_REUSE = 16
# No built-in update has these settings as constants, so runs that differ in them share its graph.
_NOT_IN_THE_GRAPH = {
    *("preset", "run_dir", "export_dir", "load", "seed", "baseline", "display", "monitor"),
    *("env_id", "env_kwargs", "eval_env_kwargs", "max_episode_length"),
    *("num_timesteps", "stop_at_score", "max_seconds"),
    *("learning_rate", "gamma", "exploration_bonus", "average_steps", "greedy"),
    *("elapsed", "time_unit"),
    *("stats_interval", "eval_interval", "checkpoint_interval", "eval_episodes"),
}


def make_learner(plan: Plan) -> Learner:
    """Starts TensorFlow, builds the network and the algorithm, and restores any stored weights."""
    config, workload, cores = plan.config, plan.workload, available_cores()
    steps_per_update = workload.trajectories * plan.kind.trajectory_steps(config)
    sample_reuse = workload.gradient_steps * workload.steps_per_gradient / steps_per_update
    # The trainer leaves one core to each local runner, unless runners mostly wait for updates.
    runners_wait = config.synchronous or sample_reuse > _HIGH_SAMPLE_REUSE
    runner_cores = 0 if runners_wait or config.runtime == "ray" else config.num_runners
    device = start_tensorflow(max(1, cores - runner_cores), config.device)
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.model.compiling.graphs import recording_variables
    from keras_a3c.model.network import build_network
    from keras_a3c.model.weights import reporting_torso_mismatch

    with tf.device(device), recording_variables() as variables:
        network = build_network(plan.preprocessor.spaces, Architecture.of(config), config.seed)
        algorithm = plan.algorithm(network, config)
    if plan.goals:
        algorithm.use_goals(plan.goals)
    may_end_early = config.stop_at_score is not None or config.max_seconds is not None
    last_step = config.num_timesteps or plan.algorithm.fewest_steps(plan.kind)
    min_updates = 0 if may_end_early else (last_step - plan.first_step) // steps_per_update
    identity = _identity_of_update(plan, network, variables).including(device)
    with tf.device(device):
        learner = Learner(algorithm, workload, device, min_updates, plan.extensions, identity)
    if network.has_activity_losses:
        warn(
            f"{Architecture.of(config).user_code()} has an activity regulariser or calls add_loss, "
            "which is ignored. Regularisers and constraints on weights are applied."
        )
    if frozen := network.batch_norm_layers():
        warn(
            f"{Architecture.of(config).user_code()} has batch normalisation "
            f"({', '.join(frozen):.200}), whose statistics stay at their first values. Use "
            "LayerNormalization, or set trainable=False on a layer that was trained before."
        )
    with reporting_torso_mismatch(config.torso):
        if plan.resumed:
            learner.restore(plan.resumed.weights, plan.resumed.optimizer)
            learner.updates = plan.resumed.updates
        elif plan.loaded:
            learner.restore(plan.loaded.weights)
    return learner


def _identity_of_update(
    plan: Plan, network: ActorCritic, variables: Sequence[tf.Variable]
) -> Identity:
    from keras_a3c.model.compiling.graphs import NOT_CACHED

    if plan.config.algorithm not in ALGORITHMS or plan.extensions.may_change_gradients:
        return NOT_CACHED
    left_out = _NOT_IN_THE_GRAPH | set(plan.algorithm.input_settings)
    settings = {name: text for name, text in plan.config.as_text().items() if name not in left_out}
    return network.identity("update", settings)._replace(variables=variables)
