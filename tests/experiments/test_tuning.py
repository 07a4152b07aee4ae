import collections
import csv
import json
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import optuna
import psutil
import pytest
from scipy import stats
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from keras_a3c import Config, ConfigError, TrainingError
from keras_a3c.algorithms.interface import find_algorithm
from keras_a3c.cli.main import main
from keras_a3c.cli.options import parse_command_line
from keras_a3c.errors import DivergedError
from keras_a3c.experiments.comparison import compare
from keras_a3c.experiments.progress import STAGES, ProgressReport, ProgressReporter
from keras_a3c.experiments.scheduler import MAX_CRASHES_IN_A_ROW
from keras_a3c.experiments.search import RANDOM_TRIALS
from keras_a3c.experiments.search_space import distributions
from keras_a3c.experiments.trial import Outcome, TrialRequest, failure_state
from keras_a3c.experiments.tuning import tune
from keras_a3c.settings import defaults
from keras_a3c.settings.algorithm_settings import built_in_options
from keras_a3c.settings.flagfile import format_flags
from keras_a3c.settings.variants import ALGORITHMS
from keras_a3c.storage.checkpoint import Score
from keras_a3c.storage.run_folder import RunFolder
from keras_a3c.training.planning.plan import make_plan
from tests.processes import COMMAND, ENVIRONMENT, ROOT, alive, run, wait_until
from tests.tasks import Aim

CRASH = Outcome("failed", cause="the simulator is down")
SETTINGS = {"env_id": "tests.tasks:Aim", "num_timesteps": 1000}


def trials(study="study"):
    file = Path(study, "trials.csv")
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def best_flags():
    return parse_command_line(built_in_options(), ["--flagfile=study/best.flags"])[1]


@pytest.fixture(autouse=True)
def _no_random_play(monkeypatch):
    """Random play before a study starts an interpreter. The tests that run `keras-a3c` keep it."""

    def plan_without_playing(config, env_fn, folder, budget=None, **options):
        return make_plan(config, env_fn, folder, None, **options)

    monkeypatch.setattr("keras_a3c.experiments.tuning.make_plan", plan_without_playing)


@pytest.fixture
def _on_disk():
    """Keeps `simulate` from replacing Optuna's SQLite storage with a quicker one in memory."""


