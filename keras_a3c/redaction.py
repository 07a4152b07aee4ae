"""Keeps the secrets in a run's settings out of all that others may see: exports, logs and messages.

A secret is text. It is known by its name, such as `api_key`, or by its place in a longer text, such
as the password in a URL.
"""

import re
from collections.abc import Callable
from typing import Any

PLACEHOLDER = "<secret>"
# Names are matched as lower-case words joined by "_".
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:api|access|secret|private)?keys?|\w*tokens?|\w*pass(?:word|wd|phrase)s?|pass|pwd"
    r"|\w*secrets?|credentials?|auth|authorization|bearer|cookies?|sig|signature)(?:_?\d+)?$"
)
# In reinforcement learning, these keys pick an entry of a dictionary or a table.
_HARMLESS_KEY = re.compile(
    r"(?:^|_)(?:obs|observation|action|reward|goal|state|info|mask|image|pixel|feature|column|sort"
    r"|index|primary)_keys?$"
)
# Each has a `secret`, which is one only if its `name`, where it has one, says so.
_IN_TEXT = [
    re.compile(r"://[^\s/:@]*:(?P<secret>[^\s/]+)@"),  # scheme://user:password@host
    re.compile(r"://(?P<secret>[^\s/:@]{16,})@"),  # scheme://token@host
    re.compile(r"\b(?:Bearer|Basic) (?P<secret>[\w.~+/=-]{8,})"),
    # These look ahead, so that the value of a harmless name is searched too.
    re.compile(r"""(?<![\w-])(?=(?P<name>[\w-]{1,64})=(?P<secret>[^\s&;,"']{1,4096}))"""),
    re.compile(  # JSON, also as a shell or a typing error has mangled it
        r"""[{,"']\s?(?=(?P<name>[\w-]{1,64})["']?\s*:\s*["']?(?P<secret>[^\s"',{}\[][^"',}]{0,4096}))"""
    ),
]
_NO_TEXT = re.compile(r"(?i)(?:-?[\d.]{1,5}|true|false|null|none)\W*")  # as in num_keys=3
_SHORTEST_SEARCHED_FOR = 4  # characters. Hiding a shorter text everywhere would garble messages

_known: set[str] = set()  # every secret that this process has found in settings


def without_secrets(value: Any) -> Any:
    """Returns a JSON-like value with `PLACEHOLDER` for each secret in it."""
    return _replaced(value, False, lambda _: PLACEHOLDER)


def has_secrets(value: Any) -> bool:
    return repr(without_secrets(value)) != repr(value)


def remember_secrets(value: Any) -> None:
    """Makes `scrubbed` hide a setting's secrets, also where a message quotes them alone."""

    def remember(secret: str) -> str:
        _known.add(secret)
        return secret

    _replaced(value, False, remember)


def scrubbed(message: str) -> str:
    """Returns a message without the secrets that are known, or that it gives away by their form."""
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SEARCHED_FOR and secret in message:
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", PLACEHOLDER, message)
    return _replaced_in_text(message, lambda _: PLACEHOLDER)


def _replaced(value: Any, is_secret: bool, replace: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {k: _replaced(v, is_secret or _is_secret_name(k), replace) for k, v in value.items()}
    if isinstance(value, list | tuple):
        # A command line has a flag before its value, as in ["--password", "..."].
        flags = [None, *(item if str(item).startswith("-") else None for item in value)]
        pairs = zip(flags, value, strict=False)
        return type(value)(_replaced(v, is_secret or _is_secret_name(k), replace) for k, v in pairs)
    if isinstance(value, str) and value:
        return replace(value) if is_secret else _replaced_in_text(value, replace)
    return value


def _replaced_in_text(text: str, replace: Callable[[str], str]) -> str:
    for pattern in _IN_TEXT:
        pieces, end = [], 0
        for match in pattern.finditer(text):
            is_secret = "name" not in pattern.groupindex or (
                _is_secret_name(match["name"]) and not _NO_TEXT.fullmatch(match["secret"])
            )
            if is_secret and match.start("secret") >= end:
                pieces += [text[end : match.start("secret")], replace(match["secret"])]
                end = match.end("secret")
        text = "".join([*pieces, text[end:]])
    return text


def _is_secret_name(name: object) -> bool:
    if not isinstance(name, str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name[-64:]).lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_KEY.search(words)
