import numpy as np
import pytest

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.on_policy import learning_rewards
from keras_a3c.algorithms.returns import gae
from keras_a3c.cli.main import main
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.info import by_row
from keras_a3c.envs.policies import BatchActor
from keras_a3c.envs.random_policy import RandomPolicy
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import collect
from keras_a3c.training.planning.plan import make_plan
from tests.lab import Lab
from tests.tasks import Trail

MODES = ["NextStep", "SameStep"]
SMALL = {"lstm_units": 4, "hidden_units": (4,), "normalize_rewards": False, "gamma": 0.9}


@pytest.mark.parametrize(
    ("mode", "rows"),
    [
        ("NextStep", 3),
        pytest.param("NextStep", 1, marks=pytest.mark.slow),
        pytest.param("SameStep", 3, marks=pytest.mark.slow),
        pytest.param("SameStep", 1, marks=pytest.mark.slow),
    ],
)
def test_trajectories_returns_and_episodes_are_those_of_single_environments(mode, rows):
    settings = SMALL | {"envs_per_runner": rows, "num_local_steps": 60, "num_minibatches": 1}
    labs = [
        Lab("tests.batched_envs:trails", env_kwargs={"mode": mode}, **settings),
        Lab("tests.tasks:Trail", **settings),
    ]
    vector, single = (lab.rollout.play() for lab in labs)
    assert vector.steps.playing.all() == (mode == "SameStep" or rows == 1)

    def of_row(lab, played, row):
        """The steps of a row's first 8 episodes."""
        steps = played.steps
        rewards = learning_rewards(lab.network, steps)
        returns = gae(rewards, steps.discounts, steps.state_values, steps.bootstrap_value[0], 0.9)[
            1
        ].numpy()
        kept = steps.playing[:, row] & (np.cumsum(steps.first[:, row]) <= 8)
        seen = steps.observations["observation"]
        columns = (steps.first, steps.rewards, steps.discounts, steps.truncation_values, returns)
        return np.column_stack([x[kept, row] for x in (seen, *columns, played.steps.truncated)])

    for row in range(rows):
        expected = of_row(labs[1], single, row)
        np.testing.assert_allclose(of_row(labs[0], vector, row), expected, rtol=1e-5, atol=1e-5)
    own, others = ([episode[1:5] for episode in each.episodes] for each in (vector, single))
    assert all(episode in others for episode in own) and len(own) >= 8 * rows
    assert {truncated for _, _, truncated, _ in own} == {False, True}
    assert vector.moments["observation"].size / 2 == vector.steps.playing.sum()
    assert vector.info_means.result()["phase"] >= 1  # the `info` of a reset has -1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "a3c", "impala"])
def test_a_step_that_only_resets_gives_no_gradient(algorithm):
    settings = SMALL | {"envs_per_runner": 4, "normalize_advantages": True, "num_local_steps": 12}
    lab = Lab("tests.batched_envs:trails", algorithm=algorithm, **settings).scramble()
    played, start = lab.rollout.play(), lab.learner.arrays()
    steps, resting = played.steps, ~played.steps.playing
    spoiled = steps.with_columns(
        observations={
            "observation": steps.observations["observation"] + 99 * resting[..., None].astype("f")
        },
        samples=steps.samples + resting[..., None],
        state_values=steps.state_values + resting,
    )
    results = []
    for trajectory in (steps, spoiled):
        lab.learner.restore(*start)
        [metrics] = lab.learn(played._replace(steps=trajectory))
        results.append([*metrics.values(), *lab.learner.weights])
    assert resting.any()
    np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", ["NextStep", pytest.param("SameStep", marks=pytest.mark.slow)])
def test_evaluation_plays_each_copys_first_episode_whole(mode):
    lab = Lab("tests.batched_envs:trails", env_kwargs={"mode": mode}, **SMALL)
    seeds = [10, 0, 0, 20, 0, 0, 30]
    found = collect(play_episodes(lab.policy(greedy=False), lab.batch(3), seeds))
    singles = [Trail() for _ in seeds]
    for env, seed in zip(singles, [10, 11, 12, 20, 21, 22, 30], strict=True):
        env.reset(seed=seed)
    assert found.lengths == [env.length for env in singles]
    assert found.scores == [sum(e.name + t / 8 for t in range(1, e.length + 1)) for e in singles]
    assert found.info["phase"] == pytest.approx(np.mean(found.lengths))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("factory", "kwargs", "settings"),
    [
        ("masked", {"where": "method"}, {"action_mask": True}),
        ("masked", {"where": "info"}, {"action_mask": True}),
        ("spaced", {"kind": "masked_parts"}, {}),
        ("spaced", {"kind": "many"}, {}),
        ("spaced", {"kind": "screen"}, {"frame_size": 18}),
    ],
)
def test_masks_and_every_kind_of_observation_work_by_row(mode, factory, kwargs, settings):
    """These environments raise at an action that is not allowed."""
    config = Config(
        env_id=f"tests.batched_envs:{factory}", env_kwargs=kwargs | {"mode": mode}, **settings
    )
    plan = make_plan(config, None, None, None)
    envs = open_batch(BatchSpec(plan.env_factory, 4, plan.preprocessor))
    act = BatchActor(RandomPolicy(plan.env_spaces), envs, seed_of=int)
    for endless, seeds in ((True, [1]), (False, range(6))):
        envs.start(seeds, endless=endless)
        episodes = []
        while envs.playing.any() and len(episodes) < 12:
            for leaf in plan.preprocessor.spaces.observations:
                assert envs.observations[leaf.name].shape == (4, *leaf.shape)
            episodes += envs.step(act(np.zeros(4))).episodes
    assert sorted(episode.number for episode in episodes) == list(range(6))


def test_info_is_split_by_row():
    infos = {"a": np.array([1, 0]), "_a": np.array([True, False]), "b": {"c": [3, 4]}, "all": 5}
    assert by_row(infos, 2) == [{"a": 1, "b": {"c": 3}, "all": 5}, {"b": {"c": 4}, "all": 5}]


def test_a_factory_that_decides_the_number_of_copies_sets_envs_per_runner():
    config = Config(env_id="tests.batched_envs:three_trails")
    assert make_plan(config, None, None, None).config.envs_per_runner == 3


@pytest.mark.parametrize(
    ("factory", "settings", "message"),
    [
        ("trails", {"env_kwargs": {"mode": "Disabled"}}, "has to reset its copies for itself"),
        ("three_trails", {"envs_per_runner": 8}, "Pass --envs_per_runner=3, or give the factory"),
        ("listed_infos", {}, "If the DictInfoToList wrapper makes it a list, leave that out"),
        ("one_too_many", {}, "VectorEnv of 2 copies, when num_envs=1"),
        ("trails", {"max_episode_length": 5}, "--max_episode_length cannot end one copy"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_reason(factory, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(env_id=f"tests.batched_envs:{factory}", **settings), None, None)


@pytest.mark.slow
@pytest.mark.usefixtures("child_process")
def test_gymnasiums_vectorised_cartpole_is_solved_evaluated_and_played():
    config = Config.from_preset(
        "cartpole", env_id="keras_a3c.envs.examples:cartpoles", run_dir="run"
    )
    assert keras_a3c.train(config).reason == "stop_at_score"
    assert keras_a3c.evaluate("run", episodes=20).mean > 400
    assert main(["play", "run", "--video=run.gif", "--episodes=1", "--max_episode_length=5"]) == 0
