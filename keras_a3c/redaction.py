"""Keeps the secrets in a run's settings out of exports, logs and messages.

What is handed to others gets `only_harmless`, which keeps a value only if it is too small to be a
secret. Messages and tables have to show most values, so there a secret is guessed: by its name,
such as `api_key`, or by its position in a longer string, such as the password in a URL.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

PLACEHOLDER = "<secret>"
# Names are matched as lower-case words joined by "_".
_SECRET_NAME = re.compile(
    r"(?:(?:api|app|access|secret|private|licen[cs]e|auth)_?key|token|pass(?:word|wd|phrase)|secret"
    r"|credential|licen[cs]e|webhook"
    r"|(?:^|_)(?:pass|pwd|pin|auth|authorization|bearer|cookie|sig|signature))s?(?:_|\d|$)"
)
# These name a token of a language model, or say where a secret is or how many there are.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:start|end|stop|pad|mask|bos|eos|unk|sep|max|min|num|n)_tokens?(?:_ids?)?$"
    r"|_(?:file|path|dir|count|length|size|rate|reward|penalty|cost)$"
)
# Any other name that ends in "key" may just select an entry, as in obs_key="pixels". Its value
# counts as a secret only if it looks randomly generated.
_KEY_NAME = re.compile(r"(?:^|_)keys?$")
_LOOKS_GENERATED = re.compile(r"(?![a-z_]+_\d{1,3}$)(?=.*\d)\S{6,}$|[^\s_]{20,}$")
# Inside a longer string, such a value is not a secret even under a secret's name: max_tokens=300.
_SHORT_NUMBER_OR_LITERAL = re.compile(r"(?i)(?:-?[\d.]{1,4}|true|false|null|none)\W*")

_SECRET_PATTERNS = [
    re.compile(r"://[^\s/:@]*:(?!\d+/)(?P<secret>[^\s\"']{1,256})@"),  # scheme://user:password@host
    re.compile(r"://(?P<secret>[^\s/:@]{16,})@"),  # scheme://token@host
    re.compile(r"\b(?:Bearer|Basic|Token) (?![A-Za-z][a-z]*\b)(?P<secret>[\w.~+/=-]{6,})"),
]
# Matches the name in `name=`, `--name `, `Header-Name: ` or JSON's `"name": `. A shell may have
# stripped the quotes from the JSON.
_NAME_BEFORE_VALUE = re.compile(
    r"""(?<![\w-])(?:(?P<a>[\w-]{1,64})=|--(?P<b>[\w-]{1,64}) (?!-)"""
    r"""|(?P<c>[A-Z]\w*-[\w-]{1,60}): )"""
    r"""|(?<=[{,"'])\s?(?P<d>[\w-]{1,64})["']?\s*:\s*"""
)
_VALUE = re.compile(r"""\\?"([^"\\]{1,4096})|'([^']{1,4096})|([^\s&;,"'{}\[]{1,4096})""")
# Replacing every occurrence of a shorter string would garble messages.
_MIN_KNOWN_SECRET_LENGTH = 4

_HARMLESS_CHARACTERS = 3  # a text of so few, or a number with so few significant digits

_known_secrets: set[str] = set()  # every secret that this process has found in settings


def only_harmless(value: Any) -> Any:
    """Returns a JSON-like value if no part of it could be a secret, and else `PLACEHOLDER`."""
    return value if _is_harmless(value) else PLACEHOLDER


def _is_harmless(value: Any) -> bool:
    if isinstance(value, dict):
        return all(str(k).isidentifier() or _is_harmless(k) for k in value) and _is_harmless(
            [*value.values()]
        )
    if isinstance(value, list | tuple):
        return all(map(_is_harmless, value))
    if isinstance(value, bool) or value is None:
        return True
    if isinstance(value, int | float):
        value = re.sub(r"e.*|\D", "", repr(value)).strip("0")
    return len(value) <= _HARMLESS_CHARACTERS


def without_secrets(value: Any) -> Any:
    """Returns a copy of a JSON-like value in which each secret is replaced by `PLACEHOLDER`."""
    return _replace_secrets(value, (), lambda _: PLACEHOLDER)


def has_secrets(value: Any) -> bool:
    return repr(without_secrets(value)) != repr(value)


def remember_secrets(value: Any) -> None:
    """Records a setting's secrets, so that `scrubbed` hides them even without their names."""

    def remember(secret: str) -> str:
        _known_secrets.add(secret)
        return secret

    _replace_secrets(value, (), remember)


def scrubbed(message: str) -> str:
    """Redacts from a message all remembered secrets, and any others that can be recognised."""
    for secret in sorted(_known_secrets, key=len, reverse=True):
        if len(secret) >= _MIN_KNOWN_SECRET_LENGTH and secret in message:
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", PLACEHOLDER, message)
    return _replace_secrets_in_text(message, lambda _: PLACEHOLDER)


def _replace_secrets(value: Any, names: Sequence[object], replace: Callable[[str], str]) -> Any:
    """Applies `replace` to each secret in `value`. `names` are the keys that lead to `value`."""
    if isinstance(value, dict):
        return {key: _replace_secrets(item, (*names, key), replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # A flag or a header names the item that follows it, as in ["--password", "..."].
        item_names = [None, *(item if _is_flag_or_header(item) else None for item in value)]
        pairs = zip(item_names, value, strict=False)
        return type(value)(_replace_secrets(item, (*names, name), replace) for name, item in pairs)
    if type(value) is int and not _is_harmless(value):
        is_secret = any(_is_secret(name, "") for name in names)
        return replace(str(value)) if is_secret else value
    if not (isinstance(value, str) and value):
        return value
    if any(_is_secret(name, value) for name in names):
        return replace(value)
    return _replace_secrets_in_text(value, replace)


def _is_flag_or_header(item: object) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"[\w]*-[\w-]*|Authorization|Cookie", item))


def _replace_secrets_in_text(text: str, replace: Callable[[str], str]) -> str:
    pieces, copied_up_to = [], 0
    for start, end in sorted(_secret_spans(text)):
        if start >= copied_up_to:
            pieces += [text[copied_up_to:start], replace(text[start:end])]
            copied_up_to = end
    return "".join([*pieces, text[copied_up_to:]])


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each secret in `text`. The spans may overlap."""
    for pattern in _SECRET_PATTERNS:
        yield from (match.span("secret") for match in pattern.finditer(text))
    for match in _NAME_BEFORE_VALUE.finditer(text):
        name = match[match.lastindex or 0]
        # Parsing every value would be slow, so the name is first tested with a dummy value that
        # looks generated.
        if _is_secret(name, "x1" * 8) and (value := _VALUE.match(text, match.end())):
            found = value[group := value.lastindex or 0]
            if _is_secret(name, found) and not _SHORT_NUMBER_OR_LITERAL.fullmatch(found):
                yield value.span(group)


def _is_secret(name: object, text: str) -> bool:
    if not isinstance(name, str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name[-64:]).lower()
    return not _HARMLESS_NAME.search(words) and bool(
        _SECRET_NAME.search(words) or (_KEY_NAME.search(words) and _LOOKS_GENERATED.match(text))
    )
