"""The declaration of a setting, which is also a command-line flag."""

import dataclasses
import enum
from typing import Any

from keras_a3c.settings import parsers


class _Auto(enum.Enum):
    AUTO = "auto"

    def __repr__(self) -> str:
        return "AUTO"


# Stands for a default that is not known until the algorithm and the environment are.
AUTO: Any = _Auto.AUTO


@dataclasses.dataclass(frozen=True, eq=False)
class Option:
    """How a setting is parsed, its default, and its text in `--help`.

    Attributes:
        section: the heading under which `--helpfull` lists it.
        fixed: it cannot change when a run resumes.
        auto: some environments or algorithms replace `default`, so the help shows `auto`.
    """

    parse: parsers.Parser
    default: Any
    help: str
    section: str = ""
    fixed: bool = False
    auto: bool = False

    @property
    def shown_default(self) -> Any:
        """The default, or `AUTO` if it is not known until a run is planned."""
        return AUTO if self.auto else self.default


def setting(parse: parsers.Parser, default: Any, description: str, **details: Any) -> Any:
    """Declares a setting as a class attribute. `details` are further fields of `Option`.

    The result is typed `Any`, so that the attribute can be annotated with its value's type.
    """
    return Option(parse, default, description, **details)
