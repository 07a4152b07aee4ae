"""Plugs the Lagrange multipliers, and the choice of a policy within the limits, into a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from keras_a3c.algorithms.interface import Workload
from keras_a3c.algorithms.steps import Steps
from keras_a3c.errors import ConfigError, nearest
from keras_a3c.evaluation.limits import measure_limits
from keras_a3c.extensions.constraints.multipliers import Multipliers
from keras_a3c.extensions.constraints.selector import SelectorWithinLimits
from keras_a3c.runtime.report import Report
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Metrics, Session
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.selection.selector import Candidate, Selector

# The best policy is just inside its limits, and telling that from just outside takes many episodes.
# A greedy policy swings as the multipliers move, and they take time to settle.
_ONCE_BOUND = Demands(evaluation_effort=5, patience=True, averaging=True, lowers_score=True)


class Constraints(Extension):
    """Until a limit is first broken, the run goes as it would with none."""

    name = "constraints"

    def __init__(self, facts: RunFacts) -> None:
        self._config, self._limits = facts.config, limits_of(facts.config)
        self.info_names = tuple(self._limits)
        self.multipliers = Multipliers(self._limits, facts.stored_state(self.name))

    @classmethod
    def check(cls, config: ResolvedConfig, kind: EnvKind, workload: Workload) -> None:
        for bound in limits_of(config).values():
            if not workload.sends_steps:
                raise ConfigError(
                    f"--algorithm={config.algorithm} cannot keep {bound.flag}. Use ppo or sac."
                )
            if kind.game:
                raise ConfigError(
                    f"{bound.flag} needs --opponent=none, because matches choose a game's best "
                    "policy, and they know of no limits."
                )

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        limits, seen = limits_of(facts.config), facts.probed.info_names
        for name in sorted(limits.keys() - seen) if facts.probed.steps else ():
            known = ", ".join(map(repr, sorted(seen))) or "no numbers"
            raise ConfigError(
                f"{limits[name].flag} names {name!r}, but no step of random play had that number "
                f"in its info, which had {known:.300}.{nearest(name, seen)} Return it at every "
                "step."
            )
        return cls(facts) if limits else None

    def start(self, session: Session) -> None:
        self._restraint = session.restraint

    def selector(self, best: Candidate | None) -> Selector:
        return SelectorWithinLimits(self._config, best, self.multipliers.was_any_broken)

    def label_offline_steps(self, steps: Steps) -> None:
        self.multipliers.add_to_log(steps)

    def demands(self) -> Demands:
        return _ONCE_BOUND if self.multipliers.was_any_broken() else Demands()

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        steps, is_held = sum(report.steps for report in reports), self._restraint().holds_policy
        for report in reports:
            share = elapsed * report.steps / steps
            self.multipliers.add_training(report.payload, share, is_held=is_held)

    def change_steps(self, steps: Steps) -> Steps:
        return self.multipliers.with_penalties(steps)

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        return self.multipliers.metrics()

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        steps, means = sum(episode.length for episode in candidate.episodes), {}
        for name, cost in measure_limits(candidate.episodes, self._limits).items():
            self.multipliers[name].add_evaluation(cost.mean, steps)
            means[f"evaluation_{'episode' if cost.per_episode else 'step'}_info/{name}"] = cost.mean
        return means

    def state(self) -> Any:
        return self.multipliers.to_json()
