import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import keras_a3c
from keras_a3c import Config, ConfigError
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.model.architecture import Architecture
from keras_a3c.model.network import build_network
from keras_a3c.policies.entries import matching_arrays
from keras_a3c.serving.files.formats import FORMATS
from keras_a3c.training.planning.plan import make_plan
from tests.lab import FEW_STEPS, Lab

LUCK = "tests.roles.teams:Luck"
VECTOR, ACTION = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
KINDS = {
    "vector": VECTOR,
    "code": spaces.Discrete(3),
    "picture": spaces.Box(0, 255, (16, 16, 1), np.uint8),
    "rows": spaces.Sequence(VECTOR),
}


@pytest.fixture(scope="module")
def networks():
    """One with every kind of entry, each both seen and privileged, and one with joined entries."""
    base = Architecture.of(make_plan(Config(env_id=LUCK), None, None, None).config)
    built = []
    for kinds in (KINDS, {"a": VECTOR, "b": VECTOR}):
        hidden = {f"hidden_{key}": space for key, space in kinds.items()}
        architecture = base._replace(
            privileged=tuple(hidden),
            images=("all",),
            join_entries=True,
            max_set_size=3,
            previous_action=True,
        )
        found = EnvSpaces(spaces.Dict(kinds | hidden), spaces.Box(-1, 1, (2,)))
        built.append(build_network(architecture.preprocessor(found).spaces, architecture, 0))
    return [(each, tf.function(each.decide)) for each in built]


@given(st.integers(0, 2**32 - 1), st.integers(0, 1))
def test_a_privileged_entry_changes_the_value_but_no_action_and_no_state(networks, seed, index):
    (network, decide), random = networks[index], np.random.default_rng(seed)
    specs, hidden = network.input_specs(network.spaces, padded=True), network.spaces.privileged
    own, other = (
        {name: random.uniform(0, 3, (4, *x.shape)).astype(x.dtype) for name, x in specs.items()}
        for _ in "ab"
    )
    other = own | {name: x for name, x in other.items() if name.removesuffix("_length") in hidden}
    rest = np.zeros(4, bool), *(np.float32(random.random((4, n))) for n in (network.state_size, 2))
    first, second = decide(own, *rest), decide(other, *rest)
    for field in ("sample", "log_prob", "state", "own_value"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
    assert len(hidden) > 1 and np.all(first.value != second.value)


def test_no_export_takes_a_privileged_entry(tmp_path):
    run = Lab(LUCK, privileged="luck").scramble().save("run")
    export = keras_a3c.export(run, "export", checkpoint="latest")
    signature = tf.saved_model.load(export).signatures["serving_default"]
    assert signature.structured_input_signature[1].keys() == {"observation_cue", "state"}
    for suffix in FORMATS:
        keras_a3c.export(export, f"policy{suffix}")
        inputs = (tmp_path / f"policy{suffix}.json").read_text()
        assert "observation_cue" in inputs and "observation_luck" not in inputs
    policy, cue = keras_a3c.load(export), {"cue": np.float32([1])}
    np.testing.assert_equal(policy.act(cue), policy.act(cue | {"luck": np.float32([3])}))
    with_and_without = [
        keras_a3c.evaluate(export, env_kwargs=x) for x in ({}, {"entries": ["cue"]})
    ]
    assert with_and_without[0].scores == with_and_without[1].scores


@pytest.mark.parametrize(
    ("env_id", "names", "message"),
    [
        (LUCK, "lukc", "no such entry.*luck"),
        (LUCK, "luck,observation_cue", "leaves the policy nothing to observe"),
        (LUCK, "team_state", "needs a team with a state_space"),
        ("CartPole-v1", "speed", "Make it a Dict"),
        ("tests.roles.teams:Crew", "colour", "leaves the policy nothing to observe"),
        ("tests.roles.teams:Crew", "action_mask", "no such entry"),
    ],
)
def test_entries_that_cannot_be_privileged_are_refused(env_id, names, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(Config(env_id=env_id, privileged=names), None, None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [FEW_STEPS | {"num_timesteps": 12_000}, {"algorithm": "sac", "num_timesteps": 1500}],
)
def test_the_critic_explains_what_the_policy_cannot_see(settings):
    lab = Lab(LUCK, privileged="luck", **settings).train()
    [metrics] = lab.learn(lab.rollout.play())
    assert metrics["explained_variance"] > 0.8  # the cue alone explains nothing
    policy = keras_a3c.load(lab.save("run"), checkpoint="latest")
    assert [policy.act({"cue": np.float32([cue])})[0] for cue in (0, 1)] == [0, 1]


def test_a_policys_observation_is_found_among_further_entries():
    def match(own, **found):
        return matching_arrays(EnvSpaces(own, ACTION), EnvSpaces(spaces.Dict(found), ACTION))

    wider, code = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)
    assert match(spaces.Dict(a=VECTOR), a=wider, b=VECTOR) == {"observation_a": "observation_a"}
    assert match(VECTOR, a=code, b=wider) == {"observation": "observation_b"}
    assert match(VECTOR, a=wider, b=VECTOR) == {"observation": "observation_b"}
    assert match(spaces.Dict(a=VECTOR), b=VECTOR) is None
    assert match(VECTOR, a=VECTOR, action_mask=spaces.MultiBinary(2)) is None
    with pytest.raises(ConfigError, match=r"could be observation\['a'\] or observation\['b'\]"):
        match(VECTOR, a=VECTOR, b=VECTOR)


@pytest.mark.slow
def test_a_student_learns_from_a_teacher_with_another_observation():
    lab = Lab("tests.roles.teams:bare_cue", num_timesteps=30_000, **FEW_STEPS).train()
    teacher = keras_a3c.export(lab.save("teacher"), "export", checkpoint="latest")
    config = Config(env_id=LUCK, privileged="luck", imitate=teacher, num_timesteps=8000)
    run = keras_a3c.train(config)
    policy = keras_a3c.load(run.export_dir)
    assert [policy.act({"cue": np.float32([cue])})[0] for cue in (0, 1)] == [0, 1]
