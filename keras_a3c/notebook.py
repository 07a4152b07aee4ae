"""Output for a Jupyter notebook. It needs no widgets, and imports IPython only inside a kernel."""

import html
import sys
from collections.abc import Mapping
from typing import Any

_MAX_ROWS = 20


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def html_table(rows: Mapping[str, str]) -> str:
    """Returns a short table of names and values, which are shown as text."""
    shown = list(rows.items())[:_MAX_ROWS]
    shown += [("", f"and {len(rows) - len(shown):,} more")] * (len(rows) > len(shown))
    cell = '<{0} style="text-align: left; white-space: pre-line">{1}</{0}>'
    lines = (
        f"<tr>{cell.format('th', html.escape(name))}{cell.format('td', html.escape(text))}</tr>"
        for name, text in shown
    )
    return f"<table>{''.join(lines)}</table>"


class LiveOutput:
    """One place below a cell, which each call of `show` replaces."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, content: Mapping[str, Any]) -> None:
        """Takes the same content in one form or more, by MIME type."""
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].DisplayHandle()
            self._handle.display(dict(content), raw=True)
        else:
            self._handle.update(dict(content), raw=True)
