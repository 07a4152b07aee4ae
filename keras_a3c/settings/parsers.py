"""Parsers for the values of settings.

Each takes a flag's text or a Python value, and returns the canonical value or raises
`ValueError` saying what it expected.
"""

import ast
import contextlib
import json
import math
import os
import re
from collections.abc import Callable, Collection
from decimal import Decimal, InvalidOperation
from typing import Any

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.redaction import remember_secrets

Parser = Callable[[Any], Any]


def integer(low: int, high: int = 10**15) -> Parser:
    """Returns a parser of whole numbers from `low` to `high`, also written as 1e6 or 1_000_000."""

    def parse(value: Any) -> int:
        try:
            exact = Decimal(str(value))
            if low <= exact <= high and exact == int(exact):
                return int(exact)
        except InvalidOperation:
            pass
        raise ValueError(f"expected a whole number from {low} to {high:,}.")

    return parse


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Parser:
    """Returns a parser of finite numbers from `low` to `high`. `above` excludes `low` itself."""
    expected = "expected a finite number"
    if low > -math.inf:
        expected += f" {'above' if above else 'of at least'} {low:g}"
    if high < math.inf:
        expected += f" and at most {high:g}"

    def parse(value: Any) -> float:
        try:
            result = float(str(value))
        except ValueError:
            result = math.nan
        if not (math.isfinite(result) and low <= result <= high) or (above and result == low):
            raise ValueError(f"{expected}.")
        return result

    return parse


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "t", "yes", "on", "1"):
        return True
    if word in ("false", "f", "no", "off", "0"):
        return False
    raise ValueError("expected true or false.")


def optional_boolean(value: Any) -> bool | None:
    return None if _is_none(value) else boolean(value)


BOOLEANS = (boolean, optional_boolean)  # the parsers of flags that also take the form --noname


def text(value: Any) -> str:
    result = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(result, str) or not result or re.search(r"[\x00-\x1f]", result):
        raise ValueError("expected one line of text.")
    return result


def path(value: Any) -> str:
    return os.path.expanduser(text(value))


def choice(*options: str) -> Parser:
    """Returns a parser that accepts one of `options`, in upper or lower case."""

    def parse(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in options:
            raise ValueError(f"expected one of {', '.join(options)}.{nearest(word, options)}")
        return word

    return parse


schedule = choice("linear", "inverse", "constant")


def variant(names: Collection[str]) -> Parser:
    """Returns a parser that accepts one of `names`, or `module:name` for the user's own code."""
    return lambda value: text(value) if ":" in str(value) else choice(*names)(value)


def integers(low: int, high: int) -> Parser:
    """Returns a parser of up to 32 whole numbers, separated by commas. `none` gives ()."""
    parse_item = integer(low, high)

    def parse(value: Any) -> tuple[int, ...]:
        if _is_none(value):
            return ()
        items = (
            value if isinstance(value, list | tuple) else re.findall(r"[^\s,()\[\]]+", str(value))
        )
        if len(items) > 32:
            raise ValueError("expected at most 32 numbers.")
        return tuple(parse_item(item) for item in items)

    return parse


def names(value: Any) -> tuple[str, ...]:
    """Parses names that are separated by commas. `none` gives ()."""
    if _is_none(value):
        return ()
    items = value if isinstance(value, list | tuple) else re.findall(r"[^\s,]+", str(value))
    return tuple(map(text, items))


def json_object(value: Any) -> dict[str, Any]:
    """Parses keyword arguments from JSON, or from a Python literal, which keeps tuples."""
    if _is_none(value):
        return {}
    expected = 'expected a JSON object such as {"gravity": 9.8}'
    try:
        result = _read_object(value if isinstance(value, str) else to_text(_plain(value)))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{expected} ({error}).") from None
    if not isinstance(result, dict) or not all(isinstance(key, str) for key in result):
        raise ValueError(f"{expected}.")
    return result


def _read_object(source: str) -> Any:
    try:
        return json.loads(source)
    except ValueError:
        with contextlib.suppress(SyntaxError, ValueError, MemoryError):
            return _plain(
                ast.literal_eval(_NonFinite().visit(ast.parse(source.strip(), mode="eval")))
            )
        raise


class _NonFinite(ast.NodeTransformer):
    """Turns the names `inf` and `nan` into floats. `repr` writes them, but they are no literals."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in ("inf", "nan") else node


def _plain(value: Any) -> Any:
    """Returns `value` in built-in types, or raises if it would not survive being stored as text."""
    if isinstance(value, dict) and not any(isinstance(key, tuple) for key in value):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if value is None or isinstance(value, str | int | float):
        return json.loads(json.dumps(value))
    raise TypeError(
        f"a run cannot store {value!r:.60}; from Python, pass an env_fn or a torso that holds it"
    )


def optional(parse: Parser) -> Parser:
    """Returns a parser that accepts `none`, and whatever `parse` accepts."""
    return lambda value: None if _is_none(value) else parse(value)


def to_text(value: Any) -> str:
    """Returns the text that parses back to `value`."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    if isinstance(value, dict) and repr(json.loads(as_json := json.dumps(value))) == repr(value):
        return as_json
    return str(value)


def parse_flag(name: str, parse: Parser, value: Any) -> Any:
    """Parses `value`, or raises a `ConfigError` that names the flag.

    From then on, messages hide any secret that the value holds.
    """
    try:
        parsed = parse(value)
    except ValueError as error:
        raise ConfigError(f"--{name}={str(value)[:200]}: {error}") from None
    remember_secrets({name: parsed})
    return parsed


def _is_none(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() == "none")
