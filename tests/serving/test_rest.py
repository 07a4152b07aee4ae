"""Tests `serve` as a real process on loopback, and its parsing of request bodies in isolation."""

import concurrent.futures
import contextlib
import json
import select
import shlex
import shutil
import socket
import sys
import threading
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import keras_a3c
from keras_a3c import ConfigError
from keras_a3c.cli.main import main
from keras_a3c.serving.export import export_policy
from keras_a3c.serving.rest import server as server_module
from keras_a3c.serving.rest.app import _predict
from keras_a3c.serving.rest.bodies import MAX_BYTES, InputSpec, PredictRequest, RequestError
from keras_a3c.serving.rest.servable import Servable
from keras_a3c.serving.rest.source import find_source
from keras_a3c.serving.rest.versions import Versions
from tests.lab import Lab
from tests.processes import ROOT, wait_until
from tests.serving.rest_server import Server
from tests.serving.session import Served
from tests.tasks import Counter

ROW = {"observation": [0.0, 0.1, 0.0, -0.1], "state": [0.0]}
COLUMNS = {"inputs": {name: [value] for name, value in ROW.items()}}
CARTPOLE_EXPORT = ROOT / "saved_models/cartpole/1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(CARTPOLE_EXPORT, tmp_path_factory.mktemp("serve") / "log") as server:
        yield server


def test_status_and_metadata_are_as_tensorflow_serving_writes_them(server):
    assert server.url.startswith("http://127.0.0.1:") and server.path == "/v1/models/cartpole"
    ok = {"error_code": "OK", "error_message": ""}
    status = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]}
    assert server.ask() == server.ask("/V1/Models/cartpole/versions/1") == (200, status)
    _, metadata = server.ask("/versions/1/metadata")
    assert metadata["model_spec"] == {"name": "cartpole", "signature_name": "", "version": "1"}
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    assert signatures["greedy"]["method_name"] == "tensorflow/serving/predict"
    assert signatures["serving_default"]["inputs"]["observation"] == {
        "dtype": "DT_FLOAT",
        "name": "serving_default_observation:0",
        "tensor_shape": {
            "dim": [{"size": "-1", "name": ""}, {"size": "4", "name": ""}],
            "unknown_rank": False,
        },
    }


def test_rows_and_columns_give_exactly_what_the_saved_model_does(server):
    rows = [ROW, ROW | {"observation": [0, -0.2, 0, 0.2]}]
    columns = {name: [row[name] for row in rows] for name in ROW}
    expected = {k: x.tolist() for k, x in Served(CARTPOLE_EXPORT)("greedy", **columns).items()}
    assert server.ask(":predict", {"inputs": columns}) == (200, {"outputs": expected})
    by_row = [{name: values[row] for name, values in expected.items()} for row in range(2)]
    assert server.ask("/versions/1:predict", {"instances": rows}) == (200, {"predictions": by_row})
    _, sampled = server.ask(":predict", {"instances": [ROW] * 999, "signature_name": "sample"})
    share = np.mean([row["action"] for row in sampled["predictions"]])
    assert 0 < share == pytest.approx(expected["probabilities"][0][1], abs=0.08)


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/v1/models/x:predict", COLUMNS, 404, "Servable not found for request: Latest(x)"),
        ("/versions/2:predict", COLUMNS, 404, "not found for request: Specific(cartpole, 2)"),
        ("/versions/0/metadata", None, 404, "Specific(cartpole, 0)"),
        ("/v1/models/x", None, 404, "Could not find any versions of model x"),
        ("/versions/2", None, 404, "Could not find version 2 of model cartpole"),
        (":predict", None, 400, "Malformed request: GET /v1/models/cartpole:predict"),
        (":classify", COLUMNS, 400, "Malformed request: POST"),
        (":predict", COLUMNS | {"signature_name": "best"}, 400, '"best" not found in signature'),
        (":predict", b"", 400, "JSON Parse error"),
        (":predict", b"\xff{", 400, "JSON Parse error"),
        (":predict", {"instances": [ROW | {"state": [0, 0]}]}, 400, "shape [batch, 1]"),
    ],
)
def test_a_wrong_request_gets_its_status_and_cause(server, path, body, status, message):
    found, answer = server.ask(path, body)
    assert found == status and list(answer) == ["error"] and message in answer["error"]


