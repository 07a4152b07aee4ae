import pytest


@pytest.fixture
def no_xla(monkeypatch):
    monkeypatch.setattr("keras_a3c.algorithms.learner.GRADIENTS_BEFORE_XLA", 10**9)
