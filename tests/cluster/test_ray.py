"""The Ray runtime on a real head and worker. `make test-cluster` runs these."""

import re
import signal
import sys

import psutil
import pytest

from keras_a3c.storage.checkpoint import read_checkpoint
from keras_a3c.storage.tables import read_rows
from tests.cluster import namespaces
from tests.cluster.namespaces import ADDRESS, HEAD, WORKER
from tests.processes import ROOT, TINY, Training, run, status, wait_until

RAY = ["--runtime=ray", f"--ray_address={ADDRESS}"]

_REASON = namespaces.why_impossible()
pytestmark = pytest.mark.skipif(bool(_REASON), reason=str(_REASON))


@pytest.fixture(scope="module")
def _shared_cluster():
    with namespaces.cluster(head_cpus=1, worker_cpus=1) as cluster:
        yield cluster


@pytest.fixture
def cluster(_shared_cluster):
    """A cluster with one CPU on each node, so that two runners land on different nodes."""
    yield _shared_cluster
    wait_until(lambda: not _shared_cluster.runners(), 30)  # however the trainer ended


def train(host, run_dir, *flags):
    return run("train", f"--run_dir={run_dir}", *flags, prefix=host.prefix)


def last_line(result):
    return result.stderr.splitlines()[-1]


def test_cartpole_is_solved_although_the_worker_node_dies_midway(tmp_path):
    flags = ["--preset=cartpole", "--num_runners=2", "--envs_per_runner=16", *RAY]
    with (
        namespaces.cluster(head_cpus=1, worker_cpus=1) as cluster,
        Training(tmp_path / "run", *flags, prefix=cluster.head.prefix) as training,
    ):
        training.wait_for_progress(4000)
        assert len(cluster.head.runners()) == len(cluster.worker.runners()) == 1
        cluster.worker.kill()
        killed_at = training.step()
        assert training.process.wait(300) == 0, training.output()
        wait_until(lambda: not cluster.head.runners(), 30)
    assert f"on {WORKER} was lost" in training.output() and "shares one" in training.output()
    result = status(training.run_dir)
    assert result["reason"] == "stop_at_score" and result["best_score"] >= 400
    rows = read_rows(training.run_dir / "episodes.csv", ["step", "runner"])
    assert {int(runner) for step, runner in rows if int(step) > killed_at + 2048} == {0, 1}


@pytest.mark.parametrize(
    ("env_id", "algorithm", "updates"), [("CartPole-v1", "a2c", 19), ("Pendulum-v1", "sac", 35)]
)
def test_a_synchronous_run_gives_the_same_weights_as_the_local_runtime(
    cluster, tmp_path, env_id, algorithm, updates
):
    flags = [env_id, *TINY, f"--algorithm={algorithm}", "--num_runners=2", "--synchronous"]
    flags += ["--num_timesteps=640", "--hidden_units=8"]
    weights = []
    for name, runtime in (("local", []), ("ray", RAY)):
        result = train(cluster.head, tmp_path / name, *flags, *runtime)
        assert result.returncode == 0, result.stderr
        checkpoint = read_checkpoint(max((tmp_path / name).glob("checkpoints/0*.npz")))
        assert checkpoint.updates == updates
        weights.append({key: array.tolist() for key, array in checkpoint.weights.items()})
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("algorithm", "fault", "message", "ending"),
    [
        ("a3c", "raise", "raised RuntimeError: the simulator crashed", signal.SIGTERM),
        ("impala", "hang", "time.sleep(3600)", signal.SIGKILL),
    ],
)
def test_a_faulty_runner_is_replaced_and_a_signal_releases_the_actors(
    cluster, tmp_path, algorithm, fault, message, ending
):
    kwargs = f'{{"fault": "{fault}", "once": "{tmp_path}/once", "closed": "{tmp_path}/closed"}}'
    flags = ["tests.tasks:Faulty", f"--env_kwargs={kwargs}", *TINY, *RAY, "--num_timesteps=1e9"]
    flags += [f"--algorithm={algorithm}", "--queue_length=3", "--runner_timeout=5"]
    with Training(tmp_path / "run", *flags, prefix=cluster.head.prefix) as training:
        training.wait_for(lambda: "Replacing it" in training.output())
        training.wait_for_progress()
        assert message in training.output()
        assert len(closed_before := set(tmp_path.glob("closed-*"))) == 1  # even the one that hangs
        [runner] = cluster.runners()
        [trainer] = psutil.Process(training.process.pid).children()
        trainer.send_signal(ending)
        exit_status = training.process.wait(30)
        wait_until(lambda: not runner.is_running(), 30)
    if ending == signal.SIGTERM:
        assert exit_status == 143 and status(training.run_dir)["state"] == "stopped"
        assert set(tmp_path.glob("closed-*")) > closed_before


