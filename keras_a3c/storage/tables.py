"""The run's CSV files. Every cell is a number."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.storage import atomic

EPISODE_COLUMNS = ("step", "seconds", "runner", "score", "length")
EVALUATION_COLUMNS = ("step", "seconds", "mean", "std", "episodes")


class Table:
    """A CSV file that grows as the run goes."""

    def __init__(self, path: Path, columns: Sequence[str], resumed_step: int) -> None:
        """Drops the rows past `resumed_step`, whose work is about to be done again."""
        self._path = path
        with atomic.replacing(path) as file:
            file.write(_line(columns))
            for row in read_rows(path, columns) if path.exists() else ():
                if row[0] <= resumed_step:
                    file.write(_line(row))

    def append(self, rows: Sequence[Sequence[float]]) -> None:
        if rows:
            with self._path.open("ab") as file:
                file.write(b"".join(map(_line, rows)))


def read_rows(path: Path, columns: Sequence[str]) -> Iterable[list[float]]:
    """Yields `columns` of each whole row. A killed trainer may have left half of a last one."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = (line for line in file if line.endswith(("\n", "\r")) and "\0" not in line)
        reader = csv.DictReader(lines)
        if reader.fieldnames and not set(columns) <= set(reader.fieldnames):
            raise ConfigError(f"{path} does not begin with the columns {','.join(columns)}.")
        for row in reader:
            try:
                yield [float(row[name]) for name in columns]
            except (TypeError, ValueError):
                if any(row.values()):
                    raise ConfigError(
                        f"{path}, line {reader.line_num}: expected numbers."
                    ) from None


def _line(cells: Sequence[float | str]) -> bytes:
    return (",".join(c if isinstance(c, str) else f"{c:.15g}" for c in cells) + "\n").encode()
