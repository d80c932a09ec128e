"""The code of others that a tree's build brings in."""

from typing import Literal

from msgspec import Struct


class Dependency(Struct, frozen=True, kw_only=True):
    """A row of `dependencies.csv`. What the file leaves to a variable from elsewhere stands as it is written."""

    name: str
    kind: Literal["download", "repository", "submodule"]
    version: str = ""
    digest: str = ""  # as `sha256:HEX`
    url: str = ""
    path: str
    line: int
