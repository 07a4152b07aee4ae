"""Plugs learning from a log alone into a run, and words what it has found."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from keras_a3c.algorithms.hooks import Restraint
from keras_a3c.console import figure
from keras_a3c.datasets.log import digest_of
from keras_a3c.errors import ConfigError
from keras_a3c.extensions.offline.evidence import Evidence
from keras_a3c.extensions.offline.minibatches import split
from keras_a3c.extensions.offline.source import LogProbe, describe_log, load_log
from keras_a3c.settings.config import Config
from keras_a3c.settings.variants import FROM_A_LOG
from keras_a3c.training.demands import Demands
from keras_a3c.training.extension import Extension, OwnLoop, Summary
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.selection.best import Tested

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.training.planning.plan import Plan
    from keras_a3c.training.records.history import History
    from keras_a3c.training.stopping import StopRequests

_MIN_STEPS = 100
_A_TELLING_LOG = (
    "A log that would tell has many episodes in which the actions were varied at random, by as "
    "much as is safe, and has everything that the controller looked at among its observations."
)


class Offline(Extension):
    """Takes the place of the runners and of evaluation, in a run with no environment."""

    name = "offline"

    def __init__(self, facts: RunFacts) -> None:
        self._facts, self._log = facts, load_log(facts)
        path, stored = Path(str(facts.config.imitate)), facts.stored_state(self.name)
        self._digest, log = digest_of(path), self._log
        if stored and stored["log_digest"] != self._digest:
            raise ConfigError(
                f"{path} has changed since this run read it, so its held-back steps would no "
                "longer be unseen. Use another --run_dir."
            )
        parts, held_back, has_outcome = split(log)
        usable = [has_outcome[side].sum() for side in (held_back, ~held_back)]
        if sum(usable) < _MIN_STEPS or not all(usable):
            raise ConfigError(
                f"{path} has {sum(usable):,} steps whose outcome it shows. With no environment it "
                f"needs at least {_MIN_STEPS}, spread over its episodes."
            )
        rewards, counted = log.get("rewards", 0 * log.elapsed), np.unique(parts[held_back])
        returns = np.bincount(parts, rewards)[counted].tolist()
        is_by_episode = parts[-1] + 1 == log.first.sum()
        episodes = len(counted) if is_by_episode else log.first.sum() * held_back.mean()
        may_sample = facts.config.greedy is not True and not facts.kind.continuous
        self.evidence = Evidence(returns, float(episodes), may_sample)
        if stored:
            self.evidence = Evidence.from_json(stored["evidence"] | {"may_sample": may_sample})

    @classmethod
    def stand_in(cls, asked: Config) -> LogProbe | None:
        return LogProbe(asked) if asked.algorithm == FROM_A_LOG and not asked.env_id else None

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        return None if facts.workload.plays else cls(facts)

    def reading(self) -> dict[str, str]:
        return describe_log(self._facts, self._log)

    def own_loop(self) -> OwnLoop:
        def train(plan: Plan, learner: Learner, history: History, stop: StopRequests) -> str:
            from keras_a3c.extensions.offline.training import OfflineTraining  # needs TensorFlow

            plan.extensions.start(learner, history.status.progress, stop.deadline)
            return OfflineTraining(plan, learner, history, self._log, self.evidence).run(stop)

        return train

    def restraint(self) -> Restraint:
        return Restraint(freezes_inputs=True)

    def demands(self) -> Demands:
        return Demands(hides_scores=True, hides_random_play=True)

    def state(self) -> Any:
        return {"log_digest": self._digest, "evidence": dataclasses.asdict(self.evidence)}

    def status(self) -> dict[str, Any]:
        evidence, estimate = self.evidence, dict.fromkeys(("log", "policy", "beats_log"))
        if (chosen := evidence.chosen) in evidence.appraisals:
            estimate = {
                "log": evidence.estimate("log"),
                "policy": evidence.estimate(chosen),
                "beats_log": self._beats_log(),
            }
        return {"estimate": estimate}

    def summary(self, tested: Tested | None) -> Summary:
        evidence, chosen = self.evidence, self.evidence.chosen
        fit = evidence.fit and (
            f"The clone leaves {evidence.fit.variation:.1%} of the variance of the held-back "
            "actions unexplained."
        )
        if "rewards" not in self._log:
            return Summary(["The log has no rewards, so it was only cloned.", fit or ""])
        if chosen not in evidence.appraisals:
            return Summary(["The run stopped before it had an estimate. The export is the clone."])
        lines = [
            self._finding(),
            f"Estimated from held-back steps: {figure(evidence.estimate(chosen))} an episode for "
            f"the policy, and {figure(evidence.estimate('log'))} for the log, which really got "
            f"{figure(evidence.real_return)} there. Their error is not known.",
            f"In {evidence.appraisals[chosen].leaves_log:.1%} of those steps, the policy takes an "
            "action that the log seldom has in such a state.",
        ]
        return Summary(lines)

    def _beats_log(self) -> bool | None:
        return self.evidence.chosen != "log" and self.evidence.beats_log(self.evidence.chosen)

    def _finding(self) -> str:
        evidence, chosen = self.evidence, self.evidence.chosen
        export = "The export is the clone, which takes the controller's usual action."
        if chosen == "log":
            export = "The export is the clone, which varies its actions as the controller did."
        if beats_log := self._beats_log():
            return "By the estimate, the policy beats the log." + f" {export}" * (chosen == "clone")
        if beats_log is not None:
            return f"By the estimate, no policy was found that clearly beats the log. {export}"
        reason = "the effects that the method predicts for actions did not show in held-back steps"
        if not (evidence.fit and evidence.fit.has_varied):
            reason = "its controller hardly ever varied: in the same state it did the same"
        elif not evidence.recovers_returns:
            reason = "the method does not recover the log's own returns"
        return f"The log cannot tell what is better, because {reason}. {export} {_A_TELLING_LOG}"
