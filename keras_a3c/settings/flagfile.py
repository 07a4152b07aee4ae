"""Reads and writes flag files.

absl's own reader keeps quotes, trailing comments and a byte-order mark as part of the
flags, rejects `--name value`, and looks for a nested file in the working directory.
"""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from keras_a3c.errors import ConfigError

MAX_CHARACTERS = 2_000_000  # in each file
MAX_FLAGS = 15_000  # with those of the files that it includes
MAX_FILES = 64

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
# A value is shell-quoted, or runs up to a comment, the next flag or the end of the line.
# Double-quoted strings inside it, as in JSON, may hold anything.
_FLAG = re.compile(
    rf"""--?(?P<name>[\w-]+)
    (?: (?: \s*= (?:\s+(?![\s#]|--))? | \s+(?![\s#]|--|\\$) )
        (?: (?P<quoted>(?:{_QUOTED})++)
          | (?P<bare>(?: "(?:[^"\\]|\\.)*" | \S | \s++(?![#]|--|\\$|$) )*+) ) )?
    \s* (?: [#].* | \\$ )?""",
    re.VERBOSE,
)


def read_flag_file(
    path: Path, max_characters: int = MAX_CHARACTERS, *, may_include: bool = True
) -> list[str]:
    """Returns a file's flags as `--name=value` arguments.

    Nested files are expanded if it `may_include` them, and are otherwise left as `--flagfile`.
    """
    expanded = _expand(path, (), [], max_characters, may_include)
    flags = list(itertools.islice(expanded, MAX_FLAGS + 1))
    if len(flags) > MAX_FLAGS:
        raise ConfigError(f"The flag file {path} has over {MAX_FLAGS:,} flags.")
    return flags


def format_flags(values: Mapping[str, str], headings: Mapping[str, str] = {}) -> str:
    """Returns the text of a flag file that reads back as `values`, or raises `ConfigError`.

    Args:
        headings: by name, the comment under which a flag is listed.
    """
    for name, value in values.items():
        if re.search(r"[\ud800-\udfff]", value):
            raise ConfigError(f"--{name}={value!a} is not UTF-8 text, so no run can store it.")
    groups: dict[str, str] = {}
    for name, value in values.items():
        heading = f"# {headings[name]}\n" if name in headings else ""
        groups[heading] = groups.get(heading, "") + f"--{name}={_quote(value)}\n"
    return "\n".join(heading + lines for heading, lines in sorted(groups.items(), reverse=True))


def check_storable(values: Mapping[str, str]) -> None:
    """Raises `ConfigError` unless `values` can be written to a flag file and read back."""
    if len(format_flags(values)) > MAX_CHARACTERS:
        raise ConfigError(
            f"--{max(values, key=lambda name: len(values[name]))} is too long to store: a flag "
            f"file has at most {MAX_CHARACTERS:,} characters. Put the data in a file, and "
            "pass its name."
        )


def _quote(value: str) -> str:
    """Quotes only where needed, so that absl itself can read the usual file."""
    bare = _FLAG.match(f"--name={value}")
    return value if bare and bare["bare"] == value else shlex.quote(value)


def _expand(
    path: Path, parents: tuple[Path, ...], opened: list[Path], limit: int, may_include: bool = True
) -> Iterator[str]:
    """Yields a file's flags. `parents` are the files that include it, and `opened` all so far."""
    if path.resolve() in parents:
        chain = " -> ".join(map(str, (*parents, path)))
        raise ConfigError(f"Flag files include each other: {chain}.")
    opened.append(path)
    if len(opened) > MAX_FILES:
        raise ConfigError(f"{opened[0]} includes more than {MAX_FILES} flag files.")
    for name, value in _flags_in(path, limit):
        if name == "flagfile" and value and may_include:
            nested = path.parent / Path(value).expanduser()
            yield from _expand(nested, (*parents, path.resolve()), opened, MAX_CHARACTERS)
        else:
            yield f"--{name}" if value is None else f"--{name}={value}"


def _flags_in(path: Path, limit: int) -> Iterator[tuple[str, str | None]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the flag file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"The flag file {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(content) > limit:
        raise ConfigError(f"The flag file {path} is over {limit:,} characters long.")
    for number, line in enumerate(content.split("\n"), start=1):
        rest = line.strip()
        while rest and not rest.startswith(("#", "//")):
            flag = _FLAG.match(rest)
            if flag is None:
                raise ConfigError(
                    f"{path}, line {number}: expected --name=value, got {line[:80]!r}."
                )
            yield flag["name"], shlex.split(flag["quoted"])[0] if flag["quoted"] else flag["bare"]
            rest = rest[flag.end() :]
