"""Runs a study's best settings again on fresh seeds, since the best score is partly luck."""

import functools
import statistics
from collections.abc import Iterator, Mapping

from keras_a3c.console import figure, say
from keras_a3c.experiments.scheduler import Job
from keras_a3c.experiments.search import BASELINE, TrialResult
from keras_a3c.experiments.significance import beats
from keras_a3c.experiments.study_folder import StudyFolder
from keras_a3c.experiments.trial import Outcome
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.storage.run_folder import RunFolder

_SMALL_STUDY = 10  # a study with fewer trials than this has fewer finalists and fewer seeds
# An empty file in the folder of a run that diverged. Unlike a crash, that is not retried.
_DIVERGED_MARKER = "diverged"


class Repeats:
    """Runs the baseline and the finalists, which are the best trials, and picks the winner.

    They all get the same seeds, so that their scores can be compared in pairs.

    Attributes:
        scores: by trial index, then by seed. None stands for a run that ended without a score.
        has_untested_runs: whether any stored run has its best evaluation in place of a test score.
    """

    def __init__(self, folder: StudyFolder, seed: int, results: Mapping[int, TrialResult]) -> None:
        self._folder, self._results, self.has_untested_runs = folder, results, False
        num_finalists, num_seeds = (2, 3) if len(results) < _SMALL_STUDY else (3, 5)
        self.seeds = derive_seeds(seed, Stream.TUNING, num_seeds, 1)
        complete = {
            str(overrides): (outcome.score, index)  # trials with equal settings compete only once
            for index, (overrides, outcome) in results.items()
            if outcome.state == "complete" and index != BASELINE
        }
        finalists = [index for _, index in sorted(complete.values(), reverse=True)[:num_finalists]]
        self.scores: dict[int, dict[int, float | None]] = {i: {} for i in (BASELINE, *finalists)}

    def jobs(self) -> Iterator[Job]:
        """Yields all the runs of each seed that lacks any run, and reads the other seeds' scores.

        A seed's runs are compared with each other. If some were kept from earlier, as from before
        the study was extended, the environment or its data might have changed in between.
        """
        for seed in self.seeds if len(self.scores) > 1 else ():
            runs = {index: RunFolder(self._folder.repeat_dir(index, seed)) for index in self.scores}
            if all(run.ran_to_its_end() or self._diverged(i, seed) for i, run in runs.items()):
                for index, run in runs.items():
                    score = run.read_score()
                    self.scores[index][seed] = (
                        score.mean if score and not score.breaks_limit else None
                    )
                    self.has_untested_runs |= score is not None and score.episodes is None
                continue
            self._folder.supersede_repeats(seed)
            for index, run in runs.items():
                overrides = {**self._results[index].overrides, "seed": seed}
                yield Job(overrides, run.path, functools.partial(self._record, index, seed))

    def complete_scores(self, index: int) -> list[float] | None:
        """Returns a trial's score on each seed, or None if any is missing."""
        scores = [s for seed in self.seeds if (s := self.scores[index].get(seed)) is not None]
        return scores if len(scores) == len(self.seeds) else None

    def winner(self) -> int:
        """Returns the best finalist that clearly beats the baseline, or else the baseline."""
        means = {
            index: statistics.fmean(scores)
            for index in self.scores.keys() - {BASELINE}
            if (scores := self.complete_scores(index)) and self._beats_baseline(scores)
        }
        return max(means, key=means.__getitem__, default=BASELINE)

    def _beats_baseline(self, scores: list[float]) -> bool:
        """Compares a finalist with the baseline, on the seeds on which the baseline has a score."""
        if sum(self._diverged(BASELINE, seed) for seed in self.seeds) > len(self.seeds) / 2:
            return True
        baseline = [self.scores[BASELINE].get(seed) for seed in self.seeds]
        pairs = [(a, b) for a, b in zip(scores, baseline, strict=True) if b is not None]
        if len(pairs) > 1:
            return beats([a for a, _ in pairs], [b for _, b in pairs], len(self.scores) - 1)
        # With too few pairs for a t-test, the finalist has to exceed every score of the baseline.
        known = [*baseline, self._results[BASELINE].outcome.score]
        return all(statistics.fmean(scores) > score for score in known if score is not None)

    def _diverged(self, index: int, seed: int) -> bool:
        return (self._folder.repeat_dir(index, seed) / _DIVERGED_MARKER).exists()

    def _record(self, index: int, seed: int, outcome: Outcome) -> None:
        self.scores[index][seed] = outcome.score
        if outcome.state == "diverged":
            (self._folder.repeat_dir(index, seed) / _DIVERGED_MARKER).touch()
        done, total = sum(map(len, self.scores.values())), len(self.scores) * len(self.seeds)
        detail = outcome.cause if outcome.score is None else f"score {figure(outcome.score)}."
        say(f"{done}/{total} on fresh seeds: trial {index}, {detail}")
