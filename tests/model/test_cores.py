"""The behaviour that every core in `CORES` must have."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_a3c import Config
from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.model.cores.interface import Core
from keras_a3c.serving.export import export_policy
from keras_a3c.settings.variants import CORES
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.user_code import import_variant
from tests.lab import Lab
from tests.model.test_layers import normal
from tests.serving.session import Served

T, B, FEATURES, UNITS = 6, 3, 5, 4


def random_core(name):
    core = import_variant("core", name, CORES, Core)(UNITS)
    core.build((T, B, FEATURES))
    core.set_weights([0.5 * normal(*w.shape, seed=9 + i) for i, w in enumerate(core.weights)])
    return core


@pytest.mark.parametrize("chunk", [1, 3])
@pytest.mark.parametrize(
    ("name", "layer"), [("lstm", keras.layers.LSTM), ("gru", keras.layers.GRU)]
)
def test_a_core_equals_the_stateful_keras_layer(name, layer, chunk):
    core, keras_layer = random_core(name), layer(UNITS, return_sequences=True, stateful=True)
    keras_layer.build((B, chunk, FEATURES))
    keras_layer.set_weights(core.get_weights())
    state = tf.zeros((B, core.state_size))
    for inputs in tf.split(normal(T, B, FEATURES), T // chunk):
        outputs, state = core(inputs, tf.zeros((chunk, B), tf.bool), state)
        np.testing.assert_allclose(
            outputs, np.swapaxes(keras_layer(tf.transpose(inputs, [1, 0, 2])), 0, 1), atol=1e-6
        )


@pytest.mark.parametrize("name", CORES)
def test_the_unroll_equals_single_steps_across_resets_in_values_and_gradients(name):
    core = random_core(name)
    inputs, initial_state = normal(T, B, FEATURES), abs(normal(B, core.state_size, seed=1))
    first = normal(T, B, seed=3) < -0.5
    assert 0 < np.mean(first) < 1

    def step_by_step(inputs, first, state):
        outputs = []
        for input_t, first_t in zip(inputs, first, strict=True):
            output, state = core.step(input_t, tf.where(first_t[:, None], 0.0, state))
            outputs.append(output)
        return tf.stack(outputs), state

    def results(function):
        with tf.GradientTape() as tape:
            tape.watch([inputs, initial_state])
            outputs, state = function(inputs, first, initial_state)
            loss = tf.reduce_sum(outputs * normal(T, B, UNITS, seed=4)) + tf.reduce_sum(state**2)
        return [
            outputs,
            state,
            *tape.gradient(loss, [inputs, initial_state, *core.trainable_weights]),
        ]

    for actual, expected in zip(results(core.unroll), results(step_by_step), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * max(1, np.abs(expected).max()))


@pytest.mark.parametrize("name", CORES)
def test_the_runner_the_trainer_and_the_export_agree(name, tmp_path):
    lab = Lab("CartPole-v1", core=name, envs_per_runner=4, frame_stack=2).scramble()
    trajectory = lab.rollout.play().steps
    assert trajectory.first[1:].any() and trajectory.initial_state[0].any()
    replayed = unroll(lab.network, trajectory)
    np.testing.assert_allclose(replayed.log_probs, trajectory.log_probs, atol=1e-5)
    np.testing.assert_allclose(replayed.values, trajectory.state_values, atol=1e-5)

    served = Served(export_policy(lab.network, lab.checkpoint().info, tmp_path))
    state = trajectory.initial_state[0]
    for t, observation in enumerate(trajectory.observations["observation"]):
        outputs = served(
            "greedy", observation=observation, state=state * ~trajectory.first[t, :, None]
        )
        action_probs = outputs["probabilities"][range(4), trajectory.samples[t, :, 0].astype(int)]
        np.testing.assert_allclose(np.log(action_probs), trajectory.log_probs[t], atol=1e-5)
        np.testing.assert_allclose(outputs["value"], trajectory.state_values[t], atol=1e-5)
        state = outputs["state"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CORES)
def test_cartpole_without_velocities_is_solved_and_the_run_resumes(name):
    lab = Lab(
        "keras_a3c.envs.examples:cartpole_no_velocity", preset="cartpole_no_velocity", core=name
    )
    assert lab.train(until=lambda: lab.score(episodes=10) >= 475, every=10_240)
    folder = RunFolder(lab.save("run"))
    resumed = make_learner(make_plan(Config(run_dir="run"), None, folder))
    assert type(resumed.network.core) is type(lab.network.core)
    np.testing.assert_equal(resumed.arrays(), lab.learner.arrays())
