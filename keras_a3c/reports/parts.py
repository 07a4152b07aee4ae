"""What a page is made of. `page.html` shows each string as text."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from keras_a3c.reports.film import Film


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Chart(NamedTuple):
    caption: str
    svg: Markup


class Section(NamedTuple):
    """Its parts appear in this order."""

    title: str
    paragraphs: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    film: Film | None = None
    tables: Sequence[Table] = ()
