import functools

import pytest

from keras_a3c.serving.export import export_policy
from tests.lab import Lab
from tests.serving.cases import CASES
from tests.serving.session import Served


@pytest.fixture(scope="package")
def exported(tmp_path_factory):
    """A function that returns a case's `Lab` and its loaded SavedModel, building each case once."""

    @functools.cache
    def build(case):
        env_id, settings = CASES[case]
        lab = Lab(env_id, envs_per_runner=4, num_local_steps=8, **settings).scramble()
        folder = tmp_path_factory.mktemp("export")
        return lab, Served(export_policy(lab.network, lab.checkpoint().info, folder))

    return build
