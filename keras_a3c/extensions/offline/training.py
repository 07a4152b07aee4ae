"""The loop of a run with no environment. Its steps are gradient steps, which go through stages.

    cloning    the network is fitted to the logged actions
    log        fitted Q evaluation of the controller, which is the clone with its variation
    clone      the same for the greedy clone
    improving  the policy follows the critics, within a budget of divergence from the clone
    improved   fitted Q evaluation of that policy

The best policy is the clone, until the evidence favours the other.
"""

import math
from typing import Any

import numpy as np

from keras_a3c.algorithms.learner import Learner
from keras_a3c.algorithms.steps import Steps
from keras_a3c.extensions.offline.algorithm import BATCH_SIZE, BRAC, STEPS_AT_ONCE
from keras_a3c.extensions.offline.evidence import Appraisal, Evidence, Fit, Measured
from keras_a3c.extensions.offline.minibatches import SplitLog
from keras_a3c.extensions.offline.update import Mode
from keras_a3c.model.compiling.tracing import TracedOnce
from keras_a3c.model.moments import RETURNS, ReturnTracker
from keras_a3c.model.weights import weights_loader, weights_vector
from keras_a3c.progress_line import ProgressLine
from keras_a3c.runtime.interface import Weights
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.training.checkpointing import Checkpointer
from keras_a3c.training.planning.plan import Plan
from keras_a3c.training.records.history import History
from keras_a3c.training.selection.selector import Candidate
from keras_a3c.training.stopping import StopRequests

_SHARES = {"cloning": 0.3, "log": 0.15, "clone": 0.1, "improving": 0.3, "improved": 0.15}
_NOTES = {"cloning": "cloning", "improving": "improving", "log": "estimating the log's score"}
_UPDATES_BETWEEN_FITS = 5
_STATISTICS_STEPS = 50_000  # that the normalisers are fitted to
_NEARLY_ONE = 1 - 1e-6  # an action at a bound is read as this near to it


