"""Presets: the flag files in `flags/`, which `setup.py` installs inside this package."""

from pathlib import Path

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.settings.flagfile import read_flag_file

_INSTALLED, _IN_A_CLONE = (Path(__file__).parents[up] / "flags" for up in (0, 2))
_FOLDER = _INSTALLED if _INSTALLED.is_dir() else _IN_A_CLONE


def preset_summaries() -> dict[str, str]:
    """Maps each preset's name to the comment on its first line."""
    return {
        file.stem: file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for file in sorted(_FOLDER.glob("*.flags"))
    }


def preset_values(name: str) -> dict[str, str]:
    """Returns a preset's settings as text. Presets write every flag as `--name=value`."""
    names = preset_summaries()
    if name not in names:
        hint = nearest(name, names) or " `keras-a3c presets` lists them."
        raise ConfigError(f"Unknown preset {name!r}.{hint}")
    flags = read_flag_file(_FOLDER / f"{name}.flags")
    return dict(flag.removeprefix("--").split("=", 1) for flag in flags)
