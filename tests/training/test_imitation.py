"""Starting from a rule, a log or loaded weights."""

import dataclasses
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.algorithms.replay.batches import n_step_returns
from keras_a3c.algorithms.replay.from_log import replay_of_log
from keras_a3c.algorithms.steps import Steps
from keras_a3c.estimates import Estimate
from keras_a3c.evaluation.episodes import play_episodes
from keras_a3c.evaluation.scores import collect
from keras_a3c.extensions.imitation.cloning import cloning_losses
from keras_a3c.extensions.imitation.demonstrations import DemonstrationBuffer
from keras_a3c.extensions.imitation.phases import Phase, Phases
from keras_a3c.policies.source import find_policy
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests import rules
from tests.lab import Lab, imitation_of
from tests.processes import Training
from tests.tasks import SPACES
from tests.training.apprentice import Apprentice

DOORS, HEATER = "tests.rules:Doors", "tests.rules:Heater"
_SMALL_SAC = {"algorithm": "sac", "batch_size": 8, "updates_per_step": 0.125}


def score_of_rule(lab, rule):
    policy = find_policy("rule", rule, trust=False).load(lab.plan.env_spaces)
    return collect(play_episodes(policy, lab.batch(10, raw=True), range(100))).mean


@pytest.mark.parametrize("kind", SPACES)
def test_an_action_survives_becoming_a_sample(kind):
    lab = Lab("tests.tasks:Spaced", env_kwargs={"kind": kind}, **SPACES[kind][2])
    distribution, random = lab.network.distribution, np.random.default_rng(0)
    parameters = np.float32(random.normal(0, 0.1, (20, distribution.parameter_size)))
    noise = np.float32(random.uniform(0.1, 0.9, (20, distribution.size)))
    actions = {
        k: v.numpy()
        for k, v in distribution.to_actions(distribution.sample(parameters, noise)).items()
    }
    for name, action in distribution.to_actions(distribution.to_samples(actions)).items():
        np.testing.assert_allclose(action, actions[name], rtol=1e-3, atol=1e-3)


def test_the_cloning_loss_is_the_likelihood_of_labels_with_noise():
    distribution = Lab(HEATER).network.distribution
    noisy = 0.3 + 0.15 * np.random.default_rng(0).normal(size=100_000)
    expected = np.mean(0.5 * ((noisy - 0.1) / 0.5) ** 2 + np.log(0.5 * np.sqrt(2 * np.pi)))
    [loss] = cloning_losses(distribution, tf.constant([[0.1]]), tf.constant([[0.3]]), 1)
    assert float(loss) == pytest.approx(expected, abs=2e-3)


def numbered_log(count, length):
    numbers = np.arange(count)
    return Steps(
        observations={"observation": numbers[:, None]},
        first=numbers % length == 0,
        samples=np.zeros((count, 1)),
        rewards=np.ones(count),
        elapsed=np.ones(count),
        terminated=numbers == length - 1,  # the later episodes are truncated
        info={},
    )


