import contextlib
import functools
import gc
import os
import sys
import tempfile

import pytest
from hypothesis import settings

from keras_a3c.model.backend import claim_process, start_tensorflow

# The user's own key, the private settings of exports and the cache are left alone.
# The processes of pytest-xdist inherit these folders, so each finds what another has compiled.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _STATE = tempfile.TemporaryDirectory(prefix="keras-a3c-state-")
    os.environ["XDG_STATE_HOME"] = _STATE.name
    os.environ["XDG_CACHE_HOME"] = os.path.join(_STATE.name, "cache")

claim_process()
start_tensorflow(1, "cpu")
gc.set_threshold(50_000)  # tracing makes many objects, and the tests' heap is large

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cartpole(tmp_path_factory):
    """An untrained, normalised, recurrent policy: its run folder and its export."""
    from keras_a3c.serving.export import export_policy
    from tests.lab import Lab

    folder = tmp_path_factory.mktemp("cartpole")
    lab = Lab("CartPole-v1", envs_per_runner=4, frame_stack=2).scramble()
    export = export_policy(lab.network, lab.checkpoint().info, folder / "export")
    return lab.save(folder / "run"), export


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache. A test that patches code which is traced needs one."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def _shared_launcher():
    """A function that starts the launcher when a run first needs it."""
    from tests.shared_server import SharedLauncher

    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def launcher():
            cleanup.callback((started := SharedLauncher()).forker.close)
            return started

        yield launcher


@pytest.fixture(autouse=True)
def _shared_fork_server(_shared_launcher, request, monkeypatch):
    if sys.platform == "linux" and not request.node.get_closest_marker("own_fork_server"):
        launcher = "keras_a3c.training.workers.best_launcher"
        monkeypatch.setattr(launcher, lambda **_: _shared_launcher())
