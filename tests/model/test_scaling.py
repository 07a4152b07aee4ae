"""Robust scaling of observations that have outliers, constants, large offsets or tiny units."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c.model.scaling import RobustScaler, ScalerFitter
from keras_a3c.model.weights import weights_loader, weights_vector
from keras_a3c.runtime.interface import Weights
from keras_a3c.training.selection.averaging import averaged
from tests.lab import Lab


def fitted_scaler(values, batch=256):
    scaler = RobustScaler(values.shape[1:])
    fitter = ScalerFitter(scaler)
    for start in range(0, len(values), batch):
        fitter.update([values[start : start + batch]])
    return scaler


def standardize(scaler, values):
    return scaler.standardize(tf.constant(values)).numpy()


SIGNALS = {
    "normal": lambda random, n: random.normal(size=n),
    "two levels": lambda random, n: 2.0 * random.integers(2, size=n) - 1,
    "uniform": lambda random, n: random.uniform(-(3**0.5), 3**0.5, n),
}
OUTLIERS = {
    "one error code": lambda random, n: np.full(n, 65_535.0),
    "two error codes": lambda random, n: random.choice([-9999, 1e9], n),
    "blow-ups": lambda random, n: 10 ** random.uniform(2, 12, n) * random.choice([-1, 1], n),
}
MAGNITUDES = st.floats(-12, 12).map(lambda power: 10**power)


@given(
    st.sampled_from(sorted(SIGNALS)),
    st.sampled_from(sorted(OUTLIERS)),
    st.sampled_from([0, 0.001, 0.02, 0.08]),
    MAGNITUDES,
    MAGNITUDES,
    st.sampled_from([-1, 1]),
)
@example("two levels", "one error code", 0.4, 1.0, 1.0, 1)
@example("normal", "blow-ups", 0.02, 1.0, 1e12, 1)
@example("normal", "one error code", 0.02, 1e-12, 1e-12, -1)
def test_a_feature_is_scaled_alike_in_any_unit_and_despite_outliers_and_constants(
    signal, outliers, fraction, unit, shift, sign
):
    random, count = np.random.default_rng(0), 1024
    clean, is_outlier = SIGNALS[signal](random, count), random.random(count) < fraction
    offset = sign * min(shift, 1e13 * unit)  # a larger offset would round the signal away
    raw = offset + unit * np.where(is_outlier, OUTLIERS[outliers](random, count), clean)
    values = np.column_stack([raw, np.full(count, offset)])
    scaler = fitted_scaler(values)
    scaled = standardize(scaler, values + np.array([0, 1e-3 * abs(offset)]))
    np.testing.assert_allclose(scaled[~is_outlier, 0], clean[~is_outlier], atol=0.25)
    assert np.all(np.abs(scaled[is_outlier, 0]) > 5) and np.abs(scaled).max() < 10.001
    assert not scaled[:, 1].any()  # the constant feature stays 0, although its value has drifted


def test_the_centre_and_scale_reflect_all_observations_and_not_only_the_latest():
    random = np.random.default_rng(0)
    values = random.normal(np.linspace(0, 6, 40_000)[:, None], [1, 20], (40_000, 2))
    centre, scale = fitted_scaler(values).centre_and_scale()
    np.testing.assert_allclose((centre - values.mean(0)) / values.std(0), 0, atol=0.08)
    np.testing.assert_allclose(scale, values.std(0), rtol=0.05)


def test_an_event_too_rare_for_the_sample_still_stands_out():
    flags = np.zeros((100_000, 1), np.float32)
    flags[50_000] = 1
    off, on = standardize(fitted_scaler(flags, 5000), np.float32([[0], [1]]))[:, 0]
    assert abs(off) < 0.1 and on > 5


def test_a_heavy_tail_does_not_flatten_the_middle_values_and_keeps_its_order():
    values = np.sort(np.random.default_rng(0).lognormal(0, 2, 4000))[:, None]
    scaled = standardize(fitted_scaler(values, 4000), values)[:, 0]
    assert (
        scaled[3000] - scaled[1000] > 0.3
        and np.all(np.diff(scaled) >= 0)
        and scaled[-4] > scaled[-40]
    )


@pytest.mark.parametrize("fraction", [0.03, 0.15])
def test_a_sensor_that_idles_with_noise_keeps_its_working_range(fraction):
    random = np.random.default_rng(0)
    forces = np.where(random.random(4000) < fraction, random.uniform(20, 100, 4000), 0)
    scaler = fitted_scaler((forces + random.normal(0, 0.001, 4000))[:, None])
    assert np.all(np.diff(standardize(scaler, np.float64([[0], [20], [50], [100]]))[:, 0]) > 0.7)


def test_a_frequent_error_code_does_not_flatten_a_temperature():
    random = np.random.default_rng(0)
    values = np.where(random.random(4000) < 0.3, -999, random.normal(20, 10, 4000))
    centre, scale = fitted_scaler(values[:, None]).centre_and_scale()
    assert (centre[0], scale[0]) == pytest.approx((20, 10), abs=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constants_rounding_error_is_not_magnified(dtype):
    other = np.random.default_rng(0).uniform(0, 0.5, (1000, 1)).astype(dtype)
    values = (other + dtype(0.3)) - other
    assert np.ptp(values) and not standardize(fitted_scaler(values), values + dtype(0.001)).any()


def test_a_fitter_without_a_stored_sample_continues_from_the_scalers_weights():
    random = np.random.default_rng(0)
    scaler = fitted_scaler(np.column_stack([1.7e9 + random.normal(0, 3, 9000), np.full(9000, 0.1)]))
    assert ScalerFitter(scaler).update([np.tile([1.7e9, 0.1], (400, 1))])
    centre, scale = scaler.centre_and_scale()
    assert centre == pytest.approx([1.7e9, 0.1], abs=0.2)
    assert scale == pytest.approx([3, 0], rel=0.08)


def test_the_published_weights_include_each_new_fit():
    settings = {"algorithm": "a2c", "lstm_units": 0, "envs_per_runner": 2, "join_entries": False}
    lab = Lab("tests.tasks:Spaced", env_kwargs={"kind": "many"}, **settings).scramble()
    before = lab.learner.weights[lab.learner.scaler_indices]
    lab.learn(lab.rollout.play())
    np.testing.assert_array_equal(lab.learner.weights, weights_vector(lab.network))
    assert not np.array_equal(before, lab.learner.weights[lab.learner.scaler_indices])


def test_averaging_weights_leaves_the_scalers_centre_exact():
    lab = Lab("tests.sensor_envs:Clock", lstm_units=0).scramble()
    [scaler], latest = lab.network.encoder.scalers.values(), lab.learner.weights
    before, places = scaler.centre_and_scale(), lab.learner.scaler_indices
    average = averaged(Weights(0, 70, latest * 0.9), Weights(0, 100, latest), 50, places)
    weights_loader(lab.network)(average.vector)
    np.testing.assert_equal(scaler.centre_and_scale(), before)
    assert len(places) == 1 + 6 + 2 + 2 and not np.array_equal(average.vector, latest)


@pytest.mark.slow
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
def test_an_agent_learns_from_badly_scaled_observations(name, kwargs):
    settings = {"lstm_units": 0, "num_timesteps": 8000, "env_kwargs": kwargs}
    lab = Lab(f"tests.sensor_envs:{name}", **settings).train()
    assert lab.score(episodes=20) > 9.5


def test_a_drift_in_a_feature_that_never_varied_changes_no_score():
    run = Lab("tests.sensor_envs:Settings", lstm_units=0).scramble().save("run")
    steady, drifted = (
        keras_a3c.evaluate(run, greedy=False, env_kwargs={"drift": drift}) for drift in (0, 0.001)
    )
    assert steady == drifted and len(set(steady.scores)) > 1


@pytest.mark.parametrize(("remaining", "shrinks"), [(1.0, True), (0.3, False)])
def test_late_in_a_run_a_scale_can_grow_but_not_shrink(remaining, shrinks):
    noise, scaler = np.random.default_rng(0).normal(size=(50_000, 3)), RobustScaler((3,))
    (fitter := ScalerFitter(scaler)).update([noise[:1000] * [1, 1, 0]])
    fitter.update([noise * [0.2, 5, 1]], remaining)
    expected = [0.24 if shrinks else 1, 5, 1]
    np.testing.assert_allclose(scaler.centre_and_scale()[1], expected, rtol=0.15)
