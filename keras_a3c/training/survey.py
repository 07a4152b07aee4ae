"""Opens a run's environment before the run starts, to describe it and to play it at random.

An environment that is not a library's own is played in a child process, because a native simulator
may crash whatever process it is in.
"""

import contextlib
import functools
from collections.abc import Iterator

from keras_a3c.envs import check
from keras_a3c.envs.batch import BatchSpec, Description, EnvBatch
from keras_a3c.envs.batch_kinds import open_first_batch
from keras_a3c.envs.check import Effort, Findings
from keras_a3c.envs.check_rendering import rendering_faults
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.video import Window
from keras_a3c.errors import ConfigError
from keras_a3c.isolation import Conversation, Crashed, isolated
from keras_a3c.seeds import Stream, derive_seeds, seeded_globals
from keras_a3c.settings.config import Config
from keras_a3c.settings.resolved import ResolvedConfig


class Survey:
    """Holds one copy of the environment open, as the first runner will make it, until closed."""

    def __init__(
        self,
        factory: EnvFactory,
        config: Config | ResolvedConfig,
        effort: Effort | None,
        *,
        shown: bool = False,
    ) -> None:
        """With no `effort` it only describes. `shown`: it follows `--display` and `--monitor`."""
        if shown and config.display:
            if config.runtime == "ray":
                raise ConfigError("--display needs --runtime=local. On a cluster, use --monitor.")
            Window(factory.name).close()
        self._name, self._effort = factory.name, effort
        render = shown and (config.display or config.monitor)
        [seed] = derive_seeds(config.seed, Stream.CHECK, 1)
        steps = functools.partial(_steps, factory, render, seed, effort, config.runner_timeout)
        self._steps = isolated(steps) if effort and not factory.is_built_in else steps()
        try:
            self.description: Description = next(self._steps)
        except Crashed as crash:
            raise ConfigError(f"Cannot make {factory.name}: its process {crash}.") from None

    def play(self, *, side_by_side: bool) -> Findings:
        """`side_by_side`: also make sure that two copies can share a process."""
        findings = Findings()
        if self._effort is None:
            return findings
        try:
            with contextlib.suppress(StopIteration):
                while True:
                    findings = self._steps.send(side_by_side)
        except Crashed as crash:
            failure = (
                f"{self._name} failed after at least {findings.steps:,} steps of random play: its "
                f"process {crash}."
            )
            if findings.is_playing_two:
                failure += f" That was with two copies. If they cannot share one: {check.ONE_COPY}"
            if findings.steps < self._effort.steps_to_prove_itself:
                raise ConfigError(failure) from None
            findings.warnings[check.FAILURE] = failure
        return findings

    def close(self) -> None:
        self._steps.close()


def rendering_warnings(factory: EnvFactory) -> list[str]:
    if factory.is_built_in:  # those are known to render, and may need a display to show it
        return []
    try:
        with contextlib.closing(isolated(functools.partial(_rendering, factory))) as steps:
            return list(next(steps))
    except Crashed as crash:
        return [f"Rendering failed: its process {crash}."]


def _rendering(factory: EnvFactory) -> Conversation:
    yield rendering_faults(factory)


def _steps(
    factory: EnvFactory, render: bool, seed: int, effort: Effort | None, timeout: float | None
) -> Conversation:
    """Yields the description, is sent `side_by_side`, and then yields the findings so far."""
    findings = Findings()
    with _opened(BatchSpec(factory, render=render), seed) as envs:
        side_by_side = yield envs.description
        assert effort is not None
        yield from check.play_at_random(envs, seed, effort, timeout, findings)
    if not side_by_side or factory.is_built_in or check.FAILURE in findings.warnings:
        return
    findings.is_playing_two = True
    yield findings
    with contextlib.ExitStack() as cleanup:
        try:
            envs = cleanup.enter_context(_opened(BatchSpec(factory, size=2), seed))
        except ConfigError as error:
            message = f"{str(error).rstrip('.')}. That was for two copies at once. {check.ONE_COPY}"
            raise type(error)(message) from error.__cause__
        check.check_copies_are_apart(envs, seed, timeout)


@contextlib.contextmanager
def _opened(spec: BatchSpec, seed: int) -> Iterator[EnvBatch]:
    """Puts back the caller's generators and working directory, which a simulator may change."""
    with contextlib.chdir("."), seeded_globals(seed), open_first_batch(spec) as envs:
        yield envs
