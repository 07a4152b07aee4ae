"""Plugs a warm start into a run, and compares the clone with what it imitates."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, Self

from keras_a3c.algorithms.hooks import Gradients, Restraint
from keras_a3c.algorithms.interface import Workload
from keras_a3c.console import warn
from keras_a3c.datasets.comparing import clone_warning
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.errors import ConfigError
from keras_a3c.estimates import Estimate
from keras_a3c.extensions.imitation.labelling import Labeller
from keras_a3c.extensions.imitation.phases import Phase, Phases
from keras_a3c.extensions.imitation.sources import find_sources
from keras_a3c.policies.source import PolicySource
from keras_a3c.runtime.report import Report
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, Metrics, Session, Summary
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.selection.best import Tested
from keras_a3c.training.selection.selector import Candidate

_NOTES = {Phase.CLONING: "cloning", Phase.CRITIC_WARM_UP: "learning the value"}


class Imitation(Extension):
    """Starts a run from an expert, a log or loaded weights."""

    name = "imitation"

    def __init__(self, facts: RunFacts, info_names: Sequence[str]) -> None:
        self._facts, self._config, self._logged_names = facts, facts.config, info_names
        self.phases = phases = Phases.of(facts, facts.stored_state(self.name))
        self.sources = find_sources(facts, info_names, is_over=phases.phase == Phase.FREE)
        digest = self.sources.log_digest or phases.log_digest
        if phases.log_digest not in (None, digest):
            effect = "It goes on with the new one" if self.sources.log else "Its cloning is over"
            facts.probed.warnings["log replaced"] = (
                f"{facts.config.imitate} has changed since this run last read it. {effect}. To "
                "clone the new log from the start, use another --run_dir."
            )
        phases.log_digest = digest

    @classmethod
    def check(cls, config: ResolvedConfig, kind: EnvKind, workload: Workload) -> None:
        if config.imitate and kind.takes_turns:
            raise ConfigError(
                "--imitate does not work where agents take turns. To measure the policy against a "
                "rule, pass that as --opponent."
            )

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        return cls(facts, info_names) if facts.config.imitate or facts.config.load else None

    def announcement(self) -> str | None:
        size = ""
        if log := self.sources.log:
            size = f", with {len(log.first):,} steps in {log.first.sum():,} episodes"
        return self._config.imitate and f"imitating: {self._config.imitate}{size}"

    def baseline(self) -> PolicySource | None:
        return self.sources.named_policy

    def runner_hook(self) -> Labeller | None:
        return Labeller(self.sources.expert.load) if self.sources.expert else None

    def start(self, session: Session) -> None:
        from keras_a3c.extensions.imitation.warm_start import WarmStart  # it needs TensorFlow

        self._demands_of_all = session.demands
        self._deadline = (
            session.deadline - (self._config.max_seconds or 0) / 2
        )  # of a log's cloning
        self._warm_start = WarmStart(session, self.sources, self.phases, self._logged_names)

    def prepare(self) -> bool:
        if has_work := self._warm_start.is_cloning_log:
            self._warm_start.clone_log(is_out_of_time=time.monotonic() >= self._deadline)
        return has_work

    def demands(self) -> Demands:
        """A clone's noise is there only to explore, so it is no part of that policy."""
        imitates = bool(self._config.imitate)
        return Demands(
            averaging=imitates,
            skips_evaluation=self._warm_start.is_cloning,
            skips_sampling=imitates and self._warm_start.holds_policy,
        )

    def runner_task(self) -> Any:
        return self._warm_start.runner_task()

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        self._warm_start.before_update([report.extra for report in reports])

    def restraint(self) -> Restraint:
        return self._warm_start.restraint()

    def change_gradients(self, gradients: Gradients) -> Gradients:
        return self._warm_start.change_gradients(gradients)

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        return self._warm_start.after_update(steps, elapsed, has_learned=has_learned)

    def progress_note(self) -> str | None:
        return _NOTES.get(Phase(self.phases.phase))

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        """Compares the clone with its log, and later policies with the clone."""
        is_clone = self.phases.floor is None
        if is_clone and (warning := self._gap_to_log(candidate.episodes)):
            warn(warning)
            self.phases.warning = warning
        if is_clone or not self._demands_of_all().lowers_score:
            self.phases.add_evaluation(Estimate.of_mean([x.score for x in candidate.episodes]))
        return {}

    def state(self) -> Any:
        return self.phases.to_json()

    def summary(self, tested: Tested | None) -> Summary:
        warning = self.phases.warning
        if tested and not (warning or self._demands_of_all().lowers_score):
            warning = self._gap_to_log(tested.episodes)  # the clone played only a few episodes
        return Summary([warning], [self.phases.report])

    def _gap_to_log(self, episodes: Sequence[Episode]) -> str:
        if self.sources.log is None or self._config.eval_env_kwargs:
            return ""
        return clone_warning(self.sources.log, episodes, self._facts.random_episodes) or ""
