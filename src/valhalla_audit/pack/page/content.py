"""What a page shows."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.chains.fold import Story
from valhalla_audit.model.reach import Paths
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.page.words import ViewLink, Words

Tone = Literal["good", "bad", "unsure", "calm", "plain"]


class Share(Struct, frozen=True):
    count: int
    tone: Tone
    link: ViewLink
    meaning: str


class Bar(Struct, frozen=True):
    """A whole and its parts. `spoken` says what the picture shows, for those who cannot see it."""

    caption: Words
    spoken: str
    shares: Sequence[Share]


class Grid(Struct, frozen=True):
    headings: Sequence[str]
    rows: Sequence[Words]


class Card(Struct, frozen=True):
    """One row of a table, brought to the overview."""

    address: str
    tone: Tone
    title: Words
    detail: str


class Section(Struct, frozen=True):
    """A part of the overview. What it has is shown in this order."""

    heading: str
    cards: Sequence[Card] = ()
    bars: Sequence[Bar] = ()
    grid: Grid | None = None
    lines: Sequence[Words] = ()


class Heat(Struct, frozen=True, array_like=True):
    """How hot a node is, from 0 to 1, with its figure and what was measured."""

    level: float
    label: str
    detail: str


class Figure(Struct, frozen=True):
    """A chain to draw. `heat` goes by node id."""

    story: Story
    heat: Mapping[str, Heat] = {}


class Page(Struct, frozen=True, kw_only=True):
    """`first_tab` names the tab that holds the headline and the sections.

    `scope` tells a search that finds nothing what it looked through. `options` end the commands that the page offers.
    """

    title: str
    first_tab: str
    headline: Words
    tone: Tone
    sections: Sequence[Section]
    figures: Sequence[Figure]
    tables: Sequence[PageTable]
    scope: str
    paths: Paths = Paths()
    options: Sequence[str] = ()