@pytest.mark.parametrize("length", [1, 4])
def test_a_log_holds_back_whole_episodes_and_measures_each_of_their_steps_once(length):
    demonstrations = DemonstrationBuffer(length, 1001, np.random.default_rng(0))
    demonstrations.add_log(numbered_log(1001, 7), 1)

    def played(batches):
        return [n for each in batches for n in each.observations["observation"][each.playing, 0]]

    held_back = played(demonstrations.held_back())
    assert sorted(held_back) == [n for n in range(1001) if n // 7 % 10 == 4]
    assert set(played(demonstrations.draw() for _ in range(200))) == set(range(1001)) - set(
        held_back
    )


def test_a_segment_starts_from_the_state_that_the_one_before_it_ended_in():
    demonstrations = DemonstrationBuffer(4, 40, np.random.default_rng(0))
    demonstrations.add_log(numbered_log(40, 40), 1)
    demonstrations.pass_on(np.float32(demonstrations.draw().observations["observation"][-1] + 1))
    steps = demonstrations.draw()
    assert (steps.initial_state[0] == steps.observations["observation"][0]).all()


def test_in_replay_a_logs_steps_lead_to_their_true_next_observations():
    replay = replay_of_log(numbered_log(4500, 1500), segment_length=8, core_size=0)
    windows = replay.windows(np.arange(replay.end), 0, 1)
    _, discounts, index = n_step_returns(windows, 0, 1, 1, 0.5)
    now, following = windows.observations["observation"][..., 0]
    learned = index[0] == 1
    # These have no next observation: they end a truncated episode, or a row of the log.
    assert set(range(4500)) - set(now[learned]) == {2999, 4499, 1999, 3999}
    assert now[learned & (discounts[0] == 0)].tolist() == [1499]
    assert (following == now + 1)[learned & (discounts[0] > 0)].all()


@pytest.mark.parametrize(
    "settings",
    [
        {"core": "gru", "previous_action": True, "previous_reward": True},
        {"core": "linear", "frame_stack": 2, "join_entries": True},
        _SMALL_SAC | {"envs_per_runner": 8},
    ],
)
@pytest.mark.slow
def test_a_poor_rule_is_cloned_and_held_and_then_beaten(settings):
    lab = Apprentice(
        DOORS, action_mask=True, imitate=rules.lowest_open, num_timesteps=20_000, **settings
    )
    poor, best = (score_of_rule(lab, rule) for rule in (rules.lowest_open, rules.highest_open))
    assert (
        lab.train_until(Phase.CRITIC_WARM_UP).score()
        == poor
        == lab.train_until(Phase.ANNEALING).score()
    )
    assert "the same choice 100.0%" in lab.phases.report
    assert lab.train_until().score() == best


@pytest.mark.slow
@pytest.mark.parametrize("units", [32, 0])
def test_only_a_recurrent_policy_imitates_an_integral_that_it_cannot_observe(units):
    keras_a3c.evaluate(rules.PID, env_id=HEATER, episodes=100, record="log.csv")
    lab = Apprentice(HEATER, imitate="log.csv", lstm_units=units, num_timesteps=150_000)
    error = lab.train_until(Phase.CRITIC_WARM_UP).score() / score_of_rule(lab, rules.PID) - 1
    assert abs(error) < 0.15 if units else error > 1


@pytest.mark.slow
def test_a_clone_is_evaluated_before_it_may_move_however_rare_evaluations_are():
    settings = {"action_mask": True, "lstm_units": 0, "num_local_steps": 8, "eval_interval": 10**6}
    rule, config = rules.lowest_open, Config(env_id=DOORS, run_dir="run", **settings)
    keras_a3c.train(dataclasses.replace(config, imitate=rule, num_timesteps=10_000))
    first, _ = Path("run/evaluations.csv").read_text().splitlines()[1:]
    assert 1200 <= int(first.partition(",")[0]) < 2000  # cloning and holding take 12%


class Reminder:
    """Repeats the cue that an agent of `Recallers` saw first."""

    cue = None

    def __call__(self, observation):
        self.cue = int(observation[0] > 0) if self.cue is None else self.cue
        return self.cue


def doors(num_envs):
    return gymnasium.vector.SyncVectorEnv([rules.Doors] * num_envs)


_PICTURE = {"shape": (16, 16), "dtype": "uint8", "row_axis": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "rule", "settings"),
    [
        ("tests.batched_envs:Recallers", Reminder, {"num_local_steps": 8}),
        (f"{__name__}:doors", rules.lowest_open, {"action_mask": True, "lstm_units": 0}),
        (
            "tests.tasks:WhichHalf",
            lambda image: int(image[-1].any()),
            {"env_kwargs": _PICTURE, "lstm_units": 0, "num_local_steps": 4},
        ),
        ("tests.goal_envs:Walk", lambda seen: int(seen["achieved_goal"][0] == 1), _SMALL_SAC),
    ],
    ids=["a team", "a VectorEnv", "pictures", "hindsight"],
)
def test_every_kind_of_environment_is_taught(env_id, rule, settings):
    lab = Apprentice(env_id, imitate=rule, num_timesteps=15_000, **settings)
    lab.train_until(Phase.ANNEALING)
    assert float(re.search(r"choice ([\d.]+)%", lab.phases.report)[1]) > 99
    assert lab.score() == score_of_rule(lab, rule)
    if lab.plan.goals:
        lab.plan.goals.close()