def test_a_module_that_a_node_lacks_is_named(cluster, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "mine.py").write_text("from tests.tasks import Recall\ndef make(): return Recall()\n")
    cluster.worker.run("mount", "-t", "tmpfs", "empty", code)
    flags = ["mine:make", *TINY, "--num_runners=2", f"--run_dir={tmp_path}/run", *RAY]
    result = run("train", *flags, prefix=[*cluster.head.prefix, "env", f"--chdir={code}"])
    assert result.returncode == 1
    assert f"on {WORKER} cannot import 'mine'. Install it on every node" in last_line(result)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_runners=3", "--num_runners=3 needs a CPU each, and the Ray cluster has"),
        (f"--ray_address={HEAD}:6380", f"--ray_address={HEAD}:6380: Connection refused"),
    ],
)
def test_an_unusable_cluster_is_refused_before_the_run_folder_is_made(
    cluster, tmp_path, flag, message
):
    result = train(cluster.head, tmp_path / "run", "CartPole-v1", *RAY, flag)
    assert result.returncode == 2 and message in last_line(result)
    assert not (tmp_path / "run").exists()


def test_a_run_waits_for_a_node_that_is_still_to_come_and_fails_when_the_head_is_lost(tmp_path):
    flags = ["CartPole-v1", *TINY, *RAY, "--num_timesteps=1e9"]
    with (
        namespaces.cluster(head_cpus=0, worker_cpus=None) as cluster,
        Training(tmp_path / "run", *flags, prefix=cluster.head.prefix) as training,
    ):
        training.wait_for(lambda: "0 free of 0. Waiting up to" in training.output())
        cluster.start_worker(cpus=1)
        training.wait_for_progress()
        assert "shares one" not in training.output()
        cluster.head.kill_ray()
        assert training.process.wait(180) == 1
        wait_until(lambda: status(training.run_dir)["state"] == "failed", 20)
        assert "head" in status(training.run_dir)["reason"], training.output()


def test_a_variable_reaches_the_runners_through_the_callers_own_connection(cluster, tmp_path):
    [_, script] = re.findall(
        r"```(?:sh|python)\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL
    )[:2]
    (tmp_path / "my_module.py").write_text(
        "import os\nfrom tests.tasks import Counter\n"
        "def make_env(): return Counter(length=1, reward=float(os.environ['SIMULATOR_KEY']))\n"
    )
    script = script.replace("10.0.0.1", HEAD).replace(
        "num_runners=32", "num_runners=1, num_timesteps=512, eval_episodes=0, run_dir='run'"
    )
    cluster.head.run("env", f"--chdir={tmp_path}", "SIMULATOR_KEY=7", sys.executable, "-c", script)
    assert {score for [score] in read_rows(tmp_path / "run/episodes.csv", ["score"])} == {7}


def test_a_port_that_is_not_the_heads_is_refused(cluster, tmp_path):
    listen = (
        "import socket, subprocess, sys;"
        f"server = socket.create_server(('{HEAD}', 8265));"
        "sys.exit(subprocess.call(sys.argv[1:]))"
    )
    prefix = [*cluster.head.prefix, sys.executable, "-c", listen]
    result = run("train", "CartPole-v1", *RAY, f"--ray_address={HEAD}:8265", prefix=prefix)
    assert result.returncode == 2 and "The port has to be the head's" in last_line(result)
