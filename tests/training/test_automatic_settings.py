"""The settings that are chosen by the simulator's speed."""

import time

import pytest

from keras_a3c import Config
from keras_a3c.envs.checks.probe import ProbeBudget, ProbeResult
from keras_a3c.envs.checks.timing import Timing
from keras_a3c.training.planning.plan import make_plan
from keras_a3c.training.workers import _most_evaluators, _runners_niceness
from tests.tasks import Counter

CHEAP, MIDDLING, SLOW = 2e-5, 5e-4, 0.05


@pytest.fixture
def plan_for(monkeypatch):
    """Plans a run on four cores, as if a step took `seconds`."""
    for module in ("training.planning.automatic_settings", "settings.defaults", "training.workers"):
        monkeypatch.setattr(f"keras_a3c.{module}.available_cores", lambda: 4)

    def plan(seconds, cpu_share=1.0, env_id="CartPole-v1", **settings):
        timing = Timing(1, seconds, [seconds], [cpu_share * seconds])
        probed = ProbeResult(timing=timing, uses_global_random=False)
        monkeypatch.setattr("keras_a3c.training.planning.plan.Probe.play", lambda _: probed)
        return make_plan(Config(env_id=env_id, **settings), None, None, None)

    return plan


def test_no_timing_changes_a_run_whose_simulator_is_not_slow(plan_for):
    assert plan_for(CHEAP).config == plan_for(MIDDLING).config


def test_a_step_is_timed_by_the_clock_only_if_it_waits_of_its_own_accord(monkeypatch):
    def cost_of(step):
        timing = Timing()
        for _ in range(9):
            with timing.adding(1):
                step()
        return timing.cost

    clock = iter(range(10**6))  # as on a machine so busy that every step takes a second
    monkeypatch.setattr("keras_a3c.envs.checks.timing.time.perf_counter", lambda: next(clock))
    assert cost_of(lambda: sum(range(100))) < 0.1 and cost_of(lambda: time.sleep(0.001)) == 1


def test_a_slow_simulator_gets_replay_and_frequent_statistics_and_is_told_why(plan_for):
    plan = plan_for(SLOW)
    assert (plan.config.algorithm, plan.config.stats_interval) == ("sac", 1000)
    assert plan.choice_notes == [
        "chosen because the environment makes 20 steps a second: --algorithm=sac "
        "--stats_interval=1000"
    ]


def test_only_quick_runners_that_leave_the_trainer_no_core_give_way_to_it(plan_for):
    cases = (CHEAP, 4), (CHEAP, 3), (SLOW, 4)
    assert [_runners_niceness(plan_for(x, num_runners=n)) for x, n in cases] == [10, 0, 0]


def test_a_simulator_that_waits_gets_more_runners_and_evaluators_than_cores(plan_for):
    plans = [plan_for(SLOW, share) for share in (1, 0.01)]
    assert [(x.config.num_runners, _most_evaluators(x)) for x in plans] == [(4, 4), (8, 8)]
    assert _most_evaluators(plan_for(SLOW, num_runners=8)) == 4


@pytest.mark.parametrize(("cores", "runners"), [(12, 12), (64, 16)])
def test_a_slow_simulator_gets_a_runner_for_each_core(plan_for, monkeypatch, cores, runners):
    module = "keras_a3c.training.planning.automatic_settings"
    monkeypatch.setattr(f"{module}.available_cores", lambda: cores)
    config = plan_for(SLOW).config
    assert (config.num_runners, config.envs_per_runner) == (runners, 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "ppo"},
        {"num_epochs": 3},
        {"entropy_coef": 0.1},
        {"core": "gru"},
        {"env_id": "tests.training.test_automatic_settings:Unbounded"},
    ],
)
def test_ppo_stays_where_it_is_implied_or_needed_with_a_smaller_batch(plan_for, settings):
    config = plan_for(SLOW, **settings).config
    assert (config.algorithm, config.num_runners, config.envs_per_runner) == ("ppo", 4, 2)


def test_no_timing_changes_a_preset(plan_for):
    configs = [plan_for(seconds, preset="memory").config for seconds in (CHEAP, MIDDLING, SLOW)]
    assert configs[0] == configs[1] == configs[2]


@pytest.mark.parametrize("seconds", [CHEAP, SLOW])
def test_a_flag_overrides_any_choice(plan_for, seconds):
    given = {"num_runners": 3, "envs_per_runner": 5, "stats_interval": 7777}
    assert vars(plan_for(seconds, 0.01, **given).config).items() >= given.items()


def test_a_curriculum_keeps_a_fixed_length():
    config = Config(env_id="tests.scored_envs:Lessons", algorithm="ppo")
    assert make_plan(config, None, None, ProbeBudget(5, 60, 0)).config.num_timesteps == 500_000


def test_the_first_step_is_left_out_of_the_timing():
    plan = make_plan(Config(env_id="CartPole-v1"), None, None, ProbeBudget(1, 0, 0))
    assert (plan.probed.steps, plan.probed.timing.agent_steps) == (2, 1)


class Unbounded(Counter):
    action_space = Counter.observation_space
