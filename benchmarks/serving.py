"""Latency, memory and start-up of the four ways to serve, and `serve` under load."""

import argparse
import collections
import concurrent.futures
import json
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.parse
from pathlib import Path

import gymnasium
import numpy as np
import psutil

from tests.processes import COMMAND
from tests.serving.rest_server import Server

_CLIENT = Path(__file__).with_name("serving_client.py")


def measure(way: str, path: object, inputs: Path) -> dict:
    command = [sys.executable, "-P", _CLIENT, way, str(path), inputs, str(time.time())]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def beside_parsing(server: Server, observation: np.ndarray, state_size: int) -> str:
    """Times the answer to a request that is already written, and `json.loads` on the same bytes."""
    row = {"observation": observation.tolist(), "state": [0.0] * state_size}
    body = json.dumps({"instances": [row]}).encode()
    with server.connect() as connection:

        def ask() -> None:
            connection.request("POST", f"{urllib.parse.urlsplit(server.url).path}:predict", body)
            assert (response := connection.getresponse()).status == 200 and response.read()

        times = [timeit.repeat(x, number=1, repeat=100) for x in (ask, lambda: json.loads(body))]
    return "an answer takes {:.3g} ms, and `json.loads` {:.3g}".format(*1000 * np.median(times, 1))


def compare_ways(export: Path, scratch: Path) -> None:
    files = {"onnx": scratch / "policy.onnx", "litert": scratch / "policy.tflite"}
    for file in files.values():
        subprocess.check_output([*COMMAND, "export", export, f"--output={file}"])
    policy = json.loads(Path(f"{files['onnx']}.json").read_bytes())
    env = gymnasium.make(policy["env_id"], **policy["env_kwargs"])
    observations = [env.reset(seed=seed)[0] for seed in range(20)]
    sizes = {name: policy[name] for name in ("state_size", "noise_size")}
    np.savez(inputs := scratch / "inputs.npz", observations=observations, **sizes)

    results = {
        "SavedModel": measure("saved_model", export, inputs),
        "onnxruntime": measure("onnx", files["onnx"], inputs),
        "LiteRT": measure("litert", files["litert"], inputs),
    }
    launched = time.monotonic()
    with Server(export, scratch / "log") as server:
        own = {
            "start": time.monotonic() - launched,
            "bytes": psutil.Process(server.process.pid).memory_info().rss,
        }
        results["`serve`"] = measure("rest", server.url, inputs) | own
        beside = beside_parsing(server, observations[0], policy["state_size"])
    for way, result in results.items():
        times = [
            "{:.3g} ({:.3g})".format(*np.multiply(1000, result[f"batch {batch}"]))
            for batch in (1, 16)
        ]
        costs = f"{result['bytes'] / 1e6:.0f} | {result['start']:.1f}"
        print(f"| {export.parent.name} | {way} | {' | '.join(times)} | {costs} |", flush=True)
    print(f"| {export.parent.name} | {beside} | | | | |", flush=True)


def under_load(export: Path, scratch: Path, clients: int, seconds: float) -> None:
    """Each client plays episodes of 50 steps on one version. A version is added every 10 s."""
    shutil.copytree(export, scratch / "versions/1")
    policy = json.loads((export / "assets.extra/policy.json").read_bytes())
    observation = gymnasium.make(policy["env_id"], **policy["env_kwargs"]).reset()[0].tolist()

    def play(_: int) -> collections.Counter:
        answers: collections.Counter = collections.Counter()
        with server.connect() as connection:
            while time.monotonic() < end:
                version = server.ask("/metadata", None, connection)[1]["model_spec"]["version"]
                row = {"observation": observation, "state": [0.0] * policy["state_size"]}
                for _ in range(50):
                    path = f"/versions/{version}:predict"
                    status, answer = server.ask(path, {"instances": [row]}, connection)
                    answers[version, status] += 1
                    row["state"] = answer.get("predictions", [row])[0]["state"]
        return answers

    with (
        Server(scratch / "versions", scratch / "log") as server,
        concurrent.futures.ThreadPoolExecutor(clients) as pool,
    ):
        end, memory = time.monotonic() + seconds, []
        counts = pool.map(play, range(clients))
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(10, left))
            memory.append(f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f}")
            shutil.copytree(export, scratch / "staged")
            (scratch / "staged").rename(scratch / f"versions/{len(memory) + 1}")
        answers = sum(counts, collections.Counter())
    failures = sum(count for (_, status), count in answers.items() if status != 200)
    print(
        f"\n{clients} clients: {answers.total():,} requests on {len({v for v, _ in answers})} "
        f"versions, {failures} failed. The server's MB, every 10 s: {', '.join(memory)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shipped = [Path("saved_models", name, "1") for name in ("cartpole", "pong")]
    parser.add_argument("exports", nargs="*", type=Path, default=shipped)
    parser.add_argument("--clients", type=int, default=16, help="of the first export")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    print("| Policy | Way | Batch of 1, ms | Of 16, ms | MB | Start-up, s |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for export in options.exports:
            compare_ways(export, Path(scratch))
        under_load(options.exports[0], Path(scratch), options.clients, options.seconds)


if __name__ == "__main__":
    main()
