"""Times one way of calling a policy, in a process that imports only what that way needs."""

import http.client
import json
import sys
import time
import urllib.parse
from collections.abc import Callable
from pathlib import Path

import numpy as np

Step = Callable[[np.ndarray, np.ndarray], np.ndarray]  # observations and states, to states


def saved_model(path: str, _: int) -> Step:
    import tensorflow as tf

    one = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    session = tf.compat.v1.Session(graph=tf.Graph(), config=one)
    signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["greedy"]
    inputs = [signature.inputs[name].name for name in ("observation", "state")]
    outputs = [signature.outputs[name].name for name in ("action", "state")]
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))[1]


def onnx(path: str, noise_size: int) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def step(observation: np.ndarray, state: np.ndarray) -> np.ndarray:
        noise = np.full((len(state), noise_size), 0.5, np.float32)
        inputs = {"observation": observation, "state": state, "noise": noise}
        return session.run(["action", "next_state"], inputs)[1]

    return step


def litert(path: str, noise_size: int) -> Step:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(path, num_threads=1).get_signature_runner()

    def step(observation: np.ndarray, state: np.ndarray) -> np.ndarray:
        noise = np.full((len(state), noise_size), 0.5, np.float32)
        return runner(observation=observation, state=state, noise=noise)["next_state"]

    return step


def rest(url: str, _: int) -> Step:
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)

    def step(observation: np.ndarray, state: np.ndarray) -> np.ndarray:
        inputs = {"observation": observation.tolist(), "state": state.tolist()}
        connection.request("POST", f"{parts.path}:predict", json.dumps({"inputs": inputs}).encode())
        return np.float32(json.load(connection.getresponse())["outputs"]["state"])

    return step


def main(way: str, path: str, inputs_file: str, launched: str) -> None:
    """Prints seconds to the first answer, then for each batch a median and a 99th percentile."""
    stored = np.load(inputs_file)
    observations, state_size = stored["observations"], int(stored["state_size"])
    step = globals()[way](path, int(stored["noise_size"]))
    step(observations[:1], np.zeros((1, state_size), np.float32))
    result = {"start": time.time() - float(launched)}
    for batch in (1, 16):
        state, times = np.zeros((batch, state_size), np.float32), []
        while len(times) < 1020 and sum(times[20:]) < 5:
            observation = np.repeat(observations[None, len(times) % len(observations)], batch, 0)
            started = time.perf_counter()
            state = step(observation, state)
            times.append(time.perf_counter() - started)
        result[f"batch {batch}"] = np.percentile(times[20:], [50, 99]).tolist()
        if batch == 1:
            status = Path("/proc/self/status").read_text()
            resident = int(status.partition("VmRSS:")[2].split()[0]) * 1024
            result["bytes"] = resident - observations.nbytes
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
