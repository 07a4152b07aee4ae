"""Takes a run through its `Phases`, beside the algorithm's own updates."""

import math
from collections.abc import Sequence

import numpy as np

from keras_a3c.algorithms.hooks import Gradients, Restraint
from keras_a3c.algorithms.steps import Steps
from keras_a3c.console import say, warn
from keras_a3c.extensions.imitation.cloning import Cloner, Fit
from keras_a3c.extensions.imitation.demonstrations import DemonstrationBuffer
from keras_a3c.extensions.imitation.labelling import Labelling
from keras_a3c.extensions.imitation.phases import Phase, Phases
from keras_a3c.extensions.imitation.sources import Sources
from keras_a3c.model.weights import weights_loader
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.training.extension import Session

_MAX_LESSON_STEPS, _MAX_LESSON_BYTES = 50_000, 5e8  # that are kept of an expert's answers
# An expert is cloned in this many gradient steps, within these bounds for each step that is played.
_GRADIENT_STEPS, _LEAST_PER_STEP, _MOST_PER_STEP = 2500, 1 / 16, 1 / 4
_EXPERTS_SHARE = 0.2  # of the cloning, which the expert plays at most
# A log is cloned in rounds. If the held-back steps fit no better for a few of them, the learning
# rate is halved, and after some halvings the best weights are kept.
_STEPS_AT_ONCE, _CALLS_IN_A_ROUND, _MAX_ROUNDS = 10, 15, 150
_PATIENCE, _HALVINGS, _LEAST_GAIN = 2, 5, 1e-3
_STATISTICS_STEPS = 10_000  # of a log, which the normalisers are fitted to


