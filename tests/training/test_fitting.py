"""The settings that are chosen by the simulator's speed."""

import time

import pytest
from gymnasium import spaces

from keras_a3c import Config
from keras_a3c.algorithms.on_policy.ppo import PPO
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import ProbeBudget, ProbeResult
from keras_a3c.envs.checks.timing import Timing
from keras_a3c.training.planning.plan import make_plan
from tests.tasks import Counter

CHEAP, MIDDLING, DEAR = 2e-5, 5e-4, 0.05


@pytest.fixture
def plan_for(monkeypatch):
    """Plans a run on four cores, as if a step took `seconds`."""
    for module in ("training.planning.automatic_settings", "settings.defaults"):
        monkeypatch.setattr(f"keras_a3c.{module}.available_cores", lambda: 4)

    def plan(seconds, cpu_share=1.0, env_id="CartPole-v1", found=None, slowness=1.0, **settings):
        timing = Timing(1, seconds, cpu_share * seconds, [slowness])
        findings = ProbeResult(timing=timing, **(found or {}))
        monkeypatch.setattr("keras_a3c.training.planning.plan.Probe.play", lambda _: findings)
        return make_plan(Config(env_id=env_id, **settings), None, None, None)

    return plan


def test_a_cheap_environment_leaves_cores_to_the_trainer_and_keeps_the_batch(plan_for):
    cheap, middling = plan_for(CHEAP).config, plan_for(MIDDLING).config
    assert (cheap.num_runners, middling.num_runners) == (2, 4)
    assert cheap.envs_per_runner == 2 * middling.envs_per_runner
    assert cheap.algorithm == middling.algorithm == "ppo"


def test_a_trainer_that_would_wait_takes_more_and_smaller_gradient_steps(plan_for):
    def update_of(seconds, **settings):
        config = plan_for(seconds, **settings).config
        own = PPO.Settings(config)
        return own.num_epochs, own.num_minibatches, config.learning_rate

    assert update_of(CHEAP) == update_of(MIDDLING, num_epochs=2) == (2, 2, 0.003)
    assert update_of(MIDDLING) == (4, 4, 0.002)
    assert plan_for(MIDDLING).fit_notes[0].endswith("2,000 steps a second: --num_epochs=4")
    cut_off = [Episode(number, number, 500, True, {}) for number in range(4)]
    assert update_of(MIDDLING, found={"episodes": cut_off}) == (2, 2, 0.003)


@pytest.mark.parametrize("seconds", [CHEAP, MIDDLING])
@pytest.mark.parametrize("slowness", [0.1, 6])
def test_a_machine_that_is_slower_or_quicker_throughout_makes_the_same_choices(
    plan_for, seconds, slowness
):
    assert plan_for(seconds * slowness, slowness=slowness).config == plan_for(seconds).config


def test_a_slow_simulator_gets_replay_and_frequent_statistics_and_is_told_why(plan_for):
    plan = plan_for(DEAR)
    assert (plan.config.algorithm, plan.config.stats_interval) == ("sac", 1000)
    assert plan.fit_notes == [
        "chosen because the environment makes 20 steps a second: --algorithm=sac "
        "--stats_interval=1000"
    ]


@pytest.mark.parametrize(
    ("limit", "early_endings", "settings", "gamma"),
    [
        (40, 2, {}, 0.95),
        (4, 2, {}, 0.9),
        (1000, 2, {}, 0.995),
        (40, 0, {}, 0.995),
        (40, 2, {"gamma": 0.999}, 0.999),
    ],
)
def test_the_horizon_fits_a_short_time_limit_before_which_episodes_end(
    plan_for, limit, early_endings, settings, gamma
):
    episodes = [Episode(0, 0, limit, True, {}), *[Episode(0, 0, 3, False, {})] * early_endings]
    plan = plan_for(DEAR, found={"episodes": episodes, "episode_limit": limit}, **settings)
    assert plan.config.gamma == gamma


@pytest.mark.parametrize(("settings", "found"), [({}, 12), ({"algorithm": "ppo"}, None)])
def test_a_dear_simulators_time_limit_is_found_although_random_play_ends_sooner(settings, found):
    config = Config(env_id=f"{__name__}:Tightrope", **settings)
    findings = make_plan(config, None, None, ProbeBudget(6, 60, 0)).findings
    assert (findings.episode_limit, findings.steps) == (found, 6)


def test_a_simulator_that_waits_gets_more_runners_than_cores(plan_for):
    assert [plan_for(DEAR, share).config.num_runners for share in (1, 0.01)] == [4, 8]


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "ppo"},
        {"num_epochs": 3},
        {"entropy_coef": 0.1},
        {"core": "gru"},
        {"env_id": "tests.training.test_fitting:Unbounded"},
    ],
)
def test_ppo_stays_where_it_is_implied_or_needed_with_a_smaller_batch(plan_for, settings):
    config = plan_for(DEAR, **settings).config
    assert (config.algorithm, config.num_runners, config.envs_per_runner) == ("ppo", 4, 2)


@pytest.mark.parametrize("settings", [{"synchronous": True}, {"preset": "memory"}])
def test_no_timing_changes_a_synchronous_run_or_a_preset(plan_for, settings):
    configs = [plan_for(seconds, **settings).config for seconds in (CHEAP, MIDDLING, DEAR)]
    assert configs[0] == configs[1] == configs[2]


@pytest.mark.parametrize("seconds", [CHEAP, DEAR])
def test_a_flag_overrides_any_choice(plan_for, seconds):
    given = {"num_runners": 3, "envs_per_runner": 5, "stats_interval": 7777}
    assert vars(plan_for(seconds, 0.01, **given).config).items() >= given.items()


def test_a_curriculum_keeps_a_fixed_length():
    config = Config(env_id="tests.scored_envs:Lessons", algorithm="ppo")
    assert make_plan(config, None, None, ProbeBudget(5, 60, 0)).config.num_timesteps == 500_000


def test_the_first_step_is_left_out_of_the_timing():
    plan = make_plan(Config(env_id="CartPole-v1"), None, None, ProbeBudget(1, 0, 0))
    assert (plan.findings.steps, plan.findings.timing.agent_steps) == (2, 1)


class Tightrope(Counter):
    """An episode ends when the action changes, and is cut off after 12 steps."""

    action_space = spaces.Discrete(100)

    def reset(self, **kwargs):
        self.actions = []
        return super().reset(**kwargs)

    def step(self, action):
        time.sleep(0.006)
        self.actions.append(int(action))
        return self.array, 1.0, len(set(self.actions)) > 1, len(self.actions) == 12, {}


class Unbounded(Counter):
    action_space = Counter.observation_space
