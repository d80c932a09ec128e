"""Which of a tree's undefined functions its own libraries supply. The answer comes from nm, so it is an observation."""

import tempfile
from collections import defaultdict
from pathlib import Path

from valhalla_audit.census.binaries import ARCHIVE, ELF, is_named_as_binary
from valhalla_audit.census.tallies import released_bytes
from valhalla_audit.locate.binary import Binary
from valhalla_audit.model.errors import ValhallaError
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted
from valhalla_audit.pack.observations import Observation
from valhalla_audit.pack.tables import write_table
from valhalla_audit.source.snapshot import Snapshot

MAX_LIBRARIES = 40


def supplied_functions(result: Result, snapshot: Snapshot) -> list[Observation]:
    """Nothing, unless the census has both undefined functions and libraries."""
    undefined = [row for row in result.census if row.kind == "undefined"]
    shipped = (row for row in result.census if row.kind == "binary" and row.scope != "tests")
    libraries = [row.path for row in shipped if row.note.startswith((ARCHIVE, ELF)) and is_named_as_binary(row.path)]
    if not undefined or not libraries:
        return []
    suppliers = defaultdict(list)
    unread = [f"Only the first {MAX_LIBRARIES} libraries were read."] * (len(libraries) > MAX_LIBRARIES)
    for library in libraries[:MAX_LIBRARIES]:
        try:
            for name in _defined(released_bytes(snapshot, library), {row.name for row in undefined}):
                suppliers[name].append(library)
        except (ValhallaError, OSError):
            unread.append(f"nm could not read {library}, or is not installed.")
    rows = [(row.path, row.line, row.name, "; ".join(suppliers[row.name])) for row in undefined]
    summary = (
        f"{sum(bool(row[-1]) for row in rows):,} of {counted(len(rows), 'function')} with no definition in the source "
        f"have a symbol in the {counted(len(libraries), 'library', 'libraries')} that it ships."
    )
    table = write_table(("path", "line", "name", "supplied_by"), rows)
    return [Observation("Shipped libraries", "\n".join([summary, *unread]), {"supplied_functions.csv": table})]


def _defined(library: bytes, names: set[str]) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "library")
        copy.write_bytes(library)
        return Binary(copy).defines(names)
