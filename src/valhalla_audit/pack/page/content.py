"""What a page shows."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.chains.fold import Story


class Item(Struct, frozen=True):
    """A line of the overview. `tab` names where its details are, and `code` is what to type or compare."""

    text: str
    code: str = ""
    tab: str = ""


class Section(Struct, frozen=True):
    heading: str
    items: Sequence[Item]


class Table(Struct, frozen=True, kw_only=True):
    """Structs of one kind under a tab, which is named by the title in lower case.

    `columns` names the fields to list, with `path` or `X_path` standing for a place. A click on a row shows the
    other fields, excerpts and steps too, but for those in `without`. Each field in `filters` gets a menu of its values.
    """

    title: str
    about: str
    rows: Sequence[Struct]
    columns: tuple[str, ...]
    filters: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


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
    """`first_tab` names the tab that holds the headline and the sections."""

    title: str
    first_tab: str
    headline: str
    tone: Literal["good", "bad", "unsure"]
    sections: Sequence[Section]
    figures: Sequence[Figure]
    tables: Sequence[Table]
