from tests.training.conftest import _launcher, shared_fork_server  # noqa: F401
