"""Reads columns of numbers from a CSV file, as a spreadsheet or a program has saved it."""

import csv
import itertools
import operator
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import charset_normalizer
import numpy as np

from keras_a3c.datasets.columns import loosely
from keras_a3c.errors import ConfigError, nearest

_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the first that fits a file is taken
_MAX_LINES_ABOVE_HEADER = 1000
_MAX_LINE_BYTES = 2_000_000
_CELLS_AT_ONCE = 200_000
_LETTER = re.compile(r"[^\W\d_eE]|(?<![\d.])[eE]")  # any but the exponent of a number
_MAY_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,]\d{3})+\s*")


class Table:
    """A CSV file that is read once, from its header down. Rows are numbered as in a spreadsheet.

    How a cell is read never depends on where in the file it stands.

    Args:
        expected: names by which the header, and so the delimiter, is recognised.
    """

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        self.path, lines = path, _lines(path, _encoding_of(path))
        top = list(itertools.islice(lines, _MAX_LINES_ABOVE_HEADER + 1))
        if not "".join(top).strip():
            raise ConfigError(f"{path} is empty.")
        above, delimiter, self._is_header_known = _find_header(top, set(map(loosely, expected)))
        self._rows = _rows(path, itertools.chain(top[above:], lines), delimiter, above + 1)
        self.names = [name.strip() for name in next(self._rows, (0, []))[1]]
        self.groups: dict[tuple[str, ...], int] = {}  # their numbers, by their labels
        self._filled: set[int] = set()  # of the columns that may be empty, those with some number
        # An example of a number with a decimal point, and of one with a comma.
        self._examples: dict[str, str] = {}
        # These may mark thousands, until a number shows that they do not. Commas between cells
        # come from the countries where a point never does.
        self._doubtful_marks = set("," if delimiter == "," else ".,")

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
        if not self._is_header_known:
            return (
                f"{self.path} has no column {name!r} in a header among its first "
                f"{_MAX_LINES_ABOVE_HEADER:,} lines. The likeliest has {header:.300}."
            )
        return (
            f"{self.path} has no column {name!r}.{nearest(name, self.names)} It has {header:.300}."
        )

    def numeric_columns(self) -> list[int]:
        """Returns the columns that have a number, and no text. It holds all the rows in memory."""
        rows = list(self._rows)
        self._rows = iter(rows)
        columns = itertools.zip_longest(*(cells for _, cells in rows), fillvalue="")
        words = (set(_as_plain("\0".join(each)).split("\0")) - {""} for each in columns)
        numeric = [bool(each) and all(map(_is_number, each)) for each in words]
        return list(itertools.compress(range(len(self.names)), numeric))

    def is_empty(self, column: int) -> bool:
        """After `chunks`, whether a column that may have empty cells had nothing else."""
        return column not in self._filled

    def place(self, row: int, column: int) -> str:
        return f"{self.path}, row {row:,}, column {self.names[column]!r}"

    def chunks(
        self,
        numeric: Sequence[int],
        labels: Sequence[int] = (),
        *,
        fillers: Mapping[int, float] = {},
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields some rows at a time: their row numbers, their `numeric` columns, and their groups.

        Rows are in one group if they agree in the `labels` columns. Groups are numbered from 0.
        Only the columns in `fillers` may have empty cells, which are read as the number given.
        """
        groups = self.groups
        width, pick = len(self.names), operator.itemgetter(*numeric, numeric[0])
        while chunk := list(itertools.islice(self._rows, max(1, _CELLS_AT_ONCE // width))):
            rows, cells = zip(*chunk, strict=True)
            for row, each in chunk:
                if len(each) < width:
                    each += [""] * (width - len(each))
                elif len(each) > width and any(each[width:]):
                    raise ConfigError(f"{self.path}, row {row:,} has more cells than the header.")
            numbers = self._numbers([pick(each)[:-1] for each in cells], rows, numeric, fillers)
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
        fillers: Mapping[int, float],
    ) -> np.ndarray:
        flat = list(itertools.chain.from_iterable(cells))

        def place(index: int) -> str:
            return self.place(rows[index // len(columns)], columns[index % len(columns)])

        text = "\0".join(flat)
        for mark in ".,":
            if mark in text and mark not in self._examples:
                index = next(i for i, cell in enumerate(flat) if mark in cell)
                self._examples[mark] = f"{place(index)} has {flat[index]!r:.40}"
            if mark in text and mark in self._doubtful_marks:
                marked = (cell for cell in flat if mark in cell)
                if not all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
                    self._doubtful_marks.remove(mark)
        words = _as_plain(text).split("\0")
        for offset, column in enumerate(columns):
            if column in fillers:
                stripped = [word.strip() for word in words[offset :: len(columns)]]
                self._filled.update([column] * any(stripped))
                filler = str(fillers[column])
                words[offset :: len(columns)] = [word or filler for word in stripped]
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


def _encoding_of(path: Path) -> str:
    """Finds the encoding from all of the file, after refusing a line that is too long."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if max(map(len, content.splitlines()), default=0) > _MAX_LINE_BYTES:
        raise ConfigError(
            f"{path} has a line of over {_MAX_LINE_BYTES:,} bytes, which is too long."
        )
    possible = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf)
    if not possible:
        raise ConfigError(f"{path} cannot be read as CSV text. Save it as UTF-8.")
    # The library's own ranking rests on a sample, so it would depend on where a letter stands.
    return min((each.encoding for each in possible), key=_ENCODINGS.index)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """Yields the lines with no byte-order mark, and with no NUL, which `_numbers` joins by."""
    with path.open(encoding=encoding, newline="") as file:
        for line in file:
            yield line.removeprefix("\ufeff").replace("\0", "\N{REPLACEMENT CHARACTER}")


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str, bool]:
    """Returns the header's index, its delimiter, and whether it has any of the `wanted` names.

    The header is the line with the most of those names, and then with the most cells of text.
    """
    best, found = (0, 0), (0, _DELIMITERS[0])
    for index, line in enumerate(lines):
        for delimiter in (each for each in _DELIMITERS if each in line):
            texts = [x for x in line.split(delimiter) if _LETTER.search(x)]
            merit = len(wanted.intersection(map(loosely, texts))), len(texts)
            if merit > best:
                best, found = merit, (index, delimiter)
    return *found, best[0] > 0


def _rows(
    path: Path, lines: Iterator[str], delimiter: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that is not empty, with its number. The first line is row `first`."""
    number = first - 1
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        for number, cells in enumerate(reader, start=first):
            if "".join(cells).strip():
                yield number, cells
    except csv.Error as error:
        raise ConfigError(
            f"{path}, row {number + 1:,} cannot be read: {error}. A cell that begins with a double "
            "quote has to end with one."
        ) from None


def _as_plain(text: str) -> str:
    """Rewrites the spellings of numbers that Python does not read."""
    text = text.lower()
    for old, new in ((",", "."), ("true", "1"), ("false", "0"), ("\N{MINUS SIGN}", "-")):
        text = text.replace(old, new)
    return text


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
