"""Opens a run's environment before the run starts, to describe it and to play it at random.

Unless the environment comes with Gymnasium or ale-py, it is played in a child process, because a
native simulator may crash the process that it runs in.
"""

import contextlib
import functools
from collections.abc import Iterator

from keras_a3c.envs.batches.interface import BatchSpec, Description, EnvBatch
from keras_a3c.envs.batches.kinds import open_first_batch
from keras_a3c.envs.checks import probe as check
from keras_a3c.envs.checks.probe import ProbeBudget, ProbeResult
from keras_a3c.envs.checks.rendering import rendering_faults
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.video import Window
from keras_a3c.errors import ConfigError
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.settings.config import Config
from keras_a3c.settings.limits import limits_of
from keras_a3c.settings.resolved import ResolvedConfig


class Probe:
    """Makes one copy of the environment as the first runner will, and keeps it open until `close`.

    Args:
        budget: the limits of random play. With None, the environment is only described.
        shown: whether to render the environment if `--display` or `--monitor` is set.

    Attributes:
        factory: makes the environment.
        description: the environment's spaces and other properties.
    """

    def __init__(
        self,
        factory: EnvFactory,
        config: Config | ResolvedConfig,
        budget: ProbeBudget | None,
        *,
        shown: bool = False,
    ) -> None:
        if shown and config.display:
            if config.runtime == "ray":
                raise ConfigError("--display needs --runtime=local. On a cluster, use --monitor.")
            Window(factory.name).close()  # raises if there is no display
        self._name, self._is_built_in, self._budget = factory.name, factory.is_built_in, budget
        self.factory, self._result = factory, ProbeResult()
        budget = budget and budget._replace(costs=tuple(limits_of(config)), elapsed=config.elapsed)
        render = shown and (config.display or config.monitor)
        [seed] = derive_seeds(config.seed, Stream.CHECK, 1)
        work = functools.partial(_probe, factory, render, seed, budget, config.runner_timeout)
        self._work = (
            isolated(work, config.runner_timeout) if budget and not factory.is_built_in else work()
        )
        try:
            self.description: Description = next(self._work)
        except Crashed as crash:
            raise ConfigError(f"Cannot make {factory.name}: its process {crash}.") from None

    def play(self) -> ProbeResult:
        """Plays at random, and returns what that has shown."""
        if self._budget is not None:
            with self._reporting_crash():
                while probed := next(self._work):
                    self._result = probed
        return self._result

    def check_two_copies(self) -> None:
        """After `play`, checks that two copies can share a process. It may add to the warnings."""
        if self._budget and not self._is_built_in and check.FAILURE not in self._result.warnings:
            advice = f" That was with two copies. If they cannot share one: {check.ONE_COPY}"
            with self._reporting_crash(advice):
                next(self._work, None)

    @contextlib.contextmanager
    def _reporting_crash(self, advice: str = "") -> Iterator[None]:
        """Turns a crash into an error if it came early, and otherwise into a warning."""
        assert self._budget is not None
        try:
            yield
        except Crashed as crash:
            failure = (
                f"{self._name} failed after at least {self._result.steps:,} steps of random "
                f"play: its process {crash}.{advice}"
            )
            if self._result.steps < self._budget.fatal_steps:
                raise ConfigError(failure) from None
            self._result.warnings[check.FAILURE] = failure

    def close(self) -> None:
        self._work.close()


def rendering_warnings(factory: EnvFactory, timeout: float | None) -> list[str]:
    """Tries to render the environment in a child process, and returns a warning for each fault."""
    if factory.is_built_in:  # these are known to render, and trying might need a display
        return []
    try:
        with contextlib.closing(isolated(functools.partial(_rendering, factory), timeout)) as child:
            return list(next(child))
    except Crashed as crash:
        return [f"Rendering failed: its process {crash}."]


def _rendering(factory: EnvFactory) -> Conversation:
    yield rendering_faults(factory)


def _probe(
    factory: EnvFactory,
    render: bool,
    seed: int,
    budget: ProbeBudget | None,
    timeout: float | None,
) -> Conversation:
    """The generator that does a probe's work, possibly in a child process.

    It first yields the environment's description, then its result so far from time to time, and
    None when random play is over. If it is resumed after that, it tries two copies side by side.
    """
    with _opened(BatchSpec(factory, render=render), seed) as envs:
        yield envs.description
        assert budget is not None
        yield from check.play_at_random(envs, seed, budget, timeout, ProbeResult())
    yield None
    with contextlib.ExitStack() as cleanup:
        try:
            envs = cleanup.enter_context(_opened(BatchSpec(factory, size=2), seed))
        except ConfigError as error:
            message = f"{str(error).rstrip('.')}. That was for two copies at once."
            raise type(error)(f"{message} {check.ONE_COPY}") from error.__cause__
        check.check_copies_are_independent(envs, seed, timeout)


@contextlib.contextmanager
def _opened(spec: BatchSpec, seed: int) -> Iterator[EnvBatch]:
    """Opens a batch, and later restores the global generators and the working directory.

    A simulator may change either.
    """
    with contextlib.chdir("."), seeded_globals(seed), open_first_batch(spec) as envs:
        yield envs
