import pytest

from keras_a3c.serving.export import export_policy
from tests.lab import Lab


@pytest.fixture(scope="session")
def cartpole(tmp_path_factory):
    """An untrained, normalised, recurrent policy: its run folder and its export."""
    folder = tmp_path_factory.mktemp("cartpole")
    lab = Lab("CartPole-v1", envs_per_runner=4, frame_stack=2).scramble()
    return lab.save(folder / "run"), export_policy(
        lab.network, lab.checkpoint().info, folder / "export"
    )
