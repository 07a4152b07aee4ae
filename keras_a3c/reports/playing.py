"""Plays the episodes that a report shows, exactly as `evaluate` plays them."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from keras_a3c.console import say, warn
from keras_a3c.datasets.log import is_log
from keras_a3c.envs.batches.episode_tracker import Episode
from keras_a3c.envs.policies import BatchPolicy
from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.team import Roles
from keras_a3c.errors import ConfigError
from keras_a3c.evaluation.environment import Match
from keras_a3c.evaluation.evaluate import play_match
from keras_a3c.evaluation.scores import Evaluation
from keras_a3c.policies.source import PolicySource, find_policy
from keras_a3c.redaction import PLACEHOLDER, scrubbed
from keras_a3c.reports.importance import Sample
from keras_a3c.serving.loading import StoredPolicy
from keras_a3c.settings.policy_names import RANDOM, is_rule
from keras_a3c.user_code import one_line

MOST_STEPS = 500  # of an episode, that a chart shows


class Played(NamedTuple):
    """The result of `evaluate`, with the episodes behind it, in the order of their seeds."""

    result: Evaluation
    episodes: list[Episode]
    baseline_episodes: list[Episode]


@dataclasses.dataclass(frozen=True)
class SampledSource(PolicySource):
    """A stored policy that is loaded only once, and keeps a sample of what it is shown."""

    sample: Sample = dataclasses.field(default_factory=Sample)
    _loaded: dict[Roles, BatchPolicy] = dataclasses.field(default_factory=dict)

    def load(self, env_spaces: EnvSpaces) -> BatchPolicy:
        if (roles := env_spaces.roles) not in self._loaded:  # a sweep may change a team's size
            self._loaded[roles] = super().load(env_spaces)
        return self.sample.watching(self._loaded[roles], env_spaces)


def play(match: Match, baseline: PolicySource | None) -> Played:
    results: list[Evaluation] = []
    episodes, its = play_match(match, baseline, results.append)
    return Played(results[0], episodes, its)


def play_at_random(match: Match) -> Evaluation | None:
    """Returns None, with a warning, if the environment cannot take random actions."""
    say("Playing at random, on the same seeds.")
    factory = dataclasses.replace(match.factory, action_mask=match.source.needs_mask)
    try:
        source = find_policy("baseline", RANDOM, trust=False)
        return play(match._replace(source=source, factory=factory, most_steps=None), None).result
    except Exception as error:
        warn(f"The report leaves out random play, which failed: {one_line(error)}")
        return None


def find_baseline(given: Any, stored: StoredPolicy) -> PolicySource:
    """Returns the one that is given, else the one that the run had, else random play."""
    config, found = stored.info.config, None
    setting = "baseline" if config.baseline else "imitate"
    name = getattr(config, setting)
    if given is not None:
        found = find_policy("baseline", given, trust=stored.trust)
    elif name and name != PLACEHOLDER and (is_rule(name) or not is_log(Path(name))):
        try:
            stored.check_code(config, setting)
            found = find_policy(setting, name, trust=stored.trust)
        except ConfigError as error:
            warn(f"{error} The report compares with random play. --baseline names another.")
    return without_path(found or find_policy("baseline", RANDOM, trust=False))


def without_path(source: PolicySource) -> PolicySource:
    """Names a stored policy by its folder alone, because a report is handed to others."""
    name = short_name(source.stored) if source.stored else scrubbed(source.name)
    return dataclasses.replace(source, name=name)


def short_name(stored: StoredPolicy) -> str:
    folder = stored.folder.resolve()
    is_version = folder.name.isdecimal() and isinstance(stored.origin, Path)
    return folder.parent.name if is_version else folder.name
