"""`Config`: the settings that the user asks for. `defaults.resolve` fills in the rest."""

import copy
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Self

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.settings import parsers
from keras_a3c.settings.algorithm_settings import run_options
from keras_a3c.settings.option import AUTO, Option
from keras_a3c.settings.presets import preset_values
from keras_a3c.settings.resolved import GENERAL_OPTIONS

DEFAULTS = "Defaults"  # as a source of a setting's value


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Config:
    """The settings that you ask a run to have, under the names of `keras-a3c train`'s flags.

    Every setting can be read as an attribute. One that is not given has the preset's value, or
    else its default. A default that depends on the algorithm or the environment reads `AUTO`.

    Raises:
        ConfigError: if a name or a value is wrong.
    """

    # `dataclasses.replace` passes these two fields to `__init__`, beside the caller's changes.
    _given: Mapping[str, Any]  # what the user named
    _stored: Mapping[str, Any]  # what a stored run holds, which takes the place of the defaults

    def __init__(
        self, *, _given: Mapping[str, Any] = {}, _stored: Mapping[str, Any] = {}, **settings: Any
    ) -> None:
        given = {name: v for name, v in {**_given, **settings}.items() if v is not AUTO}
        preset = _parse("preset", given.get("preset"), GENERAL_OPTIONS)
        # A stored run keeps its settings, even if a later release retunes or drops its preset.
        needs_preset = preset and preset != _stored.get("preset") and not names_every_setting(given)
        chosen = {**_stored, **(preset_values(preset) if needs_preset else {}), **given}
        algorithm = chosen.get("algorithm", GENERAL_OPTIONS["algorithm"].default)
        options = run_options(_parse("algorithm", algorithm, GENERAL_OPTIONS))
        for name in given.keys() - options.keys():
            raise ConfigError(f"Unknown setting {name!r}.{nearest(name, options)}")
        chosen = {name: _parse(name, chosen[name], options) for name in options if name in chosen}
        vars(self).update(
            _given={name: chosen[name] for name in chosen if name in given},
            _stored=_stored,
            _chosen=chosen,
        )

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """Returns a preset's settings, with `overrides` on top."""
        return cls(preset=name, **overrides)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._chosen:
                return self._chosen[name]
            if option := GENERAL_OPTIONS.get(name) or run_options(self.algorithm).get(name):
                return copy.copy(option.shown_default)
        raise AttributeError(f"Config has no setting {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *run_options(self.algorithm)]

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={value!r}' for name, value in self._given.items())})"


def given_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that the user named."""
    return dict(config._given)


def chosen_settings(config: Config) -> dict[str, Any]:
    """Returns the settings that come from the user, the preset or a stored run: no defaults."""
    return dict(config._chosen)


def sources_of(names: Collection[str], asked: Config, final: Config) -> dict[str, str]:
    """Says where the value of each setting came from. `final` is `asked` with the run's choices."""
    sources = dict.fromkeys(names, DEFAULTS)
    for source, settings in (
        ("Chosen for this environment", final._chosen),
        ("From the preset", asked._chosen),
        ("From the stored run", asked._stored),
        ("Given", asked._given),
    ):
        sources |= {name: source for name in settings if name in sources}
    return sources


def with_stored_settings(stored: Mapping[str, Any], given: Mapping[str, Any]) -> Config:
    """Returns a config in which a stored run's settings take the place of the defaults.

    This imports a stored `algorithm`, so the caller has to have checked that it is trusted.
    """
    return Config(_stored=stored, **given)


def names_every_setting(names: Collection[str]) -> bool:
    """Whether `names` has every general setting, as `config.flags` and `best.flags` do.

    The preset is then not read, so such a file still works after its preset has been removed.
    """
    return GENERAL_OPTIONS.keys() <= {*names, "run_dir", "export_dir"}


def _parse(name: str, value: Any, options: Mapping[str, Option]) -> Any:
    return parsers.parse_flag(name, options[name].parse, value)