@pytest.mark.parametrize(
    "settings",
    [{}, {"algorithm": "sac", "batch_size": 8, "hidden_units": (8,)}],
    ids=["ppo", "sac"],
)
def test_a_loaded_policy_is_held_while_its_value_is_learned(settings):
    settings = {"num_local_steps": 4, "envs_per_runner": 4, "lstm_units": 0} | settings
    donor = Lab(HEATER, **settings).scramble()
    lab = Apprentice(HEATER, load=str(donor.save("donor")), num_timesteps=2000, **settings)

    def changed():
        now, before = (each.network.named_trainable_weights() for each in (lab, donor))
        return {
            name.partition(".")[0]
            for name in now
            if (now[name].numpy() != before[name].numpy()).any()
        }

    lab.train_until(Phase.ANNEALING)
    assert "value_head" in changed() <= {"value_head", "value_torso"}
    lab.phases.done = 0.99
    lab.train_until(Phase.FREE)
    assert "policy_head" in changed()


@pytest.mark.parametrize("robust_scaling", [True, False])
def test_a_held_policy_acts_as_before_although_it_meets_other_observations(robust_scaling):
    settings = {"num_local_steps": 4, "envs_per_runner": 4, "lstm_units": 0}
    settings |= {"robust_scaling": robust_scaling}
    donor = Apprentice(HEATER, num_timesteps=32, **settings).train_until()
    lab = Apprentice(HEATER, load=str(donor.save("donor")), num_timesteps=8000, **settings)
    assert lab.train_until(Phase.ANNEALING).score() == donor.score()


def test_a_setback_raises_the_cloning_loss_again_and_slows_its_annealing():
    phases = Phases(Phase.CRITIC_WARM_UP)
    phases.add_evaluation(Estimate.of_mean([-105, -95]))
    phases.advance(1.0)
    phases.advance(0.6)
    for scores in ([-125, -125], [-200, -100], [0, 0]):  # a little worse, unclear, and better
        phases.add_evaluation(Estimate.of_mean(scores))
    assert (phases.done, phases.phase_share(0.3)) == (0.6, 1)
    phases.add_evaluation(Estimate.of_mean([-150, -140]))
    resumed = Phases(**phases.to_json())
    assert (resumed.done, resumed.phase_share(0.45)) == pytest.approx((0.25, 1))


def test_sac_draws_half_of_each_minibatch_from_a_log_that_is_never_overwritten():
    Path("log.csv").write_text("observation_0,action_0,reward\n" + "77,1.5,1\n77,-1,1\n" * 10)
    settings = {"replay_size": 32, "batch_size": 200, "hidden_units": (8,)}
    lab = Apprentice(HEATER, algorithm="sac", imitate="log.csv", **settings)
    for _ in range(10):
        lab.learner.algorithm.replay.add(lab.make_payload(lab.rollout.play().steps))
    observations = lab.learner.algorithm.draw_minibatches(1).observations["observation"]
    assert np.mean(observations[0, 0] == 77) == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"imitate": "tests.rules:broken"}, "The rule tests.rules:broken failed: ZeroDivision"),
        ({"baseline": "tests.rules:PID"}, "The rule tests.rules:PID set action to"),
        ({"imitate": "tests.rules:lowest_open"}, "needs --action_mask"),
        ({"imitate": "log.cvs"}, "--imitate=log.cvs does not exist"),
        ({"constraints": {"lost": 1}}, "names 'lost', but no step of random play had"),
        ({"constraints": {"lost": "few"}}, "expected a number for each name"),
        ({"constraints": {"lost": 1}, "algorithm": "a3c"}, "cannot keep --constraints"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(env_id="CartPole-v1", **settings), None, None)


