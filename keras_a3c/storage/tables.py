"""The run's CSV files. Every cell that we write is a number."""

import csv
import io
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_a3c.errors import ConfigError
from keras_a3c.storage import atomic
from keras_a3c.storage.reading import reading

EPISODE_COLUMNS = ("step", "seconds", "runner", "score", "length")
EVALUATION_COLUMNS = ("step", "seconds", "mean", "std", "episodes")


class Table:
    """A CSV file that grows as the run goes. Columns that the user has added or moved are kept."""

    def __init__(self, path: Callable[[], Path], columns: Sequence[str], resumed_step: int) -> None:
        """Drops the rows past `resumed_step`, whose work is about to be done again.

        `path` is called before each write, because a run's folder may be moved.
        """
        self._path, self._columns = path, columns
        rows = _rows(path(), columns) if path().exists() else iter(())
        self._header = next(rows, (list(columns), []))[0]
        with atomic.replacing(path()) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
            writer = csv.writer(text, lineterminator="\n")
            writer.writerow(self._header)
            writer.writerows(cells for cells, numbers in rows if numbers[0] <= resumed_step)

    def append(self, rows: Sequence[Sequence[float]]) -> None:
        if not rows:
            return
        text = io.StringIO()  # all the rows go to the file in one write
        writer = csv.DictWriter(text, self._header, lineterminator="\n")
        with self._path().open("a+b") as file:
            if not (size := file.tell()):  # the file has been deleted
                writer.writeheader()
            elif os.pread(file.fileno(), 1, size - 1) not in b"\r\n":
                text.write("\n")  # a spreadsheet may save the file without a final newline
            for row in rows:
                cells = (f"{number:.15g}" for number in row)
                writer.writerow(dict(zip(self._columns, cells, strict=True)))
            file.write(text.getvalue().encode())


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[list[float]]:
    """Yields `columns` of each row.

    A half-written last row is skipped. Any other bad row raises `DamagedError`.
    """
    return (numbers for _, numbers in _rows(path, columns) if numbers)


def _rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[list[str], list[float]]]:
    """Yields the cells of the header, and then those of each row with its `columns` as numbers."""
    with reading(path):
        # A power cut may leave zeros at the end, and a killed trainer half of a last row.
        text = path.read_bytes().decode("utf-8-sig").rstrip("\0")
        reader = csv.reader(io.StringIO(text, newline=""), strict=True)
        rows = (cells for cells in reader if any(cell.strip() for cell in cells))
        if (header := next(rows, None)) is None:
            return
        header = [name.strip() for name in header]
        if not set(columns) <= set(header):
            raise ConfigError(
                f"it does not begin with the columns {','.join(columns)}. Save it as CSV with "
                "commas"
            )
        yield header, []
        indices = [header.index(name) for name in columns]
        for cells in rows:
            try:
                numbers = [float(cells[index]) for index in indices]
                if any(cells[len(header) :]) or not all(map(math.isfinite, numbers)):
                    raise ValueError
            except (IndexError, ValueError):
                line, may_be_half_written = (
                    reader.line_num,
                    len(cells) < len(header) or not cells[-1],
                )
                if (
                    may_be_half_written
                    and not text.endswith(("\r", "\n"))
                    and next(rows, None) is None
                ):
                    return
                raise ConfigError(
                    f"line {line}: expected plain numbers, not {cells!r:.100}"
                ) from None
            yield cells, numbers
