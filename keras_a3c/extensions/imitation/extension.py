"""Takes a run through its `Phases`, and compares the clone with what it imitates."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from keras_a3c.algorithms.hooks import Gradients, Restraint
from keras_a3c.algorithms.interface import Workload
from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import say, warn
from keras_a3c.datasets.comparing import clone_warning
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.simulations.clock import Clock
from keras_a3c.errors import ConfigError
from keras_a3c.estimates import Estimate
from keras_a3c.extensions.imitation.demonstrations import demonstrations_for
from keras_a3c.extensions.imitation.labelling import Labeller, Labelling
from keras_a3c.extensions.imitation.log_cloning import LogCloning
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

if TYPE_CHECKING:
    from keras_a3c.extensions.imitation.cloning import Cloner, Fit

# An expert is cloned in this many gradient steps, within these bounds for each step that is played.
_GRADIENT_STEPS, _LEAST_PER_STEP, _MOST_PER_STEP = 2500, 1 / 16, 1 / 4
_EXPERTS_SHARE = 0.2  # of the cloning, which the expert plays at most
_STATISTICS_STEPS = 10_000  # of a log, which the normalisers are fitted to
_NOTES = {Phase.CLONING: "cloning", Phase.CRITIC_WARM_UP: "learning the value"}


class Imitation(Extension):
    """Starts a run from an expert, a log or loaded weights."""

    name = "imitation"
    _cloner: Cloner | None = None  # None if there is nothing left to imitate
    _fit: Fit | None = None

    def __init__(self, facts: RunFacts, info_names: Sequence[str]) -> None:
        info_names = [*info_names, *filter(None, [facts.config.elapsed])]
        self._facts, self._config, self._logged_names = facts, facts.config, info_names
        self._gradient_steps_owed = 0.0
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
        starts_trained = facts.config.imitate or facts.config.load
        return cls(facts, info_names) if starts_trained and facts.workload.plays else None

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
        from keras_a3c.extensions.imitation.cloning import Cloner  # it needs TensorFlow

        self._session, self._learner = session, (learner := session.learner)
        if (log := self.sources.log) is not None:
            log = log.with_columns(samples=learner.network.distribution.to_samples(log.actions))
            self._offer_to_algorithm(log)
        elif self.sources.expert is None:
            self.phases.phase = Phase.FREE
        if self.phases.phase == Phase.FREE:
            return
        if log is not None and learner.needs_warm_up and not self._facts.resumed:
            self._fit_normalizers(log)
        demonstrations = demonstrations_for(self._facts, learner.network, log)
        smoothing, softening = bool(self._config.imitate), self.phases.softening
        self._cloner = Cloner(learner.algorithm, demonstrations, smoothing, softening)
        self._log_cloning = LogCloning(self._cloner, learner, self.phases)

    def prepare(self) -> bool:
        from keras_a3c.model.weights import weights_loader

        if self.sources.expert or not self.phases.is_cloning:
            return False
        deadline = self._session.deadline - (self._config.max_seconds or 0) / 2
        self._log_cloning.advance(is_out_of_time=time.monotonic() >= deadline)
        if self._log_cloning.best and not self.phases.is_cloning:
            self._fit, weights = self._log_cloning.best
            weights_loader(self._learner.network)(weights)
            self._end_cloning("in the log's held-back steps")
        return True

    def demands(self) -> Demands:
        imitates = bool(self._config.imitate)
        return Demands(
            averaging=imitates,
            learns_alone=imitates,
            skips_evaluation=self.phases.is_cloning,
            skips_sampling=imitates and self.phases.holds_policy,  # its noise only explores
        )

    def runner_task(self) -> Labelling | None:
        if self.sources.expert is None or self.phases.phase == Phase.FREE:
            return None
        is_early = self.phases.done < _EXPERTS_SHARE and not self._learner.updates
        return Labelling(expert_plays=self.phases.is_cloning and is_early)

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        if self._cloner:
            for demonstration in filter(None, (report.extra for report in reports)):
                self._cloner.demonstrations.add(demonstration)
            self._cloner.weigh_loss(self._loss_weight(), holds_policy=self.phases.holds_policy)

    def restraint(self) -> Restraint:
        divisor, phases = self._rate_divisor(), self.phases
        # New statistics change the policy too, and one that may hardly move cannot make up for it.
        freezes_inputs = phases.phase == Phase.CRITIC_WARM_UP or divisor > 1
        return Restraint(divisor, phases.holds_policy, self._loss_weight() > 0, freezes_inputs)

    def change_gradients(self, gradients: Gradients) -> Gradients:
        return self._cloner.change_gradients(gradients) if self._cloner else gradients

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        """Clones a little, and moves on among the phases."""
        phases, metrics = self.phases, {"imitation/loss_weight": self._loss_weight()}
        if phases.phase == Phase.FREE or self._cloner is None:
            return metrics if self._cloner else {}
        share = phases.phase_share(elapsed)
        if was_cloning := phases.is_cloning:
            due = np.clip(_GRADIENT_STEPS * share, _LEAST_PER_STEP * steps, _MOST_PER_STEP * steps)
            count, self._gradient_steps_owed = divmod(self._gradient_steps_owed + due, 1)
            if count:
                self._fit = fit = self._cloner.train(int(count), 1 - phases.done)
                self._learner.read_network()
                metrics |= {f"imitation/{k}": v for k, v in fit._asdict().items() if v is not None}
        phases.advance(share if was_cloning or has_learned else 0.0)
        if was_cloning and not phases.is_cloning:
            self._end_cloning("in the states that it reached")
        return metrics

    def progress_note(self) -> str | None:
        return _NOTES.get(Phase(self.phases.phase))

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        """Compares the clone with its log, and later policies with the clone."""
        if self.phases.is_cloning:  # the run has stopped before its clone was whole
            return {}
        is_clone = self.phases.floor is None
        if is_clone and (warning := self._gap_to_log(candidate.episodes)):
            warn(warning)
            self.phases.warning = warning
        if is_clone or not self._session.demands().lowers_score:
            self.phases.add_evaluation(Estimate.of_mean([x.score for x in candidate.episodes]))
        return {}

    def state(self) -> Any:
        return self.phases.to_json()

    def summary(self, tested: Tested | None) -> Summary:
        warning = self.phases.warning
        if tested and not (warning or self._session.demands().lowers_score):
            warning = self._gap_to_log(tested.episodes)  # the clone played only a few episodes
        return Summary([warning], [self.phases.report])

    def _gap_to_log(self, episodes: Sequence[Episode]) -> str:
        if self.sources.log is None or self._config.eval_env_kwargs:
            return ""
        return clone_warning(self.sources.log, episodes, self._facts.random_episodes) or ""

    def _rate_divisor(self) -> float:
        return math.pow(self._learner.algorithm.warm_up_divisor, self.phases.left_to_anneal)

    def _loss_weight(self) -> float:
        return self._rate_divisor() * self.phases.left_to_anneal**2

    def _end_cloning(self, where: str) -> None:
        assert self._cloner is not None
        self.phases.softening = self._cloner.soften()
        self._learner.read_network()
        if self._fit:
            self.phases.report = f"After cloning, the policy {self._fit.described()}, {where}."
            say(self.phases.report)

    def _fit_normalizers(self, log: Steps) -> None:
        network, count = self._learner.network, len(log.first)
        # A fixed stride could miss a cycle, such as the hours of a day.
        rows = np.random.default_rng(0).choice(count, min(count, _STATISTICS_STEPS), replace=False)
        sample = {name: column[None, rows] for name, column in log.observations.items()}
        self._learner.warm_up([network.normalizer_updates(sample, np.ones((1, len(rows)), bool))])

    def _offer_to_algorithm(self, log: Steps) -> None:
        missing = [f"info_{name}" for name in self._logged_names if name not in log.info]
        if not (missing := missing + ["reward"] * ("rewards" not in log)):
            rewards = np.clip(log.rewards, -1, 1) if self._config.clip_rewards else log.rewards
            elapsed = Clock.of(self._config).of_log(log.info, len(rewards))
            self._session.add_offline_steps(log.with_columns(rewards=rewards, elapsed=elapsed))
        elif self._learner.algorithm.replay is not None:
            warn(f"The log has no column {missing[0]!r}, so it is cloned but not kept in replay.")
