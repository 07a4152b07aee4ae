"""Keeps the secrets in a run's settings out of all that others may see: exports, logs and messages.

A secret is text. It is known by its name, such as `api_key`, or by its place in a longer text, such
as the password in a URL.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

PLACEHOLDER = "<secret>"
# Names are matched as lower-case words joined by "_".
_SECRET_NAME = re.compile(
    r"(?:(?:api|app|access|secret|private|licen[cs]e|auth)_?key|token|pass(?:word|wd|phrase)|secret"
    r"|credential|(?:^|_)(?:pass|pwd|auth|authorization|bearer|cookie|sig|signature))s?"
    r"(?:_?\d+|_value)?$"
)
# Any other key may just pick an entry, as in obs_key="pixels". So its value has to look generated.
_OTHER_KEY = re.compile(r"(?:^|_)keys?$")
_LOOKS_GENERATED = re.compile(r"(?![a-z_]+_\d{1,3}$)(?=.*\d)\S{6,}$|[^\s_]{20,}$")
_NO_TEXT = re.compile(r"(?i)(?:-?[\d.]{1,4}|true|false|null|none)\W*")  # as in max_tokens=300

_BY_FORM = [
    re.compile(r"://[^\s/:@]*:(?!\d+/)(?P<secret>[^\s\"']{1,256})@"),  # scheme://user:password@host
    re.compile(r"://(?P<secret>[^\s/:@]{16,})@"),  # scheme://token@host
    re.compile(r"\b(?:Bearer|Basic|Token) (?![A-Za-z][a-z]*\b)(?P<secret>[\w.~+/=-]{6,})"),
]
# What comes before a value: `name=`, `--name `, `Header-Name: `, or JSON's `"name": `. The JSON may
# have lost its quotes to a shell.
_BEFORE_A_VALUE = re.compile(
    r"""(?<![\w-])(?:(?P<a>[\w-]{1,64})=|--(?P<b>[\w-]{1,64}) (?!-)"""
    r"""|(?P<c>[A-Z]\w*-[\w-]{1,60}): )"""
    r"""|(?<=[{,"'])\s?(?P<d>[\w-]{1,64})["']?\s*:\s*"""
)
_VALUE = re.compile(r"""\\?"([^"\\]{1,4096})|'([^']{1,4096})|([^\s&;,"'{}\[]{1,4096})""")
_SHORTEST_SEARCHED_FOR = 4  # characters. Hiding a shorter text everywhere would garble messages

_known: set[str] = set()  # every secret that this process has found in settings


def without_secrets(value: Any) -> Any:
    """Returns a JSON-like value with `PLACEHOLDER` for each secret in it."""
    return _replaced(value, (), lambda _: PLACEHOLDER)


def has_secrets(value: Any) -> bool:
    return repr(without_secrets(value)) != repr(value)


def remember_secrets(value: Any) -> None:
    """Makes `scrubbed` hide a setting's secrets, also where a message quotes them alone."""

    def remember(secret: str) -> str:
        _known.add(secret)
        return secret

    _replaced(value, (), remember)


def scrubbed(message: str) -> str:
    """Returns a message without the secrets that are known, or that it gives away by their form."""
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SEARCHED_FOR and secret in message:
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", PLACEHOLDER, message)
    return _replaced_in_text(message, lambda _: PLACEHOLDER)


def _replaced(value: Any, names: Sequence[object], replace: Callable[[str], str]) -> Any:
    """`names` are the keys that lead to `value`."""
    if isinstance(value, dict):
        return {key: _replaced(item, (*names, key), replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # An item is named by a flag or a header before it, as in ["--password", "..."].
        before = [None, *(item if _is_flag_or_header(item) else None for item in value)]
        pairs = zip(before, value, strict=False)
        return type(value)(_replaced(item, (*names, name), replace) for name, item in pairs)
    if not (isinstance(value, str) and value):
        return value
    if any(_is_secret(name, value) for name in names):
        return replace(value)
    return _replaced_in_text(value, replace)


def _is_flag_or_header(item: object) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"[\w]*-[\w-]*|Authorization|Cookie", item))


def _replaced_in_text(text: str, replace: Callable[[str], str]) -> str:
    pieces, done = [], 0
    for start, end in sorted(_places_of_secrets(text)):
        if start >= done:
            pieces += [text[done:start], replace(text[start:end])]
            done = end
    return "".join([*pieces, text[done:]])


def _places_of_secrets(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _BY_FORM:
        yield from (match.span("secret") for match in pattern.finditer(text))
    for match in _BEFORE_A_VALUE.finditer(text):
        name = match[match.lastindex or 0]
        # First the name alone, with a value that would count. Reading every value would be slow.
        if _is_secret(name, "x1" * 8) and (value := _VALUE.match(text, match.end())):
            found = value[group := value.lastindex or 0]
            if _is_secret(name, found) and not _NO_TEXT.fullmatch(found):
                yield value.span(group)


def _is_secret(name: object, text: str) -> bool:
    if not isinstance(name, str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name[-64:]).lower()
    return bool(
        _SECRET_NAME.search(words) or (_OTHER_KEY.search(words) and _LOOKS_GENERATED.match(text))
    )
