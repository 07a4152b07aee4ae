"""The whole network: resets, frame stacking, input encoding, torsos and seeding."""

import numpy as np
import pytest
import tensorflow as tf

from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.on_policy import unroll
from keras_a3c.model.compiling.tracing import TracedOnce
from keras_a3c.training.learner_setup import make_learner
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.tasks import SPACES, Counter

# Each kind of space costs a trace and a compilation. These kinds overlap most with the others.
SLOW_KINDS = ("binary", "masked", "many", "readings")
KINDS = [pytest.param(k, marks=pytest.mark.slow) if k in SLOW_KINDS else k for k in SPACES]


def test_each_episode_starts_from_a_zero_state_and_leaves_the_other_environment_alone():
    lab = Lab(
        "tests.tasks:Counter", [Counter(3), Counter(5)], num_local_steps=8, frame_stack=2
    ).scramble()
    for _ in range(2):  # by then, both current episodes began after the weights were scrambled
        trajectory = lab.rollout.play().steps
    # The reference starts from a zero state, is never reset, and observes 0, 1, 2, 3, 4.
    state, expected = tf.zeros((1, lab.network.state_size)), []
    for count in range(5):
        observation = {"observation": tf.constant([[float(count)]])}
        decision = lab.network.decide(observation, tf.constant([False]), state, tf.zeros((1, 2)))
        state = decision.state
        expected.append(float(decision.value[0]))
    counts = trajectory.observations["observation"][..., 0].astype(int)
    np.testing.assert_array_equal(trajectory.first, counts == 0)
    np.testing.assert_allclose(trajectory.state_values, np.take(expected, counts), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_trainers_unroll_reproduces_the_runners_log_probs_and_values(kind):
    settings = {"env_kwargs": {"kind": kind}, "envs_per_runner": 4, "num_local_steps": 8} | SPACES[
        kind
    ][2]
    lab = Lab("tests.tasks:Spaced", **settings).scramble()
    trajectory = lab.rollout.play().steps
    assert not trajectory.first[0].all() and trajectory.first[1:].any()
    unrolled = TracedOnce(lambda t: unroll(lab.network, t), jit_compile=lab.network.suits_xla)(
        trajectory
    )
    # A squashed Gaussian's standard deviation can be e^-5, which magnifies rounding errors.
    tolerance = 5e-4 if lab.config.squash_actions else 1e-5
    np.testing.assert_allclose(unrolled.log_probs, trajectory.log_probs, atol=tolerance)
    np.testing.assert_allclose(unrolled.values, trajectory.state_values, atol=1e-5)


def test_stacked_frames_are_oldest_first_and_never_cross_episodes():
    settings = {"frame_stack": 3, "normalize_observations": False, "num_local_steps": 3}
    lab = Lab("tests.tasks:Counter", [Counter(5)], **settings)
    trajectories = [lab.rollout.play().steps for _ in range(3)]
    stacks = [
        lab.network.encode(t.observations, t.first, t.initial_state[0], t.samples)["observation"]
        for t in trajectories
    ]
    episode = [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]]
    np.testing.assert_array_equal(np.concatenate(stacks)[:, 0], episode + episode[:4])


@pytest.mark.parametrize(
    ("kind", "name", "method"),
    [
        ("screen", "observation", "subtract_background"),
        ("masked", "observation_position", "standardize"),
    ],
)
def test_images_lose_their_background_and_vectors_are_standardised(kind, name, method):
    lab = Lab("tests.tasks:Spaced", env_kwargs={"kind": kind}, envs_per_runner=2).scramble()
    played = lab.rollout.play().steps
    inputs = lab.network.encode(
        played.observations, played.first, played.initial_state[0], played.samples
    )
    normalize = getattr({**lab.network.statistics(), **lab.network.encoder.scalers}[name], method)
    np.testing.assert_array_equal(inputs[name], normalize(np.float32(played.observations[name])))


@pytest.mark.parametrize(
    ("env_id", "settings", "scales"),
    [
        ("Blackjack-v1", {}, [32**0.5, 11**0.5, 2**0.5]),
        ("Blackjack-v1", {"scale_one_hots": False}, [1, 1, 1]),
        ("FrozenLake-v1", {}, [1]),
    ],
)
def test_one_hot_inputs_are_scaled_to_a_mean_square_of_one(env_id, settings, scales):
    lab = Lab(env_id, envs_per_runner=2, num_local_steps=2, **settings)
    played = lab.rollout.play().steps
    inputs = lab.network.encode(
        played.observations, played.first, played.initial_state[0], played.samples
    )
    for (name, encoded), scale in zip(inputs.items(), scales, strict=True):
        expected = scale * np.eye(encoded.shape[-1])[played.observations[name]]
        np.testing.assert_allclose(encoded, expected, rtol=1e-6)


def test_the_original_preset_builds_four_convolutions_and_an_lstm_of_32():
    network = Lab("PongDeterministic-v4", preset="original").network
    convolutions = [(3, 3, 1, 32), (3, 3, 32, 32), (3, 3, 32, 32), (3, 3, 32, 64)]
    lstm, heads = [(3 * 3 * 64, 4 * 32), (32, 4 * 32)], [(32, 6), (32, 1)]
    assert [
        tuple(w.shape) for w in network.weights if len(w.shape) > 1
    ] == convolutions + lstm + heads


def test_a_users_torso_gets_floats_in_the_spaces_structure_without_the_mask():
    def torso_of(kind):
        settings = {
            "env_kwargs": {"kind": kind},
            "envs_per_runner": 2,
            "torso_kwargs": {"units": 7},
        }
        return Lab(
            "tests.tasks:Spaced", torso="tests.tasks:dense_torso", **settings
        ).network.torso.layer.layer

    masked, nested = torso_of("masked"), torso_of("nested")
    assert (list(masked.space), masked.dense.units) == (["position"], 7)
    assert masked.seen["position"] == ((3,), "float32") and len(masked.seen) == 1
    assert nested.seen["Camera"] == ((3, 16, 16), "float32")
    assert nested.seen["arm joints"][1]["grip"] == ((), "float32")


@pytest.mark.parametrize(
    ("torso", "message"),
    [
        ("tests.tasks:dense_torse", "Did you mean dense_torso"),
        ("builtins:str", "not a Keras layer"),
    ],
)
def test_an_invalid_torso_is_refused_with_the_reason(torso, message):
    with pytest.raises(ConfigError, match=message):
        Lab("CartPole-v1", torso=torso)


def test_the_seed_alone_fixes_the_initial_weights():
    configs = [Config(env_id="CartPole-v1", seed=seed) for seed in (1, 1, 2)]
    a, b, c = (make_learner(make_plan(config, None, None)).weights for config in configs)
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_repeated_calls_trace_a_function_only_once():
    traces = []
    function = TracedOnce(lambda x: traces.append(x) or x["a"] + 1, jit_compile=False)
    assert [float(function({"a": np.float32(n)})) for n in range(3)] == [1, 2, 3]
    assert len(traces) == 1


@pytest.mark.parametrize("trainable", [True, False])
def test_batch_normalisation_that_would_never_be_updated_is_named(trainable, capsys):
    torso = {"torso": "tests.user_envs:normalising_torso", "torso_kwargs": {"trainable": trainable}}
    Lab("CartPole-v1", **torso)
    assert ("batch normalisation (by_batch)" in capsys.readouterr().err) == trainable
