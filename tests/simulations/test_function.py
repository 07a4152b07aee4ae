import gc
import threading
import time
import tracemalloc
import weakref

import gymnasium
import numpy as np
import pytest
import simpy
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from keras_a3c import Config, ConfigError, Simulation
from keras_a3c.envs.batches.interface import BatchSpec
from keras_a3c.envs.batches.kinds import open_batch
from keras_a3c.envs.factory import find_env
from keras_a3c.envs.spaces.validation import InvalidValueError
from keras_a3c.user_code import user_traceback


def simulation(run):
    return Simulation(run, spaces.Discrete(100), spaces.Discrete(3))


def test_each_step_has_what_was_paid_for_its_action_and_the_time_that_it_took():
    def run(agent):
        agent.reward(100, fee=1)
        first = agent.act(1, time=10)
        agent.reward(first, fee=2, note="a")
        agent.reward(0.5, note="b")
        agent.reward(agent.act(2, time=10))
        agent.truncate(3, time=12.5)

    env = simulation(run)
    assert env.reset(seed=0)[0] == 1
    assert env.step(2) == (2, 102.5, False, False, {"fee": 2, "note": "b", "elapsed": 0})
    assert env.step(1) == (3, 1, False, True, {"elapsed": 2.5})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_returning_terminates_and_with_no_time_there_is_no_clock():
    env = simulation(lambda agent: agent.reward(agent.act(7), late=True) or agent.reward(0, late=1))
    env.reset()
    assert env.step(2) == (7, 2, True, False, {"late": 2})


def test_it_passes_gymnasiums_own_checks_of_seeds_and_spaces():
    def run(agent):
        while True:
            agent.act(agent.np_random.integers(100))

    check_env(simulation(run), skip_render_check=True)


def test_an_episode_with_no_decision_is_passed_over():
    env = simulation(lambda agent: agent.np_random.random() < 0.2 and agent.act(5))
    assert {env.reset(seed=seed)[0] for seed in range(20)} == {5}


@pytest.mark.parametrize("ending", ["reset", "close", "drop"])
def test_a_simpy_model_that_is_cut_short_runs_its_finally_block_once(ending):
    unwound = []

    def run(agent):
        def machine():
            while True:
                agent.act(1, time=model.now)
                yield model.timeout(1)

        model = simpy.Environment()
        for _ in range(3):  # the others ask for actions before SimPy passes the exception on
            model.process(machine())
        try:
            model.run()
        finally:
            unwound.append(agent.np_random.random())

    env = simulation(run)
    env.reset(seed=0)
    env.step(0)
    if ending == "drop":
        del env
    else:
        getattr(env, ending)()
    assert len(unwound) == 1


def test_copies_that_are_slow_to_unwind_are_all_unwound(capsys):
    unwound = []

    def run(agent):
        try:
            agent.act(0)
        finally:
            time.sleep(0.2)
            unwound.append(True)

    with open_batch(BatchSpec(find_env(Config(), lambda: simulation(run)), 4)) as envs:
        envs.start(range(4), endless=True)
    assert len(unwound) == 4 and not capsys.readouterr().err


def test_an_error_in_a_simpy_process_comes_with_the_line_that_raised_it():
    def run(agent):
        def machine():
            yield model.timeout(1 / agent.act(0))

        model = simpy.Environment()
        model.run(model.process(machine()))

    env = simulation(run)
    env.reset()
    with pytest.raises(ZeroDivisionError) as raised:
        env.step(0)
    assert "1 / agent.act(0)" in user_traceback(raised.value)
    assert env.reset()[0] == 0


def swallows(agent):
    for _ in range(20_000):
        try:
            agent.act(0)
        except BaseException:
            continue


def is_a_generator(agent):
    yield agent.act(0)


def acts_on_another_thread(agent):
    errors = []

    def act():
        with pytest.raises(InvalidValueError) as raised:
            agent.act(0)
        errors.append(raised.value)

    thread = threading.Thread(target=act)
    thread.start()
    thread.join()
    raise errors[0]


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (lambda agent: None, "100 episodes in a row without asking"),
        (lambda agent: [agent.act(0, time) for time in (5, 4)], "time went from 5 to 4"),
        (lambda agent: [agent.act(0, time) for time in (5, np.nan)], "time went from 5 to nan"),
        (lambda agent: [agent.act(0, time) for time in "ab"], "time is 'b', and no number"),
        (lambda agent: [agent.act(0, time) for time in (None, 4)], "not with another"),
        (lambda agent: [agent.act(0, 1), agent.truncate(0)], "and with a truncation"),
        (lambda agent: [agent.truncate(0), agent.act(0)], "after the episode had ended"),
        (lambda agent: [agent.act(0), agent.reward([1, 2])], "not one number"),
        (swallows, "goes on asking for actions"),
        (is_a_generator, "has `yield`"),
        (acts_on_another_thread, "on the thread"),
    ],
)
def test_a_mistake_is_named(run, cause):
    env = simulation(run)
    with pytest.raises(InvalidValueError, match=cause):
        env.reset()
        env.step(0)
        env.reset()


def test_the_function_has_to_be_one():
    with pytest.raises(ConfigError, match="takes a function"):
        simulation(None)


def test_a_request_with_no_mask_allows_every_action():
    def run(agent):
        for mask in (None, [0, 1, 0], None):
            agent.act(0, action_mask=mask)

    factory = find_env(Config(action_mask=True), lambda: simulation(run))
    with open_batch(BatchSpec(factory)) as envs:
        envs.start([0], endless=True)
        masks = []
        for _ in range(3):
            masks += envs.observations["action_mask"].tolist()
            envs.step({"action": np.array([1])})
    assert masks == [[1, 1, 1], [0, 1, 0], [1, 1, 1]]


def test_nothing_is_left_of_100_000_episodes_whether_they_end_or_are_cut_short():
    agents = weakref.WeakSet()

    def run(agent):
        agents.add(agent)
        agent.act(0, time=0)
        agent.act(0, time=1)

    env, threads = simulation(run), threading.active_count()

    def play(episodes):
        for episode in range(episodes):
            env.reset()
            for _ in range(episode % 3):
                env.step(0)
        gc.collect()

    play(90_000)
    tracemalloc.start()
    play(10_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(agents) <= 1 and grown < 20_000 and threading.active_count() == threads