def test_a_body_past_a_limit_is_refused_and_the_server_keeps_running(server):
    with server.connect() as connection:  # refused before any of the body is sent
        connection.request("POST", f"{server.path}:predict", headers={"Content-Length": 10**12})
        assert connection.getresponse().status == 413
    chunks = iter([b" " * 2**20] * (MAX_BYTES // 2**20 + 1))
    assert server.ask(":predict", chunks) == (413, {"error": "The body is larger than 16 MiB."})
    assert "nested more than 32" in server.ask(":predict", b"[" * 10**6)[1]["error"]
    assert server.ask(":predict", b'["' + b"]" * 10**5 + b'",' + b"[" * 10**5)[0] == 400
    with server.connect() as connection:  # a client that disconnects halfway
        connection.request("POST", f"{server.path}:predict", b"{", {"Content-Length": 99})
    assert server.ask(":predict", COLUMNS)[0] == 200
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "pages.test:8501"}, 403),
        ({"Origin": "https://pages.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8501", "Origin": "http://[::1]:3000"}, 200),
    ],
)
def test_on_loopback_a_foreign_web_page_is_refused(server, headers, status):
    assert server.ask(":predict", COLUMNS, headers=headers)[0] == status


def test_a_million_tiny_rows_are_refused_before_they_are_parsed(server):
    limit = {"error": "A request to this model may have at most 10,000 rows."}
    assert server.ask(":predict", b'{"inputs": {"state": [' + b"[0]," * 10**6) == (413, limit)
    assert server.ask(":predict", {"instances": [ROW] * 10_001}) == (413, limit)
    assert server.ask(":predict", {"instances": [ROW] * 10_000})[0] == 200


class Catalogue(Counter):
    observation_space = spaces.Dict(kind=spaces.Discrete(5), size=spaces.Box(0, 1, (1,)))
    action_space = spaces.Discrete(10_000)

    def reset(self, **kwargs):
        return {"kind": 0, "size": self.array}, {"action_mask": np.ones(10_000, bool)}


def test_serve_refuses_what_act_refuses_and_an_answer_that_would_be_huge():
    flags = {"action_mask": True, "lstm_units": 0, "hidden_units": (2,), "envs_per_runner": 1}
    lab = Lab(f"{__name__}:Catalogue", **flags)
    export = export_policy(lab.network, lab.checkpoint().info, Path("versions"))
    policy, servable = keras_a3c.load(export), Servable(export)
    good = {"observation_kind": 1, "observation_size": [0.5], "state": [0.0]}
    good["action_mask"] = [True] * 10_000
    for change, cause in [
        ({"observation_size": [np.nan]}, r"observation_size is not finite \(nan\)"),
        ({"state": [np.inf]}, r"state is not finite \(inf\)"),
        ({"observation_kind": 99}, r"observation_kind is 99, outside Discrete\(5\)"),
        ({"action_mask": [False] * 10_000}, "allows no action"),
    ]:
        kind, size, state, mask = (row := good | change).values()
        with pytest.raises(ConfigError, match=cause) as act_error:
            policy.act({"kind": kind, "size": size}, state, action_mask=mask)
        with pytest.raises(RequestError) as serve_error:
            _predict(servable, json.dumps({"instances": [good, row]}).encode())
        assert (serve_error.value.status, str(serve_error.value)) == (400, str(act_error.value))
    with pytest.raises(RequestError, match="at most 49 rows") as refused:
        _predict(servable, json.dumps({"instances": [good] * 50}).encode())
    assert refused.value.status == 413


@pytest.mark.slow
def test_stalled_connections_are_closed_and_never_keep_a_client_out(monkeypatch):
    limits = "from keras_a3c.serving.rest import connections as c; "
    limits += "c.REQUEST_TIMEOUT_SECONDS, c.MAX_CONNECTIONS = 5, 3; import keras_a3c.__main__"
    monkeypatch.setattr("tests.serving.rest_server.COMMAND", [sys.executable, "-c", limits])
    with Server(CARTPOLE_EXPORT, "log") as server, contextlib.ExitStack() as cleanup:
        address = urllib.parse.urlsplit(server.url)
        assert server.ask()[0] == 200
        stalled = []
        for sent in (b"", b"", b"POST /v1", b"POST /v1 HTTP/1.1\r\nHost: localhost\r\n"):
            stalled.append(socket.create_connection((address.hostname, address.port), 60))
            cleanup.enter_context(stalled[-1]).sendall(sent)
        assert server.ask(":predict", COLUMNS)[0] == 200
        # A closed socket is readable. So far only the two oldest have been closed, to make room.
        assert select.select(stalled, [], [], 0)[0] == stalled[:2]
        assert [each.recv(1) for each in stalled] == [b""] * 4
    assert "Traceback" not in server.log.read_text()


