"""A step's cost, on a simulated clock."""

import types

import pytest

from keras_a3c.envs.checks import timing


@pytest.mark.parametrize("slowness", [0.5, 3])
def test_the_scaled_cost_ignores_the_machines_speed_and_one_interrupted_measurement(
    monkeypatch, slowness
):
    now, measured = [0.0], iter([100, 1, 1, 1])

    def calculate():
        now[0] += (seconds := next(measured) * slowness * timing._REFERENCE_SECONDS)
        return seconds

    clock = types.SimpleNamespace(perf_counter=lambda: now[0], process_time=lambda: now[0])
    monkeypatch.setattr(timing, "time", clock)
    monkeypatch.setattr(timing, "_time_fixed_calculation", calculate)
    steps = timing.Timing()
    for _ in range(100):
        with steps.adding(agent_steps=2):
            now[0] += 0.002 * slowness
    assert steps.seconds == pytest.approx(0.2 * slowness)
    assert steps.reference_step_seconds == pytest.approx(0.001)
