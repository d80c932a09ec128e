"""Which back end a registration's label, or a file, belongs to."""

from collections.abc import Sequence
from functools import cache

from valhalla_audit.link.frames import Device
from valhalla_audit.link.registries.patterns import PathPatterns
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.source.selection import suffix_of
from valhalla_audit.templates.registries import ANY_BACKEND, Backend

_BY_SUFFIX = {".cu": "cuda", ".cuh": "cuda", ".hip": "hip", ".asc": "ascend", ".cce": "ascend", ".metal": "metal"}


class Backends:
    """Maps labels (`labelled`) and paths (`holding`) to the back ends that templates declare."""

    def __init__(self, tables: Sequence[Backend]) -> None:
        self.ids = [table.id for table in tables if table.id != ANY_BACKEND]
        self._tables = tables
        self._folders = [(table.id, PathPatterns(table.paths)) for table in tables if table.paths]
        self.labelled = cache(self._labelled)
        self.holding = cache(self._holding)

    def of_kernel(self, path: str, label: str = "") -> str:
        """The back end of device code: by its folder, or else by its file's suffix, or else by its own label."""
        label = _BY_SUFFIX.get(suffix_of(path), label)
        return self.holding(path).backend or (label and self.labelled(label).backend)

    def _labelled(self, label: str) -> Device:
        for table in self._tables:
            if label.lower() in (each.lower() for each in (table.id, *table.labels)) or _among(label, table.labels):
                return Device(table.id)
        owner = next((table.id for table in self._tables if _among(label, table.variants)), label.lower())
        return Device(owner, label if self._tables else "")

    def _holding(self, path: str) -> Device:
        return Device(next((backend for backend, folders in self._folders if path in folders), ""))


def _among(label: str, patterns: Sequence[str]) -> bool:
    return label in Patterns(patterns, GLOB)