SPECS = {
    "pixels": InputSpec(np.dtype(np.uint8), (2, 1)),
    "mask": InputSpec(np.dtype(bool), (2,)),
    "speed": InputSpec(np.dtype(np.float32), ()),
}
VALID_INPUTS = {"pixels": [[[1], [2]]], "mask": [[True, False]], "speed": [1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pixels": [[[1], [256]]]}, "outside the range of uint8"),
        ({"pixels": [[[1], [1.5]]]}, "has 1.5, which is not of type uint8"),
        ({"pixels": [[[1], [2, 3]]]}, "[batch, 2, 1], but its axis 2 has length 2"),
        ({"pixels": [[1, 2]]}, "has no axis 2"),
        ({"mask": [[1, 0]]}, "not of type bool"),
        ({"speed": [True]}, "has true"),
        ({"speed": ["1"]}, 'has "1"'),
        ({"speed": [None]}, "has null"),
        ({"speed": [1e39]}, "outside the range of float32"),
        ({"speed": [10**400]}, "outside the range of float32"),
        ({"speed": [[1]]}, "has more axes"),
        ({"speed": 1}, "has no rows"),
        ({"speed": [1, 2]}, "mask has 1, speed has 2"),
        ({"sped": [1]}, "unknown input 'sped'. It needs exactly mask, pixels, speed"),
    ],
)
def test_the_error_explains_a_wrong_shape_type_or_name(changes, message):
    with pytest.raises(RequestError) as raised:
        PredictRequest(json.dumps({"inputs": VALID_INPUTS | changes}).encode()).arrays(SPECS)
    assert message in str(raised.value)


@given(arrays(np.uint8, (3, 2, 1)), arrays(bool, (3, 2)), arrays(np.float32, 3))
def test_arrays_survive_a_round_trip_through_json_exactly(pixels, mask, speed):
    sent = {"pixels": pixels, "mask": mask, "speed": speed}
    for key in ("inputs", "instances"):
        [content] = PredictRequest(json.dumps({key: 0}).encode()).format_response(sent).values()
        np.testing.assert_equal(
            PredictRequest(json.dumps({key: content}).encode()).arrays(SPECS), sent
        )


NUMBERS = st.integers(-1, 256) | st.sampled_from([0.5, 1e39, 2**63, True, None, "1"])
NESTED = st.recursive(NUMBERS, lambda parts: st.lists(parts, max_size=2), max_leaves=6)
NEARLY_RIGHT = st.lists(st.lists(st.lists(NUMBERS, max_size=2), min_size=2, max_size=2), max_size=2)


@settings(max_examples=400)
@given(NESTED | NEARLY_RIGHT, st.sampled_from([np.uint8, np.float32]), st.booleans())
def test_the_quick_parser_reads_and_refuses_what_the_standard_one_does(value, dtype, by_row):
    def outcome(extra):
        content = {"inputs": {"x": value}}
        if by_row and isinstance(value, list):
            content = {"instances": [{"x": row} for row in value]}
        try:
            request = PredictRequest(json.dumps(content | extra).encode())
            return request.arrays({"x": InputSpec(np.dtype(dtype), (2, 1))})["x"].tolist()
        except RequestError as error:
            return str(error)

    assert outcome({}) == outcome({"unread": np.nan})  # only the standard parser takes NaN


def test_a_frame_is_read_without_making_lists(monkeypatch):
    monkeypatch.setattr("keras_a3c.serving.rest.json_arrays.as_lists", None)
    frames = np.random.default_rng(0).integers(0, 256, (2, 5, 4, 3), np.uint8)
    by_row = {"instances": [{"x": frame} for frame in frames.tolist()]}
    for content in ({"inputs": {"x": frames.tolist()}}, by_row):
        request = PredictRequest(json.dumps(content, indent=1).encode())
        read = request.arrays({"x": InputSpec(frames.dtype, frames.shape[1:])})["x"]
        np.testing.assert_array_equal(read, frames, strict=True)


KEYS = st.sampled_from(["inputs", "instances", "signature_name", *SPECS])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda parts: st.lists(parts, max_size=2) | st.dictionaries(KEYS, parts),
    max_leaves=8,
)


