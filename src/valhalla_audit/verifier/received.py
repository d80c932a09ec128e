"""A pack as it arrived. Nothing in it is trusted, and any of its documents may fail to parse."""

from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.reach import Context, Paths
from valhalla_audit.pack.analyser import this_analyser
from valhalla_audit.pack.chain_file import read_chains
from valhalla_audit.pack.layout import (
    ANCHORS,
    CHAINS,
    COVERAGE,
    FINDINGS,
    MOUNTED_COVERAGE,
    PATH_CONTEXTS,
    PATH_EDGES,
    PATH_NODES,
    PATH_STARTS,
    REACH_FILES,
)
from valhalla_audit.pack.manifest import MANIFEST, decode_manifest
from valhalla_audit.pack.path_files import Start, read_items
from valhalla_audit.pack.reader import is_safe_path, read_pack
from valhalla_audit.pack.tables import read_table
from valhalla_audit.verifier.outcome import Problem

T = TypeVar("T")

FIRST_ROW = 2  # as a spreadsheet counts, under the heading


class MalformedError(Exception):
    """A document that a level needs is missing or cannot be parsed."""

    def __init__(self, file: str, cause: object) -> None:
        super().__init__(file, cause)
        self.problem = Problem(file, f"cannot be read: {cause}")


class Received:
    """An opened pack. Each document is parsed when first asked for, and raises `MalformedError` if it cannot be."""

    def __init__(self, pack: Path) -> None:
        self.files = read_pack(pack)
        self.manifest = decode_manifest(self.files[MANIFEST])
        for path in self.manifest.files:
            if not is_safe_path(path):
                raise InputError(f"{MANIFEST} lists the path {path!r}, which could lead out of the pack")
        if len({each.name for each in self.manifest.mounts}) < len(self.manifest.mounts):
            raise InputError(f"{MANIFEST} gives two mounts one name")
        self.same_analyser = self.manifest.analyser == this_analyser().digest

    def content(self, file: str) -> bytes:
        if file not in self.files:
            raise MalformedError(file, "it is missing")
        return self.files[file]

    def table(self, file: str, *columns: str) -> list[dict[str, str]]:
        """The rows of a table that must have these columns."""
        try:
            rows = read_table(self.content(file))
        except ValueError as error:
            raise MalformedError(file, error) from error
        for column in columns:
            if rows and column not in rows[0]:
                raise MalformedError(file, f"it has no column '{column}'")
        return rows

    @cached_property
    def anchors(self) -> list[Anchor]:
        """In the order of their rows."""
        rows = self.table(ANCHORS, *Anchor.__struct_fields__)
        anchors = [Anchor(row["path"], line_number(row["line"]), row["excerpt"], row["digest"]) for row in rows]
        for row, anchor in enumerate(anchors, start=FIRST_ROW):
            if not anchor.line:
                raise MalformedError(ANCHORS, f"row {row} has no line number")
        return anchors

    @cached_property
    def coverage(self) -> list[dict[str, str]]:
        """The rows of every tree."""
        tables = (COVERAGE, MOUNTED_COVERAGE) if self.manifest.mounts else (COVERAGE,)
        return [row for table in tables for row in self.table(table, "path", "reason", "digest")]

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digest of each source file that the pack lists; empty for one that was not read."""
        return {row["path"]: row["digest"] for row in self.coverage}

    @cached_property
    def findings(self) -> list[Finding]:
        try:
            return msgspec.json.decode(self.content(FINDINGS), type=list[Finding])
        except (ValueError, RecursionError) as error:
            raise MalformedError(FINDINGS, error) from error

    @cached_property
    def chains(self) -> list[Chain]:
        try:
            return read_chains(self.content(CHAINS))
        except ValueError as error:
            raise MalformedError(CHAINS, error) from error

    @cached_property
    def paths(self) -> Paths | None:
        """The paths from every public API; None for a pack that need not have them, and lacks their tables too."""
        owed = not self.manifest.quick and (self.manifest.format > 1 or self.same_analyser)
        missing = [file for file in REACH_FILES if file not in self.files]
        if missing and owed:
            raise MalformedError(missing[0], "it is missing, and the pack was not made with --quick")
        if len(missing) == len(REACH_FILES):
            return None
        paths = Paths(self._items(PATH_NODES, Node), self._items(PATH_EDGES, Edge), self._items(PATH_CONTEXTS, Context))
        for line, start in enumerate(self._items(PATH_STARTS, Start), start=1):
            if start.python_name in paths.starts:
                raise MalformedError(PATH_STARTS, f"line {line}: {start.python_name} is listed twice")
            if not 0 <= start.context < len(paths.contexts):
                raise MalformedError(PATH_STARTS, f"line {line}: its context does not exist")
            paths.starts[start.python_name] = start.context
        return paths

    def _items(self, file: str, kind: type[T]) -> list[T]:
        try:
            return read_items(self.content(file), kind)
        except ValueError as error:
            raise MalformedError(file, error) from error


def line_number(cell: str) -> int:
    """The line number in a cell; 0 for one that holds none."""
    return int(cell) if cell.isascii() and cell.isdigit() and len(cell) < 12 else 0