class OfflineTraining:
    """Trains on `log`, and writes what it finds into `evidence`."""

    def __init__(
        self, plan: Plan, learner: Learner, history: History, log: Steps, evidence: Evidence
    ) -> None:
        algorithm = learner.algorithm
        assert isinstance(algorithm, BRAC) and plan.config.num_timesteps
        config, network = plan.config, learner.network
        self._config, self._learner, self._history = config, learner, history
        self._parts, self._evidence, self._status = algorithm.parts, evidence, history.status
        self._checkpointer = Checkpointer(plan, learner, history.status)
        self._has_rewards = "rewards" in log
        rewards = log.get("rewards", np.zeros(len(log.first), np.float32))
        log = log.with_columns(
            rewards=np.clip(rewards, -1, 1) if config.clip_rewards else rewards,
            samples=network.distribution.to_samples(log.actions, _NEARLY_ONE),
        )
        core_size = network.core_state(np.zeros((1, network.state_size))).shape[1]
        self._log = SplitLog(log, BRAC.layout(config), config.gamma, network.spaces, core_size)
        if learner.needs_warm_up:
            self._fit_normalizers(log)
        self._box_size = np.count_nonzero(~network.distribution.is_discrete)
        self._clone = TracedOnce(
            self._parts.learn_actions,
            learner.identity.including("cloning"),
            jit_compile=network.suits_xla,
            xla_after=10,
        )
        self._measure = TracedOnce(
            self._parts.measure, learner.identity.including("measuring"), jit_compile=False
        )
        self._load, self._load_clone = weights_loader(network), weights_loader(self._parts.clone)
        updates = math.ceil(plan.config.num_timesteps / STEPS_AT_ONCE)
        spare = max(0, updates - len(_SHARES))  # beyond one update for each stage
        ends = (
            1 + np.arange(len(_SHARES)) + np.int32(np.round(spare * np.cumsum([*_SHARES.values()])))
        )
        self._ends = dict(zip(_SHARES, ends.tolist(), strict=True))

    def run(self, stop: StopRequests) -> str:
        """Trains until every stage is over or there is a reason to stop, and returns the reason."""
        status, start = self._status, 0
        line = ProgressLine(self._ends["improved"] * STEPS_AT_ONCE, "steps", status.step)
        with self._checkpointer.saving_at_start_and_end(), line:
            for stage, end in self._ends.items():
                while (done := status.step // STEPS_AT_ONCE) < end:
                    if reason := stop.reason():
                        return reason
                    work = self._work_of(stage)
                    self._update(work, remaining=(end - done) / (end - start))
                    status.progress.step += STEPS_AT_ONCE
                    if done + 1 == end:
                        self._finish(work)
                    elif work == "cloning" and not (done + 1) % _UPDATES_BETWEEN_FITS:
                        self._keep_clone_if_better()
                    self._history.add_statistics_if_due(restarts=0)
                    self._checkpointer.save_if_due()
                    line.show(status.step, _NOTES.get(work, "estimating the policy's score"))
                start = end
        return "num_timesteps"

    def _work_of(self, stage: str) -> str:
        """A log that cannot show what is better has its stages used for the clone."""
        if not self._has_rewards:
            return "cloning"
        if stage in ("improving", "improved") and not self._evidence.can_judge("log"):
            return "cloning" if stage == "improving" else "clone"
        return stage

    def _update(self, work: str, remaining: float) -> None:
        step, learner = self._status.step, self._learner
        random = np.random.default_rng(derive_seeds(self._config.seed, Stream.MINIBATCHES, 2, step))
        batches = self._with_noise(self._log.draw(STEPS_AT_ONCE, BATCH_SIZE, random), random)
        if work == "cloning":
            metrics = self._clone(batches, np.float32(remaining))
            learner.read_network()
            learner.updates += 1
        else:
            if work == "improving":
                safe = self._evidence.appraisals["log"].safe_divergence
                self._parts.budget.assign(min(safe, learner.algorithm.settings.max_divergence))
            [metrics] = learner.update([(_mode_of(work), batches)], [{}], step, remaining)
        self._history.metrics.add({name: float(value) for name, value in metrics.items()})

    def _finish(self, work: str) -> None:
        """Ends a stage, and stores the policy that is the best so far."""
        evidence, learner = self._evidence, self._learner
        if work == "cloning":
            self._keep_clone_if_better()
            self._load(weights_vector(self._parts.clone).numpy())
            learner.read_network()
        elif work != "improving":
            measured = (self._measured(work, held_back=each) for each in (True, False))
            evidence.appraisals[work] = Appraisal.of(*measured)
            self._history.metrics.add({f"estimate/{work}": evidence.estimate(work)})
        if work in ("cloning", "clone") or work == evidence.chosen == "improved":
            weights = Weights(learner.updates, self._status.step, learner.weights)
            samples = evidence.chosen == "log"
            self._checkpointer.save_as_best(
                Candidate(weights, self._status.seconds(), samples=samples)
            )

    def _keep_clone_if_better(self) -> None:
        fit, best = Fit.of(self._measured("cloning", held_back=True)), self._evidence.fit
        self._history.metrics.add({"held_back_cloning_loss": fit.loss})
        if best is None or fit.loss < best.loss:
            self._evidence.fit = fit
            self._load_clone(self._learner.weights)

    def _measured(self, work: str, *, held_back: bool) -> Measured:
        pieces, random = [], np.random.default_rng(0)
        for rows, steps in self._log.in_order(held_back=held_back):
            counts = steps.weights.ravel() > 0
            numbers = self._measure(_mode_of(work), self._with_noise(steps, random))
            piece = {name: column.numpy()[counts] for name, column in numbers.items()}
            pieces.append(piece | {"part": self._log.parts[rows.ravel()[counts]]})
        return {name: np.concatenate([each[name] for each in pieces]) for name in pieces[0]}

    def _with_noise(self, steps: Steps, random: np.random.Generator) -> Steps:
        noise = random.standard_normal((2, *steps.weights.shape, self._box_size), np.float32)
        return steps.with_columns(noise=noise[0], next_noise=noise[1])

    def _fit_normalizers(self, log: Steps) -> None:
        network, learned = self._learner.network, self._log.learned_rows
        count = min(len(learned), _STATISTICS_STEPS)
        rows = np.random.default_rng(0).choice(learned, count, replace=False)
        sample = {name: column[None, rows] for name, column in log.observations.items()}
        updates: dict[str, Any] = dict(
            network.normalizer_updates(sample, np.ones((1, count), bool))
        )
        if network.return_statistics is not None:
            first = log.select("rewards", "elapsed").map(lambda x: x[:_STATISTICS_STEPS, None])
            goes_on = ~np.roll(log.first, -1)[:_STATISTICS_STEPS, None]
            discounts = first.decays(self._config.gamma) * goes_on
            updates[RETURNS] = ReturnTracker(1).moments(first.rewards, discounts)
        self._learner.warm_up([updates])


def _mode_of(work: str) -> Mode:
    return Mode(np.float32(work == "log"), np.float32(work == "improving"))
