"""What the network sees of readings that are not tidy."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c.evaluation.averaging import averaged
from keras_a3c.model.scaling import ReadingScaler, ScalerFitter
from keras_a3c.model.weights import weights_loader, weights_vector
from keras_a3c.runtime.interface import Weights
from tests.lab import Lab


def having_seen(values, batch=256):
    scaler = ReadingScaler(values.shape[1:])
    fitter = ScalerFitter(scaler)
    for start in range(0, len(values), batch):
        fitter.absorb([values[start : start + batch]])
    return scaler


def shown(scaler, values):
    return scaler.standardize(tf.constant(values)).numpy()


USEFUL = {
    "normal": lambda random, n: random.normal(size=n),
    "two levels": lambda random, n: 2.0 * random.integers(2, size=n) - 1,
    "uniform": lambda random, n: random.uniform(-(3**0.5), 3**0.5, n),
}
EXTREMES = {
    "a code": lambda random, n: np.full(n, 65_535.0),
    "two codes": lambda random, n: random.choice([-9999, 1e9], n),
    "blow-ups": lambda random, n: 10 ** random.uniform(2, 12, n) * random.choice([-1, 1], n),
}
POWERS = st.floats(-12, 12).map(lambda power: 10**power)


@given(
    st.sampled_from(sorted(USEFUL)),
    st.sampled_from(sorted(EXTREMES)),
    st.sampled_from([0, 0.001, 0.02, 0.08]),
    POWERS,
    POWERS,
    st.sampled_from([-1, 1]),
)
@example("two levels", "a code", 0.4, 1.0, 1.0, 1)
@example("normal", "blow-ups", 0.02, 1.0, 1e12, 1)
@example("normal", "a code", 0.02, 1e-12, 1e-12, -1)
def test_a_reading_looks_the_same_in_any_unit_and_beside_extremes_and_constants(
    useful, extremes, share, unit, shift, sign
):
    random, count = np.random.default_rng(0), 1024
    tidy, is_extreme = USEFUL[useful](random, count), random.random(count) < share
    offset = sign * min(shift, 1e13 * unit)  # beyond that, float64 itself loses the reading
    raw = offset + unit * np.where(is_extreme, EXTREMES[extremes](random, count), tidy)
    values = np.column_stack([raw, np.full(count, offset)])
    scaler = having_seen(values)
    seen = shown(scaler, values + np.array([0, 1e-3 * abs(offset)]))
    np.testing.assert_allclose(seen[~is_extreme, 0], tidy[~is_extreme], atol=0.25)
    assert np.all(np.abs(seen[is_extreme, 0]) > 5) and np.abs(seen).max() < 10.001
    assert not seen[:, 1].any()  # the constant has drifted


def test_tidy_readings_are_standardised_by_all_that_was_seen_and_not_only_the_latest():
    random = np.random.default_rng(0)
    values = random.normal(np.linspace(0, 6, 40_000)[:, None], [1, 20], (40_000, 2))
    centre, scale = having_seen(values).centre_and_scale()
    np.testing.assert_allclose((centre - values.mean(0)) / values.std(0), 0, atol=0.08)
    np.testing.assert_allclose(scale, values.std(0), rtol=0.05)


def test_an_event_too_rare_for_the_sample_still_stands_out():
    flags = np.zeros((100_000, 1), np.float32)
    flags[50_000] = 1
    off, on = shown(having_seen(flags, 5000), np.float32([[0], [1]]))[:, 0]
    assert abs(off) < 0.1 and on > 5


def test_a_heavy_tail_leaves_the_middle_readable_and_keeps_its_order():
    values = np.sort(np.random.default_rng(0).lognormal(0, 2, 4000))[:, None]
    seen = shown(having_seen(values, 4000), values)[:, 0]
    assert seen[3000] - seen[1000] > 0.3 and np.all(np.diff(seen) >= 0) and seen[-4] > seen[-40]


@pytest.mark.parametrize("share", [0.03, 0.15])
def test_a_sensor_that_idles_with_noise_keeps_its_working_range(share):
    random = np.random.default_rng(0)
    forces = np.where(random.random(4000) < share, random.uniform(20, 100, 4000), 0)
    scaler = having_seen((forces + random.normal(0, 0.001, 4000))[:, None])
    assert np.all(np.diff(shown(scaler, np.float64([[0], [20], [50], [100]]))[:, 0]) > 0.7)


def test_a_frequent_code_does_not_flatten_a_temperature():
    random = np.random.default_rng(0)
    values = np.where(random.random(4000) < 0.3, -999, random.normal(20, 10, 4000))
    centre, scale = having_seen(values[:, None]).centre_and_scale()
    assert (centre[0], scale[0]) == pytest.approx((20, 10), abs=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constants_rounding_error_is_not_magnified(dtype):
    other = np.random.default_rng(0).uniform(0, 0.5, (1000, 1)).astype(dtype)
    values = (other + dtype(0.3)) - other
    assert np.ptp(values) and not shown(having_seen(values), values + dtype(0.001)).any()


def test_stored_weights_carry_on_with_their_scaling():
    random = np.random.default_rng(0)
    scaler = having_seen(np.column_stack([1.7e9 + random.normal(0, 3, 9000), np.full(9000, 0.1)]))
    assert ScalerFitter(scaler).absorb([np.tile([1.7e9, 0.1], (400, 1))])
    centre, scale = scaler.centre_and_scale()
    assert centre == pytest.approx([1.7e9, 0.1], abs=0.2) and scale == pytest.approx(
        [3, 0], rel=0.08
    )


def test_the_weights_that_are_published_have_each_new_fit():
    lab = Lab("tests.tasks:Spaced", env_kwargs={"kind": "many"}, join_entries=False).scramble()
    before = lab.learner.weights[lab.learner.scaler_places]
    lab.learn(lab.rollout.play())
    np.testing.assert_array_equal(lab.learner.weights, weights_vector(lab.network))
    assert not np.array_equal(before, lab.learner.weights[lab.learner.scaler_places])


def test_averaged_weights_keep_a_timestamps_seconds():
    lab = Lab("tests.sensor_envs:Clock", lstm_units=0).scramble()
    [scaler], latest = lab.network.encoder.scalers.values(), lab.learner.weights
    before, places = scaler.centre_and_scale(), lab.learner.scaler_places
    average = averaged(Weights(0, 70, latest * 0.9), Weights(0, 100, latest), 50, places)
    weights_loader(lab.network)(average.vector)
    np.testing.assert_equal(scaler.centre_and_scale(), before)
    assert len(places) == 1 + 6 + 2 + 2 and not np.array_equal(average.vector, latest)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("Clock", {}),
        ("Clock", {"dtype": "int64"}),
        ("Nanometres", {}),
        ("Echo", {}),
        ("Settings", {}),
    ],
)
def test_an_agent_learns_from_real_readings(name, kwargs):
    settings = {"lstm_units": 0, "num_timesteps": 8000, "env_kwargs": kwargs}
    lab = Lab(f"tests.sensor_envs:{name}", **settings).train()
    assert lab.score(episodes=20) > 9.5


def test_a_drift_in_what_never_varied_changes_nothing():
    run = Lab("tests.sensor_envs:Settings", lstm_units=0).scramble().save("run")
    steady, drifted = (
        keras_a3c.evaluate(run, greedy=False, env_kwargs={"drift": drift}) for drift in (0, 0.001)
    )
    assert steady == drifted and len(set(steady.scores)) > 1
