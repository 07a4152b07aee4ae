"""What a run knows of its settings, its environment and its stored state, before it starts."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from keras_a3c.algorithms.interface import Algorithm, Workload
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.checks.probe import ProbeResult
from keras_a3c.envs.factory import EnvFactory
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.preprocessing import Preprocessor
from keras_a3c.settings.defaults import EnvKind
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.checkpoint import Checkpoint
from keras_a3c.storage.formats import PolicyInfo


@dataclasses.dataclass(frozen=True)
class RunFacts:
    """Everything that is known about a run before its extensions are made.

    Attributes:
        probed: what playing the training environment with random actions revealed.
        random_episodes: those of random play in the evaluation environment.
        resumed: the checkpoint that the run continues from, if it resumes.
        loaded: the policy that a new run starts from, if `--load` names one.
        choice_notes: say why `choices` were made.
        choices: the settings that the run chose for its environment.
        unsigned_paths: a refusal for each stored setting whose path may be a stranger's.
        trust: whether stored settings may name any code.
        sets_may_grow: `max_set_size` is the run's own choice, which it may raise.
        sources: says where each setting's value came from.
        env_has_changed: seeded play shows that the resumed run had another environment.
    """

    config: ResolvedConfig
    algorithm: type[Algorithm]
    workload: Workload
    env_factory: EnvFactory
    eval_env_factory: EnvFactory
    kind: EnvKind
    preprocessor: Preprocessor
    probed: ProbeResult
    random_episodes: list[Episode]
    resumed: Checkpoint | None
    loaded: Checkpoint | None
    choice_notes: list[str]
    choices: dict[str, Any]
    env_has_changed: bool
    unsigned_paths: Mapping[str, str]
    trust: bool
    sets_may_grow: bool
    sources: dict[str, str]

    @property
    def env_spaces(self) -> EnvSpaces:
        return self.preprocessor.env_spaces

    @property
    def first_step(self) -> int:
        return self.resumed.info.step if self.resumed else 0

    @property
    def default_budget(self) -> int:
        return self.algorithm.default_budget(self.kind)

    @property
    def stored_config(self) -> ResolvedConfig:
        """The settings for `config.flags`. Only checkpoints have an automatic `max_set_size`."""
        config = self.config.with_absolute_paths()
        return dataclasses.replace(config, max_set_size=None) if self.sets_may_grow else config

    @property
    def fingerprints(self) -> dict[str, Any]:
        """What a checkpoint keeps, for a resumed run to compare with."""
        found = self.probed
        return {"env": found.fingerprint.notes if found.seed_repeats is not False else []}

    def stored_state(self, extension: str) -> Any:
        """Returns an extension's state in the checkpoint that the run resumes from, or None."""
        return self.resumed.extensions.get(extension) if self.resumed else None

    def policy_info(self, step: int, *, samples: bool = False) -> PolicyInfo:
        """`samples` decides `greedy`, if the run's settings leave it open."""
        config = self.config.with_absolute_paths().with_greedy_decided(samples=samples)
        return PolicyInfo(config, self.env_spaces, step)
