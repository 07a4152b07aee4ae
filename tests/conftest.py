import pytest
from hypothesis import settings

from keras_a3c.model.backend import skip_plotting_import, start_tensorflow

skip_plotting_import()
start_tensorflow(1, "cpu")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
