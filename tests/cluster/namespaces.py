"""A real Ray cluster on one machine: two hosts in namespaces, with no route but to each other.

By default Ray asks cloud metadata addresses where it runs, sends a usage report, and probes
for a routable address. Each is switched off here, and there is no way out in any case.
"""

import contextlib
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.processes import ENVIRONMENT, wait_until

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
_OBJECT_STORE_BYTES = 200_000_000
_AS_ROOT = ["unshare", "--user", "--map-root-user"]
# `cat` is the first process, so everything in the namespace ends when it or its input does.
_NEW_NAMESPACES = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# `ray start --address` does not run with RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0, which has to stay.
# So the worker is made as Ray's own test clusters make theirs.
_WORKER_NODE = f"""
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
parameters = RayParams(
    gcs_address="{ADDRESS}", node_ip_address="{WORKER}", num_cpus=int(sys.argv[1]),
    object_store_memory={_OBJECT_STORE_BYTES}, node_manager_port=0, temp_dir=sys.argv[2],
)
node = Node(parameters, head=False)
print("Ray runtime started", flush=True)
signal.pause()
"""


def why_impossible():
    """Returns why this machine cannot make the namespaces, or None."""
    for program in ("unshare", "nsenter", "ip"):
        if not shutil.which(program):
            return f"there is no `{program}` (util-linux, iproute2)"
    command = [*_AS_ROOT, *_NEW_NAMESPACES, "ip", "link", "add", "type", "veth"]
    trial = subprocess.run(command, capture_output=True, text=True)
    return f"cannot make network namespaces: {trial.stderr.strip()}" if trial.returncode else None


class Host:
    """A simulated machine with its own network, processes and mounts.

    To run a command there, put `prefix` before it.
    """

    def __init__(self, cleanup, token, beside=None):
        self._cleanup = cleanup
        # Not under pytest's folder: the paths of Ray's sockets have to be short.
        self.home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        user = _enter(beside.pid, "--user") if beside else _AS_ROOT
        holder = subprocess.Popen(
            [*user, *_NEW_NAMESPACES, "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        cleanup.enter_context(holder)
        assert holder.stdout.readline(), "the namespace was not made"
        [self._init_process] = psutil.Process(holder.pid).children()
        self.pid = self._init_process.pid
        # Keep the network namespace alive after `kill`. Otherwise the veth pair would vanish, and
        # the other host's address with it.
        cleanup.enter_context(open(f"/proc/{self.pid}/ns/net"))  # noqa: SIM115
        settings = {
            "HOME": self.home,
            "RAY_TMPDIR": self.home,
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_enable_worker_prestart": 0,
        }
        self.prefix = [
            *_enter(self.pid, "--user", "--net", "--pid", "--mount"),
            f"--wdns={self.home}",
            "env",
            "--unset=RAY_ADDRESS",
            *(f"{name}={value}" for name, value in settings.items()),
        ]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, *command):
        return subprocess.check_output(
            [*self.prefix, *map(str, command)], env=ENVIRONMENT, text=True
        )

    def connect(self, address):
        self.run("ip", "address", "add", f"{address}/30", "dev", "link0")
        self.run("ip", "link", "set", "link0", "up")
        routes = self.run("ip", "route").splitlines()
        assert [route.split()[0] for route in routes] == ["10.77.0.0/30"], routes

    def start_node(self, *command):
        log = self.home / "node.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                [*self.prefix, *map(str, command)], env=ENVIRONMENT, stdout=output, stderr=output
            )
        self._cleanup.enter_context(node)
        self._cleanup.callback(self.kill)
        self._node = node
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    def runners(self):
        """The processes of this host's actors."""
        found = []
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                if "ray::JobHost" in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def kill(self):
        """Kills every process of the host at once, as a power cut would."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._init_process.kill()

    def kill_ray(self):
        """Ends the node's own processes, and leaves the host and its other commands."""
        for process in psutil.Process(self._node.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def _processes(self):
        roots = [self._init_process, psutil.Process(self._node.pid)]
        return [child for root in roots if root.is_running() for child in root.children(True)]


class Cluster:
    """A head and a worker host on one link. With `worker_cpus=None`, no worker node starts."""

    def __init__(self, cleanup, head_cpus, worker_cpus):
        token = secrets.token_hex(32)
        self.head = head = Host(cleanup, token)
        self.worker = worker = Host(cleanup, token, beside=head)
        link = ["ip", "link", "add", "link0", "type", "veth", "peer", "name", "link0", "netns"]
        subprocess.run([*_enter(head.pid, "--user", "--net"), *link, str(worker.pid)], check=True)
        head.connect(HEAD)
        worker.connect(WORKER)
        head.start_node(
            Path(sys.executable).with_name("ray"),
            "start",
            "--head",
            "--block",
            "--port=6379",
            "--include-dashboard=false",
            "--disable-usage-stats",
            f"--node-ip-address={HEAD}",
            f"--num-cpus={head_cpus}",
            f"--object-store-memory={_OBJECT_STORE_BYTES}",
        )
        if worker_cpus is not None:
            self.start_worker(worker_cpus)

    def start_worker(self, cpus):
        self.worker.start_node(sys.executable, "-c", _WORKER_NODE, cpus, self.worker.home / "ray")

    def runners(self):
        return self.head.runners() + self.worker.runners()


@contextlib.contextmanager
def cluster(head_cpus, worker_cpus):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(cleanup, head_cpus, worker_cpus)


def _enter(pid, *namespaces):
    return ["nsenter", f"--target={pid}", "--preserve-credentials", *namespaces]
