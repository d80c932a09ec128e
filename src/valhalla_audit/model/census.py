"""What a tree contains."""

from typing import Literal

from msgspec import Struct

Scope = Literal["own", "tests", "vendored", "excluded", "all"]
Kind = Literal["total", "folder", "long-file", "binary", "headers-only", "undefined"]


class CensusRow(Struct, frozen=True, kw_only=True):
    """A row of `census.csv`. A figure that does not apply to its kind is None."""

    kind: Kind
    scope: Scope
    language: str = ""
    path: str = ""
    line: int = 0
    name: str = ""
    files: int | None = None
    code: int | None = None
    comment: int | None = None
    blank: int | None = None
    note: str = ""