@given(ANY_JSON)
def test_any_json_in_any_place_is_read_or_refused(value):
    for body in (
        value,
        {"inputs": value},
        {"instances": value},
        {"inputs": VALID_INPUTS | {"mask": value}},
    ):
        try:
            read = PredictRequest(json.dumps(body).encode()).arrays(SPECS)
        except RequestError:
            continue
        assert read["mask"].tolist() == value


@pytest.mark.slow
def test_versions_come_and_go_with_no_failed_request_and_sigterm_lets_the_last_one_finish():
    shutil.copytree(CARTPOLE_EXPORT, "models/1")

    def states():
        return {int(v["version"]): v["state"] for v in server.ask()[1]["model_version_status"]}

    def send_requests():
        with server.connect() as connection:
            codes = set()
            while not stopped.wait(0.01):
                codes.add(server.ask(":predict", COLUMNS, connection)[0])
            return codes

    stopped = threading.Event()
    with Server("models", "log", "--model_name=a b") as server:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            client = pool.submit(send_requests)
            try:
                shutil.copytree(CARTPOLE_EXPORT, "staged")
                [data] = Path("staged/variables").glob("*.data-*")
                data.write_bytes(data.read_bytes()[:1000])
                Path("staged").rename("models/2")
                wait_until(lambda: states() == {1: "AVAILABLE", 2: "END"})
                [damaged] = server.ask("/versions/2")[1]["model_version_status"]
                assert "models/2 is damaged" in damaged["status"]["error_message"]
                shutil.copy(CARTPOLE_EXPORT / "variables" / data.name, "models/2/variables")
                wait_until(lambda: states() == {1: "AVAILABLE", 2: "AVAILABLE"})
                assert "Version 2 cannot be loaded" in server.log.read_text()
                shutil.copytree(CARTPOLE_EXPORT, "models/10")
                wait_until(lambda: states() == {1: "END", 2: "AVAILABLE", 10: "AVAILABLE"})
                assert server.ask("/metadata")[1]["model_spec"]["version"] == "10"
                codes = [server.ask(f"/versions/{n}:predict", COLUMNS)[0] for n in (1, 2)]
                assert codes == [404, 200]
                shutil.rmtree("models/10")
                wait_until(lambda: states() == {1: "AVAILABLE", 2: "AVAILABLE", 10: "END"})
            finally:
                stopped.set()
        assert client.result() == {200}

        body = json.dumps(COLUMNS).encode()
        with server.connect() as connection:
            headers = {"Content-Length": len(body)}
            connection.request("POST", f"{server.path}:predict", body[:5], headers)
            server.ask()  # ensures that the server has accepted the unfinished request
            server.process.terminate()
            time.sleep(1)
            connection.send(body[5:])
            assert connection.getresponse().status == 200
        assert server.process.wait(30) == 143


def test_a_version_that_is_replaced_under_the_same_number_is_reloaded(cartpole):
    shutil.copytree(CARTPOLE_EXPORT, "models/1")
    versions = Versions(find_source("models", None))

    def state_size():
        versions.refresh()
        return versions.loaded[1].signature("greedy").specs["state"].shape[0]

    assert state_size() == 1
    shutil.rmtree("models/1")
    assert state_size() == 1
    shutil.copytree(cartpole[1], "models/1")
    assert state_size() > 1


def test_a_port_in_use_and_a_folder_with_no_loadable_version_are_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(CARTPOLE_EXPORT), f"--port={taken.getsockname()[1]}"]) == 2
    assert "Address already in use" in capsys.readouterr().err
    Path("models/1").mkdir(parents=True)
    assert main(["serve", "models", "--port=0"]) == 2
    assert "No version in" in capsys.readouterr().err


@pytest.mark.parametrize(("host", "warns"), [("127.0.0.1", False), ("0.0.0.0", True)])
def test_any_host_but_loopback_gets_a_warning(host, warns, monkeypatch, capsys):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: socket.socket())
    server_module._listen(host, 0).close()
    assert ("no authentication" in capsys.readouterr().err) == warns


def test_a_run_folder_serves_its_exports_under_the_runs_name(cartpole, capsys):
    shutil.copytree(cartpole[0], "my run")
    assert main(["serve", "my run"]) == 2
    assert main(shlex.split(capsys.readouterr().err.partition("keras-a3c")[2])) == 0
    Path("my run/export/1").rename("my run/export/3")
    for path in ("my run", "my run/export", "my run/export/3"):
        source = find_source(path, None)
        assert (source.name, source.versions()) == ("my_run", {3: Path.cwd() / "my run/export/3"})
