"""Runs a study's best few settings again on fresh seeds, because its best score is mostly luck."""

import functools
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path

from keras_a3c.console import figure, say
from keras_a3c.experiments.scheduler import Job
from keras_a3c.experiments.search import START, Ended
from keras_a3c.experiments.significance import beats
from keras_a3c.experiments.study_folder import StudyFolder
from keras_a3c.experiments.trial import Outcome
from keras_a3c.seeds import Stream, derive_seeds
from keras_a3c.storage.run_folder import RunFolder

_SMALL_STUDY = 10  # trials
_DIVERGED = "diverged"  # an empty file. Unlike any other failure, that is a result, and not retried


class Repeats:
    """The start and the finalists all get the same seeds, so that they meet the same episodes.

    Attributes:
        scores: by trial and seed. None for a run that failed.
        has_untested_runs: whether some of those are best evaluations, as format 2 stored them.
    """

    def __init__(
        self, folder: StudyFolder, given: Mapping[str, str], seed: int, ended: Mapping[int, Ended]
    ) -> None:
        self._folder, self._given, self._ended = folder, given, ended
        finalists, seeds = (2, 3) if len(ended) < _SMALL_STUDY else (3, 5)
        self.seeds = derive_seeds(seed, Stream.TUNING, seeds, 1)
        complete = {
            str(settings): (outcome.score, index)  # the same settings compete once
            for index, (settings, outcome) in ended.items()
            if outcome.state == "complete" and index != START
        }
        best = [index for _, index in sorted(complete.values(), reverse=True)[:finalists]]
        self.scores: dict[int, dict[int, float | None]] = {index: {} for index in (START, *best)}
        self._start_diverged, self.has_untested_runs = 0, False

    def jobs(self) -> Iterator[Job]:
        """Runs that are stored count only where their seed is complete.

        A seed's runs are compared with each other. Had some of them been made earlier, as before a
        study was extended, the environment or its data might have changed in between.
        """
        for seed in self.seeds if len(self.scores) > 1 else ():
            run_dirs = {index: self._folder.repeat(index, seed) for index in self.scores}
            if all(map(_has_ended, run_dirs.values())):
                for index, run_dir in run_dirs.items():
                    score = RunFolder(run_dir).read_score()
                    self.scores[index][seed] = score and score.mean
                    self.has_untested_runs |= score is not None and score.episodes is None
                self._start_diverged += (run_dirs[START] / _DIVERGED).exists()
                continue
            self._folder.set_repeats_aside(seed)
            for index, run_dir in run_dirs.items():
                settings = {**self._given, **self._ended[index].settings, "seed": seed}
                yield Job(settings, run_dir, functools.partial(self._note, index, seed))

    def whole(self, index: int) -> list[float] | None:
        """Returns a trial's score on each seed, unless one is missing."""
        scores = [s for seed in self.seeds if (s := self.scores[index].get(seed)) is not None]
        return scores if len(scores) == len(self.seeds) else None

    def winner(self) -> int:
        """Returns the highest trial that clearly beats the start, or else the start."""
        means = {
            index: statistics.fmean(scores)
            for index in self.scores.keys() - {START}
            if (scores := self.whole(index)) and self._beats_start(scores)
        }
        return max(means, key=means.__getitem__, default=START)

    def _beats_start(self, scores: list[float]) -> bool:
        """The start loses if it mostly diverges. Else it is judged on the runs that worked."""
        if self._start_diverged > len(self.seeds) / 2:
            return True
        start = [self.scores[START].get(seed) for seed in self.seeds]
        pairs = [(a, b) for a, b in zip(scores, start, strict=True) if b is not None]
        if len(pairs) > 1:
            return beats([a for a, _ in pairs], [b for _, b in pairs], len(self.scores) - 1)
        known = [*start, self._ended[START].outcome.score]
        return all(statistics.fmean(scores) > score for score in known if score is not None)

    def _note(self, index: int, seed: int, outcome: Outcome) -> None:
        self.scores[index][seed] = outcome.score
        self._start_diverged += index == START and outcome.state == "diverged"
        if outcome.state == "diverged":
            (self._folder.repeat(index, seed) / _DIVERGED).touch()
        done, total = sum(map(len, self.scores.values())), len(self.scores) * len(self.seeds)
        result = outcome.cause if outcome.score is None else f"score {figure(outcome.score)}."
        say(f"{done}/{total} on fresh seeds: trial {index}, {result}")


def _has_ended(run_dir: Path) -> bool:
    return RunFolder(run_dir).ran_to_its_end() or (run_dir / _DIVERGED).exists()
