"""The format version, and the description that every checkpoint and export carries."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from keras_a3c.envs.spaces.env_spaces import EnvSpaces
from keras_a3c.envs.spaces.joint import Group
from keras_a3c.envs.spaces.privileged import policy_spaces
from keras_a3c.envs.spaces.sets.rows import SetOptions
from keras_a3c.envs.spaces.space_json import spaces_from_json, spaces_to_json
from keras_a3c.envs.spaces.team import Roles, checked_role
from keras_a3c.errors import ConfigError
from keras_a3c.settings.resolved import ResolvedConfig
from keras_a3c.storage.migrations import upgraded_description
from keras_a3c.storage.reading import NewerFormatError

FORMAT_VERSION = 4  # `migrations.py` says when to raise it


def check_version(stored: dict[str, Any], path: Path) -> None:
    """Refuses a file that a later release stored in a newer format."""
    if stored["format_version"] > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format version {stored['format_version']}, but this keras-a3c reads up to "
            f"{FORMAT_VERSION}. Upgrade keras-a3c."
        )


def parse_description(content: bytes, path: Path) -> dict[str, Any]:
    """Returns an export's `policy.json` or a checkpoint's manifest, in today's format."""
    check_version(stored := json.loads(content), path)
    return upgraded_description(stored)


@dataclasses.dataclass(frozen=True)
class PolicyInfo:
    """Everything that is needed to rebuild a network and its environment.

    Attributes:
        role: the one role that the policy is to play, if it was trained on several.
    """

    config: ResolvedConfig
    spaces: EnvSpaces  # the environment's own, before frames are reduced
    step: int
    role: str | None = None

    @property
    def roles(self) -> Roles:
        return self.spaces.with_roles(self.config.roles).roles

    @property
    def group(self) -> Group | None:
        """That of the policy's role, if the agents' spaces differ."""
        if self.role and (team := self.spaces.team) and team.groups:
            return Group(self.spaces, team.groups[self.roles.of_agents.index(self.role)])
        return None

    @property
    def served_spaces(self) -> EnvSpaces:
        """What the policy takes and returns: its role's spaces, with no privileged entry."""
        spaces = group.own if (group := self.group) else self.spaces
        return policy_spaces(spaces, self.config.privileged)

    def for_role(self, given: str | None) -> "PolicyInfo":
        """Takes `--role`. Raises `ConfigError` if that is wrong, or is needed and missing."""
        role = checked_role(self.spaces.team, self.roles, self.role if given is None else given)
        if self.role not in (None, role):
            raise ConfigError(f"This is the export of the role {self.role}, and not of {given}.")
        return dataclasses.replace(self, role=role)

    @property
    def greedy(self) -> bool:
        """Whether the policy takes its most likely action. It does unless it was set to sample."""
        return self.config.greedy is not False

    def shareable(self) -> "PolicyInfo":
        """Returns a copy whose settings hold no secrets."""
        return dataclasses.replace(self, config=self.config.shareable())

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "step": self.step,
            "role": self.role,
            "spaces": spaces_to_json(self.spaces),
            "settings": self.config.as_text(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PolicyInfo":
        config = ResolvedConfig.from_text(stored["settings"])
        spaces = spaces_from_json(stored["spaces"], config.action_mask, SetOptions.of(config))
        return cls(config, spaces, stored["step"], stored["role"])