@pytest.mark.parametrize("name", ["os:mkdir", "run/other"])
def test_a_stored_policys_name_needs_trust_like_any_other_code(name):
    folder = RunFolder(Lab("CartPole-v1").save("run"))
    flags = folder.config_file.read_text().replace("--baseline=none", f"--baseline={name}")
    folder.config_file.write_text(flags)
    with pytest.raises(ConfigError, match=r"(pass|or) --trust"):
        make_plan(Config(run_dir="run"), None, folder)


def test_a_run_that_has_outgrown_its_log_resumes_without_it():
    Path("log.csv").write_text("observation_0,action_0\n" + "77,1.5\n77,-1\n" * 10)
    folder = RunFolder(Lab(HEATER, imitate="log.csv").save("run"))
    Path("log.csv").unlink()
    assert imitation_of(make_plan(Config(run_dir="run"), None, folder, None)).sources.log is None


@pytest.mark.slow
def test_a_run_resumes_in_each_phase_and_says_first_that_it_does_not_beat_its_rule():
    def rule(observation, action_mask):
        return rules.highest_open(observation, action_mask)

    settings = {"env_id": DOORS, "action_mask": True, "num_timesteps": 20_000, "stats_interval": 1}
    phases = []
    for step in (500, 4000, 20_000):
        config = Config(imitate=rule, run_dir="run", num_local_steps=8, lstm_units=0, **settings)
        run = keras_a3c.train(config, [lambda stats, step=step: stats["step"] >= step])
        phases.append(RunFolder("run").latest(print).extensions["imitation"]["phase"])
    assert phases == ["cloning", "fading", "free"]
    assert run.verdict.startswith("The policy does not beat its baseline, rule.")
    assert (
        "The difference is within noise: 0.00" in run.verdict and "same choice 100" in run.verdict
    )
    with pytest.raises(ConfigError, match="Pass it again"):
        keras_a3c.train(Config(run_dir="run", num_timesteps=30_000))


@pytest.mark.slow
def test_a_run_that_is_killed_while_it_clones_goes_on_from_its_checkpoint():
    def stored():
        return RunFolder("run").latest(print)

    flags = ["--action_mask", "--imitate=tests.rules:highest_open", "--lstm_units=0"]
    with Training("run", DOORS, *flags, "--checkpoint_interval=1000") as training:
        training.wait_for(lambda: any(Path("run").glob("tensorboard/*")) and stored() is not None)
        training.wait_for(lambda: stored().info.step >= 3000)
    before = stored()
    assert before.extensions["imitation"]["phase"] == "cloning"
    keras_a3c.train(Config(run_dir="run", stats_interval=1), [lambda _: True], trust=True)
    assert stored().info.step > before.info.step
    assert before.extensions["imitation"]["done"] < stored().extensions["imitation"]["done"] < 1


@pytest.mark.slow
def test_the_cloning_of_a_log_resumes_and_one_step_exports_the_clone(monkeypatch):
    keras_a3c.evaluate(rules.lowest_open, env_id=DOORS, episodes=100, record="log.csv")
    config = Config(
        env_id=DOORS,
        action_mask=True,
        imitate="log.csv",
        lstm_units=0,
        num_timesteps=1,
        run_dir="run",
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("keras_a3c.extensions.imitation.cloning.Cloner.measure", lambda _: 1 // 0)
        keras_a3c.train(config)
    assert RunFolder("run").latest(print).extensions["imitation"]["phase"] == "cloning"
    run = keras_a3c.train(config)
    assert re.search("same choice 100.0% .* held-back", run.verdict)
    assert keras_a3c.evaluate(run.export_dir, baseline=rules.lowest_open).baseline.difference == 0


def test_cloning_a_set_makes_no_variable_of_int32_which_a_gpu_lacks():
    dtypes = []

    def note(create, **arguments):
        dtypes.append((variable := create(**arguments)).dtype)
        return variable

    settings = {"imitate": "tests.set_envs:best_prize", "pick_from": "prizes", "lstm_units": 0}
    with tf.variable_creator_scope(note):
        Apprentice("tests.set_envs:Prizes", num_timesteps=300, **settings).train_until()
    assert tf.bool in dtypes and tf.int32 not in dtypes  # a demonstration's `first` is of bool
