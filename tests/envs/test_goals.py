"""How goal tasks are recognised, checked, and asked for rewards."""

import json

import numpy as np
import psutil
import pytest

from keras_a3c import Config, ConfigError, TrainingError
from keras_a3c.cli import check
from keras_a3c.envs.checks.probe import ProbeBudget
from keras_a3c.envs.goals import GoalMethods
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.settings.algorithm_settings import setting_values
from keras_a3c.training.planning.plan import make_plan
from tests.goal_envs import WalkByNumbers

BRIEFLY = ProbeBudget(steps=120, seconds=30, fatal_steps=120)


def plan_of(task, env_kwargs=None, budget=BRIEFLY, **settings):
    config = Config(env_id=f"tests.goal_envs:{task}", env_kwargs=env_kwargs or {}, **settings)
    return make_plan(config, None, None, budget)


@pytest.mark.parametrize(
    ("task", "env_kwargs"),
    [
        ("Walk", {"goals": [2, 9], "goal_ends": True, "crash_at": 3}),
        ("WalkWithNestedGoals", {}),
        ("WalkByNumbers", {}),
        ("walks", {"mode": "SyncVectorEnv"}),
        ("walks", {"mode": "AsyncVectorEnv"}),
    ],
)
def test_sac_relabels_a_goal_task_by_default(task, env_kwargs):
    plan = plan_of(task, env_kwargs, algorithm="sac")
    assert setting_values(plan.config)["hindsight"] and plan.goals


def test_replay_keeps_the_numbers_of_info_that_compute_reward_reads():
    assert setting_values(plan_of("WalkUphill", algorithm="sac").config)["hindsight_info"] == (
        "effort",
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("other rewards", "step paid -1 where compute_reward gives -2"),
        ("info", "compute_reward needs more of info than its single numbers"),
        ("one at a time", r"has to take a batch of goals.*shape \(\) for .*axis=-1"),
        ("own goal", "same rewards whatever its argument desired_goal is"),
    ],
)
def test_a_compute_reward_that_would_mislead_is_refused_at_the_start(fault, message):
    with pytest.raises(ConfigError, match=f"{message}.* --nohindsight"):
        plan_of("FaultyWalk", {"fault": fault}, algorithm="sac")


@pytest.mark.parametrize("settings", [{}, {"algorithm": "sac", "hindsight": False}])
def test_without_hindsight_compute_reward_does_not_matter(settings):
    assert plan_of("FaultyWalk", {"fault": "info"}, **settings).goals is None


def test_a_desired_goal_that_would_round_an_achieved_one_is_refused():
    with pytest.raises(ConfigError, match="cannot hold every value of observation_achieved_goal"):
        plan_of("WalkToAWholeNumber", algorithm="sac")


def test_a_batch_of_one_goal_may_get_a_reward_with_no_axis():
    env = WalkByNumbers()
    env_spaces = EnvSpaces(env.observation_space, env.action_space)
    methods = GoalMethods(env_spaces, lambda name: getattr(env, name, None))
    assert methods([np.array([3])], [np.array([4])])[0].tolist() == [-1]


def test_hindsight_refuses_entries_that_are_joined():
    with pytest.raises(ConfigError, match="--hindsight cannot be used with --join_entries"):
        plan_of("Walk", budget=None, algorithm="sac", join_entries=True)


def test_check_says_that_a_task_has_goals_and_whether_they_can_be_used(capsys, monkeypatch):
    monkeypatch.setattr("keras_a3c.envs.checks.probe.ON_REQUEST", BRIEFLY)
    monkeypatch.setattr("keras_a3c.training.planning.probe.rendering_warnings", lambda *_: [])
    check.run(["tests.goal_envs:Walk"], {})
    assert "Goals: yes. --algorithm=sac learns them with hindsight" in capsys.readouterr().out
    check.run(["tests.goal_envs:FaultyWalk"], {"env_kwargs": {"fault": "info"}, "json": True})
    report = json.loads(capsys.readouterr().out)
    assert report["goals"] and "needs more of info" in report["goal_fault"]


def test_the_process_that_computes_rewards_is_replaced_when_it_dies(capsys):
    goals, others = plan_of("Walk", budget=None, algorithm="sac").goals, psutil.Process().children()
    pair = [np.float32([[1], [2]])], [np.float32([[1], [3]])]
    goals.start()
    [child] = set(psutil.Process().children()) - set(others)
    child.kill()
    assert goals(*pair)[0].tolist() == [0, -1]
    assert "its process was killed by SIGKILL" in capsys.readouterr().err
    goals.close()
    assert set(psutil.Process().children()) <= set(others)


def test_a_compute_reward_that_keeps_failing_ends_the_run_with_its_traceback():
    goals = plan_of("FaultyWalk", {"fault": "info"}, budget=None, algorithm="sac").goals
    with pytest.raises(TrainingError, match=r'(?s)compute_reward of .* failed.*info\["effort"\]'):
        goals([np.zeros((2, 1))], [np.zeros((2, 1))])
