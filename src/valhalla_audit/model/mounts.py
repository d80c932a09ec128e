"""Other source trees that the audited one calls into. Their paths start with `@`, the folder's name and `/`."""

from collections.abc import Collection

from msgspec import Struct

from valhalla_audit.model.chain import Confidence
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.revision import Revision


class Mounted(Struct, frozen=True):
    """One tree, as it was read. The paths of its `coverage` have its prefix."""

    name: str
    revision: Revision
    coverage: list[Coverage] = []


class Crossing(Struct, frozen=True, order=True, kw_only=True):
    """A call that goes on in a mounted tree, with the number of kernels that its target leads to."""

    name: str
    caller: str
    path: str
    line: int
    target: str
    target_path: str
    target_line: int
    confidence: Confidence
    kernels: int = 0


def prefix_of(name: str) -> str:
    """The audited tree has no name, and no prefix."""
    return f"@{name}/" if name else ""


def split_path(path: str, names: Collection[str]) -> tuple[str, str]:
    """The tree that holds a path, among those with these names, and the path within that tree."""
    if path[:1] == "@":
        name, slash, inner = path[1:].partition("/")
        if slash and name in names:
            return name, inner
    return "", path