class SimulatedProcess:
    """Takes the place of a `TrialProcess`, and sends messages that are known beforehand."""

    def __init__(self, run_dir, result, reports_progress):
        self.connection, other_end = multiprocessing.Pipe()
        other_end.close()  # which makes the connection readable for good
        self._run_dir, self._result, self._pruned = run_dir, result, False
        self._stage = 0 if reports_progress else STAGES - 1

    def receive(self):
        if isinstance(self._result, Outcome):
            return self._result
        if self._pruned:
            return Outcome("pruned", self._result, 1000 * self._stage // STAGES)
        self._stage += 1
        if self._stage < STAGES:
            return ProgressReport(self._stage, self._result)
        folder = RunFolder(self._run_dir)
        with folder.claimed():
            folder.write_status(
                "finished", "num_timesteps", 1000, 1, Score(self._result, None, 100)
            )
        return Outcome("complete", self._result, 1000)

    def answer(self, *, stop):
        self._pruned = stop

    def join(self):
        self.connection.close()

    terminate = join


@pytest.fixture
def simulate(monkeypatch, request):
    """Replaces training with `result_of`, which maps a run's config to a score or an `Outcome`.

    Runs go one at a time. The list that is returned collects their configs.
    """

    def install(result_of, reports_progress=False):
        configs = []

        def start(trial):
            asked = Config(**{**trial.baseline, **trial.overrides})
            configs.append(config := make_plan(asked, None, None, None).config)
            trial.run_dir.mkdir(parents=True, exist_ok=True)
            (trial.run_dir / "config.flags").write_text(format_flags(config.as_text()))
            return SimulatedProcess(trial.run_dir, result_of(config), reports_progress)

        monkeypatch.setattr("keras_a3c.experiments.tuning.TrialProcess", start)
        return configs

    monkeypatch.setattr("keras_a3c.experiments.tuning.available_cores", lambda: 1)
    if "_on_disk" not in request.fixturenames:
        storages = collections.defaultdict(optuna.storages.InMemoryStorage)
        monkeypatch.setattr("keras_a3c.experiments.search._storage", storages.__getitem__)
    return install


def test_better_settings_are_found_and_confirmed_and_pruning_saves_steps(simulate, capsys):
    noise = random.Random(0)
    configs = simulate(
        lambda config: -abs(config.gamma - 0.3) + noise.gauss(0, 0.02), reports_progress=True
    )
    tune(Config(**SETTINGS, learning_rate=0.5), Path("study"), 20, {"gamma": [0, 1]})
    assert configs[0].gamma == 0.99 and {config.learning_rate for config in configs} == {0.5}
    assert {c.seed for c in configs[:20]}.isdisjoint(c.seed for c in configs[20:])
    assert len(configs) == 20 + 4 * 5 and best_flags()["gamma"] == pytest.approx(0.3, abs=0.1)
    pruned = [row for row in trials() if row["state"] == "pruned"]
    assert len(pruned) >= 5 and {row["steps"] for row in pruned} == {"250"}
    assert max(trials(), key=lambda row: float(row["score"])) not in pruned
    saved = 1 - sum(int(row["steps"]) for row in trials()) / 20_000
    assert f"stopped {len(pruned)} of 20 trials, and saved {saved:.0%}" in capsys.readouterr().err


def test_where_settings_make_no_difference_best_flags_is_the_baseline(simulate, capsys):
    noise = random.Random(0)
    simulate(lambda _: noise.gauss(0, 1))
    assert (
        main(
            ["tune", "tests.tasks:Aim", "--num_timesteps=1000", "--study_dir=study", "--trials=12"]
        )
        == 0
    )
    assert "Nothing clearly beats the baseline" in capsys.readouterr().out
    best, baseline = (make_plan(Config(**f), None, None, None) for f in (best_flags(), SETTINGS))
    assert best.config == baseline.config


@pytest.mark.parametrize("state", ["diverged", "refused"])
def test_a_bad_setting_costs_only_its_trial_however_many_come_in_a_row(simulate, state):
    bad_runs = iter([Outcome(state, cause="=1+1")] * (MAX_CRASHES_IN_A_ROW + 1))
    configs = simulate(lambda config: next(bad_runs, -config.gamma))
    tune(Config(**SETTINGS), Path("study"), 6, {"gamma": [0, 0.5]})
    assert [row["trial"] for row in trials()] == list("012345")
    assert [row["state"] for row in trials()] == [state] * 4 + ["complete"] * 2
    assert trials()[0]["cause"] == "'=1+1"  # the quote keeps a spreadsheet from evaluating it
    assert best_flags()["gamma"] <= 0.5
    configs.clear()
    tune(Config(), Path("study"), None, None)
    assert not configs


def test_scattered_crashes_are_recorded_and_only_they_are_repeated_on_resuming(simulate):
    results = iter([1.0, CRASH, CRASH, 1.0, CRASH])
    simulate(lambda _: next(results, 1.0))
    tune(Config(**SETTINGS), Path("study"), 5, None)
    assert [row["trial"] for row in trials() if row["cause"] == CRASH.cause] == list("124")
    configs = simulate(lambda _: 0.0)
    tune(Config(), Path("study"), None, None)
    assert [row["score"] for row in trials()] == ["1.0", "0.0", "0.0", "1.0", "0.0"]
    assert sum(config.seed == 0 for config in configs) == 3


# The study has 5 trials, and then 9 runs on fresh seeds.
@pytest.mark.parametrize("good_runs", [0, 2, 8], ids=["at once", "in the search", "on fresh seeds"])
@pytest.mark.usefixtures("_on_disk")
def test_a_fault_of_every_run_stops_the_study_and_costs_no_trial(simulate, good_runs):
    scores = iter([1.0] * good_runs)
    configs = simulate(lambda _: next(scores, CRASH))
    with pytest.raises(TrainingError, match=r"in a row crashed: the simulator is down.*output.log"):
        tune(Config(**SETTINGS), Path("study"), 5, None)
    assert len(configs) == good_runs + MAX_CRASHES_IN_A_ROW
    configs = simulate(lambda _: 1.0)
    tune(Config(), Path("study"), None, None)
    assert [row["state"] for row in trials()] == ["complete"] * 5
    assert len(configs) == 5 + 9 - good_runs


def test_a_study_too_small_for_three_crashes_also_names_the_fault_and_resumes(simulate):
    simulate(lambda _: CRASH)
    with pytest.raises(TrainingError, match=r"No trial reached a score.*the simulator is down"):
        tune(Config(**SETTINGS), Path("study"), 1, None)
    simulate(lambda _: 1.0)
    tune(Config(), Path("study"), None, None)
    assert [row["state"] for row in trials()] == ["complete"]


@pytest.mark.usefixtures("_on_disk")
def test_trials_that_a_stored_study_lists_as_voided_do_not_count(simulate):
    results = iter([1.0, Outcome("refused"), Outcome("refused")])
    simulate(lambda _: next(results))
    tune(Config(**SETTINGS), Path("study"), 3, None)
    stored = optuna.load_study(study_name="tune", storage="sqlite:///study/study.sqlite")
    stored.set_user_attr("voided", [2])
    simulate(lambda _: 1.0)
    tune(Config(), Path("study"), None, None)
    assert [row["state"] for row in trials()] == ["complete", "refused", "complete"]


def make_simulator(size=1):
    if Path("simulator is down").exists() or size > 1:
        raise ValueError("cannot start")
    return Aim()


@pytest.mark.parametrize(
    ("error", "overrides", "is_down", "state"),
    [
        (DivergedError("overflow"), {}, False, "diverged"),
        (ConfigError("too large"), {"env_kwargs": {"size": 2}}, False, "refused"),
        (ConfigError("cannot start"), {"env_kwargs": {"size": 2}}, True, "failed"),
        (ConfigError("no cluster"), {"gamma": 0.5}, False, "failed"),
        (TrainingError("runner 0 died"), {"gamma": 0.5}, False, "failed"),
    ],
)
def test_a_trial_is_refused_only_if_its_own_settings_are_at_fault(error, overrides, is_down, state):
    if is_down:
        Path("simulator is down").touch()
    request = TrialRequest({"env_id": f"{__name__}:make_simulator"}, overrides, Path("run"), False)
    assert failure_state(error, request) == state


def test_the_search_learns_to_avoid_divergence(simulate):
    """Every score is the same, so only divergence can teach the sampler anything.

    Gamma is drawn from [0, 1] and diverges below 0.7. With a sampler that learns nothing, the
    number of divergences in n trials is Binomial(n, 0.7). The limit lies below that distribution's
    first percentile, so such a sampler passes under 1% of the time.
    """
    guided_trials, chance, limit = 30, 0.7, 14
    assert stats.binom.cdf(limit, guided_trials, chance) < 0.01
    simulate(lambda config: Outcome("diverged") if config.gamma < chance else 1.0)
    tune(Config(**SETTINGS), Path("study"), RANDOM_TRIALS + guided_trials, {"gamma": [0, 1]})
    assert [row["state"] for row in trials()[RANDOM_TRIALS:]].count("diverged") <= limit


def test_one_lost_run_of_the_baseline_does_not_let_worse_settings_win(simulate):
    of_baseline = iter([500.0, Outcome("failed"), 499.0, 501.0])
    simulate(lambda config: next(of_baseline) if config.gamma == 0.99 else 20.0)
    tune(Config(**SETTINGS), Path("study"), 3, {"gamma": [0, 0.5]})
    assert best_flags()["gamma"] == 0.99


def test_a_baseline_that_mostly_diverges_loses(simulate):
    of_baseline = iter([500.0, Outcome("diverged"), 499.0, Outcome("diverged")])
    simulate(lambda config: next(of_baseline) if config.gamma == 0.99 else 20.0)
    tune(Config(**SETTINGS), Path("study"), 3, {"gamma": [0, 0.5]})
    assert best_flags()["gamma"] <= 0.5


def test_a_study_starts_from_the_flags_of_another_or_from_a_flag_that_it_searches(simulate):
    configs = simulate(lambda config: -config.gamma)
    tune(Config(**SETTINGS, gamma=0.7), Path("study"), 3, {"gamma": [0, 0.5]})
    assert configs[0].gamma == 0.7 and (best := best_flags()["gamma"]) <= 0.5
    configs.clear()
    assert main(["tune", "--flagfile=study/best.flags", "--study_dir=next", "--trials=2"]) == 0
    assert configs[0].gamma == best and configs[1].learning_rate != configs[0].learning_rate


@pytest.mark.parametrize(("given", "in_trials"), [({}, None), ({"stop_at_score": 475}, 475)])
def test_trials_go_on_past_a_presets_stop_but_not_past_a_given_one(simulate, given, in_trials):
    configs = simulate(lambda config: -config.gamma)
    tune(Config(preset="cartpole", **given), Path("study"), 2, {"gamma": [0, 0.5]})
    assert {config.stop_at_score for config in configs} == {in_trials}
    assert best_flags()["gamma"] <= 0.5 and best_flags()["stop_at_score"] == 475


def test_algorithms_get_the_same_steps(simulate):
    configs = simulate(lambda _: 1.0)
    tune(Config(env_id="Pendulum-v1"), Path("study"), 2, {"algorithm": {"choices": ["sac"]}})
    budgets = {(config.algorithm, config.num_timesteps) for config in configs}
    assert budgets == {("ppo", 500_000), ("sac", 500_000)}


def test_many_cores_leave_the_search_rounds_to_learn_from(simulate, monkeypatch, capsys):
    simulate(lambda _: 1.0)
    monkeypatch.setattr("keras_a3c.experiments.tuning.available_cores", lambda: 32)
    tune(Config(**SETTINGS, num_runners=1), Path("study"), 15, None)
    assert "3 at a time" in capsys.readouterr().err


def test_a_progress_report_has_the_episodes_since_the_last_at_each_twentieth_of_steps_or_time():
    file, seen = Path("episodes.csv"), []
    reporter = ProgressReporter(Config(num_timesteps=2000, max_seconds=200), file, seen.append)
    file.write_text("score\n")
    calls = [(50, 1, [1]), (100, 2, [2, 6]), (150, 3, []), (200, 4, []), (210, 100, [7])]
    for step, seconds, scores in calls:
        file.write_text(file.read_text() + "".join(f"{score}\n" for score in scores))
        reporter({"step": step, "seconds": seconds, "score": 99})
    assert seen == [(1, 3), (10, 7)]


def test_a_resumed_study_keeps_its_defaults_and_its_space(simulate, monkeypatch):
    configs = simulate(lambda _: 1.0)
    tune(Config(**SETTINGS), Path("study"), 2, None)
    monkeypatch.setitem(defaults._BASE, "normalize_rewards", False)
    monkeypatch.setattr(find_algorithm("ppo"), "search_space", {"gamma": {"choices": [0.1]}})
    tune(Config(**SETTINGS), Path("study"), 3, None)
    assert all(config.normalize_rewards and config.gamma > 0.1 for config in configs)


@pytest.mark.usefixtures("_on_disk")
def test_a_study_is_extended_but_not_changed(simulate):
    configs = simulate(lambda _: 1.0)
    tune(Config(**SETTINGS), Path("study"), 2, None)
    with pytest.raises(ConfigError, match="--seed=3 does not fit study, which was begun with no"):
        tune(Config(**SETTINGS, seed=3), Path("study"), 2, None)
    tune(Config(**SETTINGS), Path("study"), 3, None)
    rates = [config.learning_rate for config in configs if config.seed == 0]
    assert len(trials()) == len(rates) == len(set(rates)) == 3


def test_after_its_data_has_changed_an_extended_study_runs_the_baseline_again(simulate):
    simulate(lambda config: config.gamma)
    tune(Config(**SETTINGS), Path("study"), 2, {"gamma": [0, 0.5]})
    configs = simulate(lambda config: 100 + config.gamma)  # the baseline is still the best
    assert min(tune(Config(), Path("study"), 4, None)[1].complete_scores(0)) > 100
    assert best_flags()["gamma"] == 0.99
    assert len(list(Path("study/superseded").glob("*/*/status.json"))) == 2 * 3
    assert min(row.score for row in compare([Path("study")]) if row.seeds == 3) > 100
    configs.clear()
    tune(Config(), Path("study"), None, None)
    assert not configs  # a finished study runs nothing


@pytest.mark.usefixtures("_on_disk")
def test_a_study_whose_folder_is_moved_says_so_and_goes_on_under_its_new_name(simulate):
    def move(config):
        if config.gamma < 0.9:
            os.rename("study", "moved")
            raise OSError("whatever that leads to")
        return 1.0

    simulate(move)
    with pytest.raises(TrainingError, match="folder study was moved or deleted"):
        tune(Config(**SETTINGS), Path("study"), 3, {"gamma": [0, 0.5]})
    simulate(lambda _: 1.0)
    tune(Config(), Path("moved"), None, None)
    assert len(trials("moved")) == 3 and not Path("study").exists()


@pytest.mark.usefixtures("_on_disk")
def test_only_the_owner_of_a_study_can_read_its_secrets(simulate):
    simulate(lambda _: 1.0)
    choices = {"env_kwargs": {"choices": [{"api_key": "hunter2-key", "num_keys": 2}]}}
    config = Config(env_id="tests.sensor_envs:Remote", env_kwargs={"api_key": "hunter2-key"})
    tune(config, Path("study"), 2, choices)
    with_secret = [file for file in Path("study").glob("*.*") if b"hunter2" in file.read_bytes()]
    assert {file.name for file in with_secret} == {"study.json", "study.sqlite", "best.flags"}
    assert not any(file.stat().st_mode & 0o077 for file in with_secret)


def test_the_order_of_json_keys_is_no_change_to_a_study(simulate):
    simulate(lambda _: 1.0)
    for trials_in_all, kwargs in enumerate(
        [{"length": 2, "reward": 1}, {"reward": 1, "length": 2}]
    ):
        config = Config(env_id="tests.tasks:Counter", env_kwargs=kwargs)
        tune(config, Path("study"), 1 + trials_in_all, None)
    assert len(trials()) == 2


def test_a_searched_flag_that_has_no_effect_is_named(simulate, capsys):
    simulate(lambda config: 0.0)
    tune(Config(**SETTINGS), Path("study"), 1, {"noop_max": [1, 9], "gamma": [0.9, 0.99]})
    [warning] = [line for line in capsys.readouterr().err.splitlines() if "no effect" in line]
    assert "--noop_max has no effect outside Atari" in warning


def test_a_users_algorithm_has_its_flag_given_searched_and_compared(simulate, monkeypatch, capsys):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    module = Path("own_algorithm.py")
    module.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    monkeypatch.syspath_prepend(Path.cwd())
    command = ["tune", "tests.tasks:Aim", "--algorithm=own_algorithm:Reinforce", "--trials=2"]
    command += ["--cost_coef=0.5"]

    configs = simulate(lambda config: -config.learning_rate)
    assert main([*command, "--study_dir=fixed"]) == 0
    assert {config.algorithm_settings["cost_coef"] for config in configs} == {"0.5"}
    assert "--cost_coef=0.5" in Path("fixed/best.flags").read_text().split()

    simulate(lambda config: float(config.algorithm_settings["cost_coef"]))
    assert main([*command, "--study_dir=study", '--search={"cost_coef": [2, 3]}']) == 0
    assert main(["tune", "--study_dir=study"]) == 0
    given, searched = (row["cost_coef"] for row in trials())
    assert given == "0.5" and 2 <= float(searched) <= 3
    assert best_flags()["cost_coef"] == float(searched)

    del sys.modules["own_algorithm"]
    module.write_text("raise SystemExit('compare imported the module')")
    capsys.readouterr()
    assert main(["compare", "study", "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert [group["settings"] for group in groups] == [{"cost_coef": v} for v in (searched, given)]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_algorithm_has_a_default_space_without_the_given_flags(name):
    space = distributions(None, name, {"gamma"})
    assert space["learning_rate"].log and "gamma" not in space


def test_only_a_positive_range_wider_than_tenfold_is_searched_on_a_log_scale():
    search = {"entropy_coef": [0, 1], "clip_range": [0.1, 1], "num_epochs": [1, 11]}
    space = distributions(search, "ppo", ())
    assert [each.log for each in space.values()] == [False, False, True]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ('--search={"gama": [0, 1]}', "Did you mean gamma?"),
        ('--search={"gamma": [0, 2]}', "gamma cannot be 2"),
        ('--search={"gamma": [1, 0]}', "has to rise"),
        ('--search={"gamma": [0, 0.5, 1]}', "expected [low, high]"),
        ('--search={"core": ["gru", "lstm"]}', "core takes no range"),
        ('--search={"seed": [0, 9]}', "same in every trial"),
        ('--search={"batch_size": [8, 9]}', "no effect with --algorithm=ppo"),
        ("--search={}", "nothing to search"),
        ("--eval_episodes=0", "--eval_episodes is 0"),
        ("--run_dir=x", "takes no --run_dir"),
        ("--squash_actions", "needs an action with a Box"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(flag, message, capsys):
    assert main(["tune", "tests.tasks:Recall", "--study_dir=study", flag]) == 2
    assert message in capsys.readouterr().err and not Path("study").exists()


@pytest.mark.slow
def test_an_environment_with_shared_memory_writes_into_none_of_a_trials_files():
    flags = ["--trials=1", "--algorithm=a2c", "--lstm_units=0", "--num_timesteps=1000"]
    done = run("tune", "tests.sensor_envs:InSharedMemory", "--study_dir=study", *flags)
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr
    assert [row["state"] for row in trials()] == ["complete"]


@pytest.mark.slow
def test_a_study_that_is_killed_three_times_counts_each_trial_once():
    command = [
        *COMMAND,
        "tune",
        "tests.sensor_envs:InSharedMemory",
        "--study_dir=study",
        "--trials=4",
    ]
    command += ["--algorithm=a2c", "--lstm_units=0", "--num_runners=1", "--num_timesteps=1000"]
    command += ["--eval_episodes=2", "--hidden_units=4", '--search={"gamma": {"choices": [0.5]}}']
    chance, seen = random.Random(0), []
    Path("queue.py").write_text("raise SystemExit('this is the simulation of a queue')")
    for count, number in ((0, signal.SIGKILL), (1, signal.SIGINT), (3, signal.SIGKILL)):
        with (
            Path("log").open("w") as log,
            subprocess.Popen(command, env=ENVIRONMENT, process_group=0, stderr=log) as study,
        ):
            tree = psutil.Process(study.pid)
            wait_until(lambda: len(trials()) >= count and len(tree.children(True)) > 3)  # noqa: B023
            time.sleep(chance.uniform(0, 1.5))
            others = tree.children(recursive=True)
            (os.killpg if number == signal.SIGINT else os.kill)(study.pid, number)
            assert study.wait(60) == (130 if number == signal.SIGINT else -number)
        wait_until(lambda: not any(map(alive, others)), seconds=30)  # noqa: B023
        seen += trials()
        said = Path("log").read_text()
        assert ("keras-a3c tune --study_dir=study" in said) == (number == signal.SIGINT)
    done = subprocess.run(command, env=ENVIRONMENT, timeout=300, capture_output=True, text=True)
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr
    assert {row["state"] for row in trials()} <= {"complete", "pruned"}
    assert not any("Warning" in log.read_text() for log in Path("study").glob("*/*/output.log"))
    assert [row["trial"] for row in trials()] == list("0123")
    assert all(row in trials() for row in seen)
    assert not list(Path("study").glob("*/*/export"))
    assert EventAccumulator("study/trials/001/tensorboard").Reload().PluginTagToContent("hparams")
    assert [row.seeds for row in compare([Path("study")])] == [3, 3]
