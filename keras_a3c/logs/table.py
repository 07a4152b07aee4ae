"""Reads columns of numbers from a CSV file, as a spreadsheet or a program has saved it."""

import contextlib
import itertools
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
from clevercsv.exceptions import NoDetectionResult

from keras_a3c.errors import ConfigError, nearest
from keras_a3c.logs.columns import loosely

_SAMPLE_CHARACTERS = 20_000  # from which the library finds the delimiter
_MAX_ROWS_ABOVE_HEADER = 50
_CELLS_AT_ONCE = 200_000
_MAY_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,]\d{3})+\s*")


class Table:
    """A CSV file that is read once, from its header down. Rows are numbered as in a spreadsheet.

    Args:
        expected: the header is the first of the rows that has the most of these names.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        with _reading(path):
            dialect = clevercsv.detect_dialect(str(path), num_chars=_SAMPLE_CHARACTERS)
            if dialect is None:
                raise NoDetectionResult
        self.path, rows = path, _rows(path, dialect)
        top = list(itertools.islice(rows, _MAX_ROWS_ABOVE_HEADER))
        if not top:
            raise ConfigError(f"{path} is empty.")
        wanted = set(map(loosely, expected))
        header = max(top, key=lambda row: len(wanted.intersection(map(loosely, row[1]))))
        self.names = [name.strip() for name in header[1]]
        self._rows = itertools.chain(top[top.index(header) + 1 :], rows)
        # An example of a number with a decimal point, and of one with a comma.
        self._examples: dict[str, str] = {}
        # These may mark thousands, until a number shows that they do not. Semicolons come from
        # the countries where a point does.
        self._doubtful_marks = set(".," if dialect.delimiter == ";" else ",")

    def find(self, name: str) -> int | None:
        """Returns a column's index. An exact match counts before one in another case."""
        found = [i for i, each in enumerate(self.names) if each == name]
        found = found or [i for i, each in enumerate(self.names) if loosely(each) == loosely(name)]
        if len(found) > 1:
            raise ConfigError(f"{self.path} has {len(found)} columns named {name!r}.")
        return found[0] if found else None

    def lacks(self, name: str) -> str:
        """Returns the sentences that say that a column is missing."""
        header = ", ".join(map(repr, self.names))
        return (
            f"{self.path} has no column {name!r}.{nearest(name, self.names)} It has {header:.300}."
        )

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {row:,}, column {self.names[column]!r}"

    def chunks(
        self,
        numeric: Sequence[int],
        labels: Sequence[int] = (),
        *,
        may_be_empty: Collection[int] = (),
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields some rows at a time: their row numbers, their `numeric` columns, and their groups.

        Rows are in one group if they agree in the `labels` columns. Groups are numbered from 0.
        An empty cell is NaN in the columns that `may_be_empty`.
        """
        groups: dict[tuple[str, ...], int] = {}
        width, pick = len(self.names), operator.itemgetter(*numeric, numeric[0])
        while chunk := list(itertools.islice(self._rows, max(1, _CELLS_AT_ONCE // width))):
            rows, cells = zip(*chunk, strict=True)
            for row, each in chunk:
                if len(each) < width:
                    each += [""] * (width - len(each))
                elif len(each) > width and any(each[width:]):
                    raise ConfigError(f"{self.path}, row {row:,} has more cells than the header.")
            numbers = self._numbers(
                [pick(each)[:-1] for each in cells], rows, numeric, may_be_empty
            )
            keys = [tuple(each[column].strip() for column in labels) for each in cells]
            for row, key in zip(rows, keys, strict=True):
                if "" in key:
                    raise ConfigError(f"{self.place(row, labels[key.index('')])} is empty.")
            yield (
                np.array(rows),
                numbers,
                np.array([groups.setdefault(k, len(groups)) for k in keys]),
            )
        self._check_separators()

    def _numbers(
        self,
        cells: list[tuple[str, ...]],
        rows: Sequence[int],
        columns: Sequence[int],
        may_be_empty: Collection[int],
    ) -> np.ndarray:
        flat = list(itertools.chain.from_iterable(cells))

        def place(index: int) -> str:
            return self.place(rows[index // len(columns)], columns[index % len(columns)])

        text = "\0".join(flat).lower()
        for mark in ".,":
            if mark in text and mark not in self._examples:
                index = next(i for i, cell in enumerate(flat) if mark in cell)
                self._examples[mark] = f"{place(index)} has {flat[index]!r:.40}"
            if mark in text and mark in self._doubtful_marks:
                marked = (cell for cell in flat if mark in cell)
                if not all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
                    self._doubtful_marks.remove(mark)
        for old, new in ((",", "."), ("true", "1"), ("false", "0"), ("\N{MINUS SIGN}", "-")):
            text = text.replace(old, new)
        words = text.split("\0")
        for offset in (i for i, column in enumerate(columns) if column in may_be_empty):
            column = slice(offset, None, len(columns))
            words[column] = [word.strip() or "nan" for word in words[column]]
        try:
            return np.array(words, float).reshape(len(rows), len(columns))
        except ValueError:
            index = next(i for i, word in enumerate(words) if not _is_number(word))
            fault = f"has {flat[index]!r:.40}, which is not a plain number"
            raise ConfigError(
                f"{place(index)} {fault if flat[index].strip() else 'is empty'}."
            ) from None

    def _check_separators(self) -> None:
        examples = self._examples
        remedy = "Save it with commas between cells, decimal points, and no mark for thousands."
        if len(examples) == 2:
            raise ConfigError(f"{examples[',']}, but {examples['.']}. {remedy}")
        for mark in self._doubtful_marks & examples.keys():
            raise ConfigError(
                f"{examples[mark]}, where {mark!r} may mark decimals or thousands. {remedy}"
            )


def _rows(path: Path, dialect: Any) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not empty, with its number."""
    with _reading(path):
        rows = enumerate(clevercsv.stream_table(str(path), dialect), start=1)
        yield from (row for row in rows if "".join(row[1]).strip())


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (clevercsv.Error, NoDetectionResult, UnicodeError, OSError) as error:
        raise ConfigError(f"{path} cannot be read as CSV text: {error!r:.200}.") from None


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
