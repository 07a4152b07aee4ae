"""A run's extensions as one object, which asks each in turn and joins their answers."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from keras_a3c.algorithms.hooks import Gradients, Restraint, UpdateHooks
from keras_a3c.algorithms.steps import Steps
from keras_a3c.errors import ConfigError
from keras_a3c.settings.variants import EXTENSIONS
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Session
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.progress import Progress

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner

_Answer = TypeVar("_Answer")
_Fields = TypeVar("_Fields", Demands, Restraint)


def built_in_extensions() -> list[type[Extension]]:
    return [pkgutil.resolve_name(name) for name in EXTENSIONS]


class Extensions(UpdateHooks):
    """The built-in extensions that apply to a run, and then the user's `own`."""

    def __init__(self, facts: RunFacts, own: Sequence[Extension] = ()) -> None:
        self._facts, self._all, self._has_started = facts, list(own), False
        for kind in built_in_extensions():
            if made := kind.for_run(facts, self.info_columns()):
                self._all.insert(len(self._all) - len(own), made)
        names = [each.name for each in self]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ConfigError(f"Two extensions have the name {repeated.pop()!r}.")
        for each in own if not facts.workload.sends_steps else ():
            if type(each).change_steps is not Extension.change_steps:
                raise ConfigError(
                    f"{each.name} changes the steps, which --algorithm={facts.config.algorithm} "
                    "does not send to the trainer. Use ppo or sac."
                )

    def __iter__(self) -> Iterator[Extension]:
        return iter(self._all)

    def info_columns(self) -> tuple[str, ...]:
        """Returns the numbers of `info` that the algorithm or an extension needs."""
        names = [name for each in self for name in each.info_names]
        return tuple(
            dict.fromkeys([*self._facts.algorithm.info_columns(self._facts.config), *names])
        )

    def sole(self, method: str, *arguments: Any) -> Any:
        """Returns what a method gives that only one extension may answer, or else None."""
        answers = {each.name: x for each in self if (x := getattr(each, method)(*arguments))}
        if len(answers) > 1:
            raise ConfigError(f"{' and '.join(answers)} each have a {method}, and a run takes one.")
        return first_of(answers.values())

    def start(self, learner: Learner, progress: Progress, deadline: float) -> None:
        def add_offline_steps(steps: Steps) -> None:
            for each in self:
                each.label_offline_steps(steps)
            learner.algorithm.add_offline_steps(steps)

        services = progress, deadline, self.demands, self.restraint, add_offline_steps
        for each in self:
            each.start(
                Session(self._facts, learner, self._facts.stored_state(each.name), *services)
            )
        self._has_started = True

    def change_steps(self, steps: Steps) -> Steps:
        return functools.reduce(lambda changed, each: each.change_steps(changed), self, steps)

    def change_gradients(self, gradients: Gradients) -> Gradients:
        return functools.reduce(lambda changed, x: x.change_gradients(changed), self, gradients)

    @property
    def may_change_gradients(self) -> bool:
        return any(type(each).change_gradients is not Extension.change_gradients for each in self)

    def restraint(self) -> Restraint:
        return _largest(Restraint(), (each.restraint() for each in self))

    def demands(self) -> Demands:
        return _largest(Demands(), (each.demands() for each in self))

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns the states and the arrays for a checkpoint.

        Those of an extension that this call of `train` lacks are kept, for a later one that has it.
        """
        resumed = self._facts.resumed
        states, arrays = (resumed.extensions, resumed.extension_arrays) if resumed else ({}, {})
        active = self._all if self._has_started else []
        own_arrays = {name: array for each in active for name, array in each.arrays().items()}
        replaced = {name.partition("/")[0] for name in own_arrays}
        kept = {name: x for name, x in arrays.items() if name.partition("/")[0] not in replaced}
        return states | {each.name: each.state() for each in active}, kept | own_arrays


def first_of(answers: Iterable[_Answer | None]) -> _Answer | None:
    """Returns the first answer that is not None, or else None."""
    return next((answer for answer in answers if answer is not None), None)


def _largest(least: _Fields, others: Iterable[_Fields]) -> _Fields:
    """Returns the largest value of each field."""
    return type(least)._make(map(max, zip(least, *others, strict=True)))