class WarmStart:
    """In a run that has neither an expert nor a log, it does nothing."""

    def __init__(
        self, session: Session, sources: Sources, phases: Phases, info_names: Sequence[str]
    ) -> None:
        plan, learner = session.facts, session.learner
        self._learner, self._phases, self._config = learner, phases, plan.config
        self._has_expert, log = sources.expert is not None, sources.log
        self._cloner: Cloner | None = None
        self._owed, self._fit = 0.0, Fit(math.nan, None, None)
        network = learner.network
        if log is not None:
            log = log.with_columns(samples=network.distribution.to_samples(log.actions))
            self._offer_to_algorithm(log, info_names, session)
        elif not self._has_expert:
            phases.phase = Phase.FREE
        if phases.phase == Phase.FREE:
            return
        seeds = derive_seeds(plan.config.seed, Stream.LESSONS, 2, plan.first_step)
        length = plan.config.num_local_steps if network.has_memory else 1
        capacity = min(_MAX_LESSON_STEPS, int(_MAX_LESSON_BYTES / network.spaces.observation_bytes))
        capacity = max(capacity, plan.kind.trajectory_steps(plan.config))
        demonstrations = DemonstrationBuffer(
            length, capacity if log is None else len(log.first), np.random.default_rng(seeds)
        )
        if log is not None:
            demonstrations.add_log(log, network.state_size)
            if learner.needs_warm_up and not plan.resumed:
                self._fit_normalizers(log)
        self._cloner = Cloner(
            learner.algorithm, demonstrations, bool(plan.config.imitate), phases.softening
        )
        self._calls = self._stale_rounds = 0
        self._best: tuple[Fit, np.ndarray] | None = None

    @property
    def is_cloning(self) -> bool:
        return self._phases.phase == Phase.CLONING

    @property
    def holds_policy(self) -> bool:
        return self._phases.phase in (Phase.CLONING, Phase.CRITIC_WARM_UP)

    @property
    def is_cloning_log(self) -> bool:
        """If so, call `clone_log`. The runners have nothing to do yet."""
        return self.is_cloning and not self._has_expert

    def runner_task(self) -> Labelling | None:
        """Returns the runners' task."""
        if not self._has_expert or self._phases.phase == Phase.FREE:
            return None
        is_early = self._phases.done < _EXPERTS_SHARE and not self._learner.updates
        return Labelling(expert_plays=self.is_cloning and is_early)

    def progress_note(self) -> str:
        notes = {Phase.CLONING: ", cloning", Phase.CRITIC_WARM_UP: ", learning the value"}
        return notes.get(Phase(self._phases.phase), "")

    def before_update(self, demonstrations: Sequence[Steps | None]) -> None:
        """Takes in the runners' demonstrations, and prepares the pull on the update."""
        if (cloner := self._cloner) is None:
            return
        for demonstration in filter(None, demonstrations):
            cloner.demonstrations.add(demonstration)
        cloner.set_pull(self._pull(), holds_policy=self.holds_policy)

    def restraint(self) -> Restraint:
        caution, is_warming_up = self._caution(), self._phases.phase == Phase.CRITIC_WARM_UP
        # New statistics change the policy too, and one that may hardly move cannot make up for it.
        return Restraint(caution, self.holds_policy, self._pull() > 0, is_warming_up or caution > 1)

    def change_gradients(self, gradients: Gradients) -> Gradients:
        return self._cloner.change_gradients(gradients) if self._cloner else gradients

    def after_update(self, steps: int, time: float, *, has_learned: bool) -> dict[str, float]:
        """Clones a little, moves on among the phases, and returns metrics.

        Args:
            time: what `steps` are as a share of the horizon.
            has_learned: False while the algorithm only collects steps.
        """
        phases, metrics = self._phases, {"imitation/pull": self._pull()}
        if phases.phase == Phase.FREE:
            return metrics if self._cloner else {}
        share = phases.share_of(time)
        if was_cloning := self.is_cloning:
            due = np.clip(_GRADIENT_STEPS * share, _LEAST_PER_STEP * steps, _MOST_PER_STEP * steps)
            metrics |= self._clone(due, 1 - phases.done)
        phases.advance(share if was_cloning or has_learned else 0.0)
        if was_cloning and not self.is_cloning:
            self._end_cloning(self._fit, "in the states that it reached")
        return metrics

    def clone_log(self, *, is_out_of_time: bool = False) -> None:
        """Takes a few gradient steps, so that the trainer can still answer a signal."""
        assert self._cloner is not None
        self._clone(_STEPS_AT_ONCE, 0.5 ** (self._phases.done * _HALVINGS))
        self._calls += 1
        if self._calls % _CALLS_IN_A_ROUND and not is_out_of_time:
            return
        fit, best = self._cloner.measure(), self._best
        self._stale_rounds = (
            self._stale_rounds + 1 if best and fit.loss > best[0].loss - _LEAST_GAIN else 0
        )
        if not best or fit.loss < best[0].loss:
            self._best = best = fit, self._learner.weights
        if is_out_of_time or self._calls >= _MAX_ROUNDS * _CALLS_IN_A_ROUND:
            self._phases.advance(1.0)
        elif self._stale_rounds >= _PATIENCE:
            self._stale_rounds = 0
            self._phases.advance(1 / _HALVINGS + 1e-9)
        if not self.is_cloning:
            weights_loader(self._learner.network)(best[1])
            self._end_cloning(best[0], "in the log's held-back steps")

    def _still_to_fade(self) -> float:
        return 1 - self._phases.done if self._phases.phase == Phase.ANNEALING else 0.0

    def _caution(self) -> float:
        return math.pow(self._learner.algorithm.caution, self._still_to_fade())

    def _pull(self) -> float:
        return self._caution() * self._still_to_fade() ** 2

    def _clone(self, gradient_steps: float, rate_share: float) -> dict[str, float]:
        assert self._cloner is not None
        count, self._owed = divmod(self._owed + gradient_steps, 1)
        if not count:
            return {}
        self._fit = self._cloner.train(int(count), rate_share)
        self._learner.read_network()
        return {f"imitation/{k}": v for k, v in self._fit._asdict().items() if v is not None}

    def _end_cloning(self, fit: Fit, where: str) -> None:
        assert self._cloner is not None
        self._phases.softening = self._cloner.soften()
        self._learner.read_network()
        facts = (
            []
            if fit.agreement is None
            else [f"made the same choice {fit.agreement:.1%} of the time"]
        )
        if fit.box_error is not None:
            facts.append(f"was off by {fit.box_error:.1%} of the action's range (root mean square)")
        if facts:
            self._phases.report = f"After cloning, the policy {' and '.join(facts)}, {where}."
            say(self._phases.report)

    def _fit_normalizers(self, log: Steps) -> None:
        network, count = self._learner.network, len(log.first)
        # A fixed stride could miss a cycle, such as the hours of a day.
        rows = np.random.default_rng(0).choice(count, min(count, _STATISTICS_STEPS), replace=False)
        sample = {name: column[None, rows] for name, column in log.observations.items()}
        self._learner.warm_up([network.normalizer_updates(sample, np.ones((1, len(rows)), bool))])

    def _offer_to_algorithm(self, log: Steps, info_names: Sequence[str], session: Session) -> None:
        algorithm = self._learner.algorithm
        missing = [f"info_{name}" for name in info_names if name not in log.info]
        missing += [] if "rewards" in log else ["reward"]
        if not missing:
            rewards = np.clip(log.rewards, -1, 1) if self._config.clip_rewards else log.rewards
            session.add_offline_steps(log.with_columns(rewards=rewards))
        elif algorithm.replay is not None:
            warn(f"The log has no column {missing[0]!r}, so it is cloned but not kept in replay.")
