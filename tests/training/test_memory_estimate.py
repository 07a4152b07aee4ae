import pytest
from gymnasium import spaces

from keras_a3c import Config, ConfigError
from keras_a3c.training.planning.plan import make_plan
from tests.tasks import Counter


class HugeVocabulary(Counter):
    observation_space = spaces.Discrete(10**7)


def test_one_hot_inputs_count_only_for_a_built_in_torso(monkeypatch):
    monkeypatch.setattr("keras_a3c.training.planning.memory_estimate.available_memory", lambda: 4e9)
    # 10^7 inputs x 64 units x 4 bytes is 2.6 GB for each copy of the first layer.
    with pytest.raises(ConfigError, match=r"GB of memory.*Most is for weights"):
        make_plan(Config(), HugeVocabulary, None, None)
    own_torso = Config(torso="tests.tasks:dense_torso")
    assert make_plan(own_torso, HugeVocabulary, None, None).config.torso == own_torso.torso
