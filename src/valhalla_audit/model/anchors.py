"""Places in the source, and the excerpts that pin them."""

from msgspec import Struct


class Place(Struct, frozen=True, order=True):
    """A line of a file. The path is relative to the source, with `/`; lines start at 1."""

    path: str
    line: int


class Step(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """A place on the way to a conclusion, with what happens there."""

    path: str
    line: int
    note: str = ""


class Anchor(Struct, frozen=True, order=True):
    """A place with its text, and the SHA-256 of its file (CRLF read as LF)."""

    path: str
    line: int
    excerpt: str
    digest: str
