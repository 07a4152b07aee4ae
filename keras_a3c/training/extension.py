"""The base class of everything that plugs into a run. The trainer knows features only by it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from keras_a3c.algorithms.hooks import Restraint, UpdateHooks
from keras_a3c.algorithms.interface import Workload
from keras_a3c.algorithms.steps import Steps
from keras_a3c.envs.batches.interface import Description
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.policies.source import PolicySource
from keras_a3c.runtime.hook import RunnerHook
from keras_a3c.runtime.interface import JobSpec
from keras_a3c.runtime.report import Report
from keras_a3c.settings.config import Config
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.training.demands import Demands
from keras_a3c.training.facts import RunFacts
from keras_a3c.training.progress import Progress

if TYPE_CHECKING:
    from keras_a3c.algorithms.learner import Learner
    from keras_a3c.training.selection.best import Tested
    from keras_a3c.training.selection.selector import Candidate, Selector

Metrics = Mapping[str, float]  # by TensorBoard's tags
# Takes the plan, the learner, the history and the requests to stop. Returns the run's `reason`.
OwnLoop = Callable[[Any, Any, Any, Any], str]


class Session(NamedTuple):
    """What an extension is given as training starts.

    Attributes:
        state: what its `state` returned for the checkpoint that the run resumes from, or None.
        deadline: when `max_seconds` runs out, by `time.monotonic`.
        demands, restraint: return what all the run's extensions ask for at that moment.
        add_offline_steps: gives the algorithm steps `[N, ...]` that no runner has played.
    """

    facts: RunFacts
    learner: Learner
    state: Any
    progress: Progress
    deadline: float
    demands: Callable[[], Demands]
    restraint: Callable[[], Restraint]
    add_offline_steps: Callable[[Steps], None]


class Summary(NamedTuple):
    """An extension's lines in the verdict: those that precede the score, and those after it."""

    before: Sequence[str] = ()
    after: Sequence[str] = ()


class Extension(UpdateHooks):
    """A feature that plugs into a run. Every method does nothing, until a subclass overrides it.

    The methods stand in the order in which a run calls them. `UpdateHooks` has three more, by which
    an extension changes the steps, the gradients or the pace of each update.

    Attributes:
        info_names: the numbers of the environment's `info` that become columns of `steps.info`.
        plateau: the run's `reason`, if early stopping ends it.
    """

    info_names: Sequence[str] = ()
    plateau: ClassVar[str | None] = None

    @property
    def name(self) -> str:
        """The key of its state in a checkpoint."""
        return type(self).__name__

    # These four are called only on the classes in `settings.variants.EXTENSIONS`.

    @classmethod
    def stand_in(cls, asked: Config) -> Any:
        """Returns what takes the place of the `Probe`, if the run has no environment."""
        return None

    @classmethod
    def check(cls, config: ResolvedConfig, kind: EnvKind, workload: Workload) -> None:
        """Raises `ConfigError` if its settings cannot work in such a run."""

    @classmethod
    def choose_settings(
        cls, asked: Config, description: Description, probed: ProbeResult
    ) -> dict[str, dict[str, Any]]:
        """Returns settings that the user left open, as `{reason: {name: value}}`."""
        return {}

    @classmethod
    def for_run(cls, facts: RunFacts, info_names: Sequence[str]) -> Self | None:
        """Returns an instance if the run uses it. `info_names` are those that are read so far."""
        return None

    def announcement(self) -> str | None:
        """Returns a line for the start of the run."""
        return None

    def reading(self) -> dict[str, str]:
        """Says how it has read the user's data, as phrases by their subjects."""
        return {}

    def own_loop(self) -> OwnLoop | None:
        """Returns what trains in the place of the runners and the `Trainer`."""
        return None

    def baseline(self) -> PolicySource | None:
        """Returns the policy to compare the test with, unless the user names one."""
        return None

    def evaluator(self) -> JobSpec | None:
        """Returns a subclass of `Evaluator` for the run to use, with its further arguments."""
        return None

    def runner_hook(self) -> RunnerHook | None:
        """Returns its part in each runner. Only one extension of a run may have one."""
        return None

    def start(self, session: Session) -> None:
        """Is called once the network is built, and before the first update is traced."""

    def selector(self, best: Candidate | None) -> Selector | None:
        """Returns what chooses the best policy, in place of the highest score."""
        return None

    def label_offline_steps(self, steps: Steps) -> None:
        """Adds to steps that no runner played any column that `change_steps` needs."""

    def prepare(self) -> bool:
        """Does a moment's work before runners play, and returns whether there was any to do."""
        return False

    def demands(self) -> Demands:
        return Demands()

    def runner_task(self) -> Any:
        """Returns a few numbers for `RunnerHook.begin`, which are published with the weights."""
        return None

    def before_update(self, reports: Sequence[Report], elapsed: float) -> None:
        """Takes the runners' reports. `elapsed` is their steps' share of `Progress.horizon`."""

    def after_update(self, steps: int, elapsed: float, *, has_learned: bool) -> Metrics:
        """Returns numbers to log. `has_learned` is False while the algorithm only collects."""
        return {}

    def progress_note(self) -> str | None:
        return None

    def add_evaluation(self, candidate: Candidate) -> Metrics:
        """Takes a policy with its evaluation's `episodes`, and returns numbers to log."""
        return {}

    def state(self) -> Any:
        """Returns what a checkpoint is to hold of it, as JSON values."""
        return None

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns further arrays for `Checkpoint.extension_arrays`, under names of its own."""
        return {}

    def status(self) -> dict[str, Any]:
        """Returns further entries for `status.json`."""
        return {}

    def summary(self, tested: Tested | None) -> Summary:
        return Summary()
