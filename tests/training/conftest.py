import contextlib
import types

import pytest

from keras_a3c.runtime.local.forking import best_launcher


@pytest.fixture(scope="package")
def _launcher():
    with contextlib.closing(best_launcher(fork_this_process=False)) as launcher:
        yield launcher


@pytest.fixture
def shared_fork_server(_launcher, monkeypatch):
    """Makes `train` fork its workers from one server, which imports TensorFlow only once.

    Those workers do not have the test's working directory or its environment variables.
    """
    kept_open = types.SimpleNamespace(launch=_launcher.launch, close=lambda: None)
    monkeypatch.setattr("keras_a3c.training.workers.best_launcher", lambda **_: kept_open)
