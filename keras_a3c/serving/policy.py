"""Calls a trained policy with NumPy arrays, whether it came from a checkpoint or an export."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.leaves import REWARD, Arrays
from keras_a3c.envs.spaces.validation import InvalidValueError, checked_reward, checked_rows
from keras_a3c.errors import ConfigError
from keras_a3c.model.architecture import GREEDY_NOISE
from keras_a3c.serving.inputs import InputChecker, finite

if TYPE_CHECKING:
    from keras_a3c.model.compiling.graphs import Identity


class Decisions(NamedTuple):
    """What a policy makes of a batch of `B` observations.

    Attributes:
        actions: batched as a Gymnasium `VectorEnv` takes them.
        states: `[B, state_size]`, to pass with the next observations.
        values: `[B]`, the expected returns, as scaled in training.
        probabilities: `[B, n]` for a Discrete action, and else None.
    """

    actions: Any
    states: np.ndarray
    values: np.ndarray
    probabilities: np.ndarray | None


class Policy:
    """Maps raw observations to valid actions. Get one from `keras_a3c.load`.

    The caller keeps each episode's recurrent state, so one policy can play any number of episodes
    at once.

    Attributes:
        greedy: whether `act` takes the most likely action by default, or samples one.
        state_size: the length of the recurrent state vector.
    """

    def __init__(self, step: Any, env_spaces: EnvSpaces, greedy: bool) -> None:
        self._stepper = Stepper(step, env_spaces)
        self._checker = InputChecker(env_spaces)
        self._random = np.random.default_rng()
        self.greedy = greedy
        self.state_size = self._stepper.state_size

    def act(
        self,
        observation: Any,
        state: np.ndarray | None = None,
        *,
        greedy: bool | None = None,
        action_mask: Any = None,
        reward: float | None = None,
    ) -> tuple[Any, np.ndarray]:
        """Returns an action for `env.step`, and the state to pass with the next observation.

        Args:
            observation: one observation, as the environment returns it.
            state: None when an episode starts, and after that the state from the last call.
            greedy: overrides `self.greedy` for this call.
            action_mask: which actions are allowed, for a policy trained with `--action_mask`.
            reward: the reward since the last action, for a policy trained with `--previous_reward`.
                It is taken as 0 when an episode starts.
        """
        masks, rewards = (None if each is None else [each] for each in (action_mask, reward))
        outputs = self._decide(
            [observation], None if state is None else [state], greedy, masks, rewards
        )
        return self._stepper.spaces.action_at(outputs, 0), outputs["state"][0]

    def act_batch(
        self,
        observations: Any,
        states: Any = None,
        *,
        greedy: bool | None = None,
        action_mask: Any = None,
        reward: Any = None,
    ) -> Decisions:
        """Acts on many observations in one call, and also returns values and probabilities.

        Args:
            observations: a list of them, or a batch as a Gymnasium `VectorEnv` returns it.
            states: None if all the episodes start. Otherwise a row is zeros where one starts.
            greedy, action_mask, reward: as for `act`, with a mask or a reward for each row.
        """
        outputs = self._decide(observations, states, greedy, action_mask, reward, all_outputs=True)
        actions = self._stepper.spaces.action_at(outputs, slice(None))
        return Decisions(actions, outputs["state"], outputs["value"], outputs.get("probabilities"))

    def _decide(
        self,
        observations: Any,
        states: Any,
        greedy: bool | None,
        masks: Any,
        rewards: Any,
        *,
        all_outputs: bool = False,
    ) -> Arrays:
        stepper = self._stepper
        _check_given("action_mask", masks, "action_mask", bool(stepper.spaces.given_mask))
        if not (states is None and stepper.sees_reward):
            _check_given("reward", rewards, "previous_reward", stepper.sees_reward)
        try:
            arrays = self._checker.observations(observations, masks)
            size = len(next(iter(arrays.values())))
            shape = (size, self.state_size)
            others = {
                "state": np.zeros(shape) if states is None else np.asarray(states, np.float32)
            }
            if (found := others["state"].shape) != shape:
                skipped = not all_outputs  # `act` added the batch's axis
                raise ConfigError(f"state has shape {found[skipped:]}, not {shape[skipped:]}.")
            if stepper.sees_reward:
                given = np.zeros(size) if states is None else list(map(checked_reward, rewards))
                others[REWARD.name] = checked_rows("reward", given, size)
            arrays |= finite(others)
        except InvalidValueError as error:
            raise ConfigError(f"{error}.") from error
        is_greedy = self.greedy if greedy is None else greedy
        noise = noise_from([self._random] * size, stepper.noise_size, greedy=is_greedy)
        return stepper.outputs(arrays, arrays["state"], noise, all_outputs=all_outputs)


def noise_from(generators: list[np.random.Generator], size: int, *, greedy: bool) -> np.ndarray:
    """Returns a row of noise from each generator, or the noise that gives greedy actions."""
    if greedy:
        return np.full((len(generators), size), GREEDY_NOISE, np.float32)
    return np.array([each.random(size, np.float32) for each in generators])


def _check_given(argument: str, value: Any, flag: str, needed: bool) -> None:
    """Checks that an argument of `act` is given exactly when the policy was trained with `flag`."""
    if needed and value is None:
        raise ConfigError(f"This policy was trained with --{flag}, so act needs {argument}=.")
    if value is not None and not needed:
        raise ConfigError(f"This policy was trained without --{flag}, so act takes no {argument}=.")


class Stepper:
    """Calls a `step_function` with batches of arrays.

    Pass an `identity` if `step` was built in this process and has not been traced yet, unlike one
    that was loaded from an export. It is then traced as a `TracedStep`, which halves the time of a
    call.
    """

    def __init__(self, step: Any, env_spaces: EnvSpaces, identity: Identity | None = None) -> None:
        import tensorflow as tf

        from keras_a3c.model.compiling.tracing import TracedStep, cpu_tensor

        self.spaces = env_spaces
        observation_specs, state_spec, noise_spec = step.input_signature
        self._names = list(observation_specs)
        self.sees_reward = REWARD.name in observation_specs
        self.state_size: int = state_spec.shape[1]
        self.noise_size: int = noise_spec.shape[1]
        self._step = step  # keeps the variables of a loaded function alive

        self._needed = ["state", *(leaf.name for leaf in env_spaces.actions)]
        self._outputs = [*self._needed, "value"]
        self._outputs += ["probabilities"] * isinstance(env_spaces.action_space, Discrete)

        def flat_step(state: Any, noise: Any, *observations: Any) -> list[Any]:
            outputs = step(dict(zip(self._names, observations, strict=True)), state, noise)
            return [outputs[name] for name in self._outputs]

        specs = [state_spec, noise_spec]
        specs += [tf.TensorSpec(spec.shape, spec.dtype) for spec in observation_specs.values()]
        self._graph: Callable[[list[Any]], Any]
        if identity:
            self._graph = TracedStep(flat_step, specs, identity)
            self._to_tensor = cpu_tensor
        else:
            graph = tf.function(flat_step, autograph=False).get_concrete_function(*specs)
            self._graph, self._to_tensor = lambda tensors: graph(*tensors), tf.convert_to_tensor

    def __call__(
        self, observations: Arrays, states: np.ndarray, noise: np.ndarray
    ) -> tuple[Arrays, np.ndarray]:
        """Returns the actions and the next states."""
        outputs = self.outputs(observations, states, noise)
        return outputs, outputs.pop("state")

    def outputs(
        self,
        observations: Arrays,
        states: np.ndarray,
        noise: np.ndarray,
        *,
        all_outputs: bool = False,
    ) -> Arrays:
        """Returns the actions and `state` or, with `all_outputs`, all that an export does."""
        arrays = [states, noise, *(observations[name] for name in self._names)]
        tensors = self._graph([self._to_tensor(array) for array in arrays])
        names = self._outputs if all_outputs else self._needed
        return {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=False)}
