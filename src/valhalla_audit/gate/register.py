"""The register: a committed table of bindings, so that a new one cannot arrive without a line in the diff."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from valhalla_audit.gate.outcome import UNREGISTERED, Block, block
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.text import counted
from valhalla_audit.pack import atomic
from valhalla_audit.pack.sheets import find_table
from valhalla_audit.pack.tables import unguard, write_table
from valhalla_audit.source.tree import SIZE_LIMIT

_KEY = "python_name"
# `commit` would change in every row at every update, and can never name the commit that holds the register.
_DERIVED = (*Binding.__struct_fields__, "commit")


class Register(Struct, frozen=True):
    """A register as read. `remarks` holds, for each Python name, the cells of the columns that people have added."""

    added_columns: list[str] = []
    remarks: dict[str, list[list[str]]] = {}


def read_register(source: Path, path: str) -> Register | None:
    """The working tree's register; None when it has none."""
    file = _inside(source, path)
    try:
        if not file.exists():
            return None
        if not file.is_file() or file.stat().st_size > SIZE_LIMIT:
            raise InputError(f"the register {path} is not a file of at most {SIZE_LIMIT >> 20} MiB")
        return parse_register(file.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read the register {path}: {error.strerror}") from error


def parse_register(data: bytes, path: str) -> Register:
    """Reads the table as `audit` or `--update` wrote it, or as a spreadsheet saved it."""
    text = to_text(data).decode()
    if not text.strip():
        return Register()
    try:
        table = find_table(text, lambda cells: _KEY in map(_column, cells), strict=True)
    except csv.Error as error:
        raise InputError(f"the register {path}: {error}", "look for a stray quote") from error
    if table:
        return _register(table[0], [cells for _, cells in table[1]])
    raise InputError(f"the register {path} has no column '{_KEY}'", "save it as CSV, or delete it and use --update")


def unregistered(bindings: Sequence[Binding], register: Register | None, path: str, update: str) -> Iterator[Block]:
    """A block for each binding that the register lacks. `update` is the command that rewrites the register."""
    fix = f"run `{update}` and commit {path}"
    if register is None:
        yield block(
            UNREGISTERED, path, Step(path, 0), f"the base has the register {path}, and this change has none", fix
        )
        return
    for name, binding in {binding.python_name: binding for binding in reversed(bindings)}.items():
        if name not in register.remarks:
            place = Step(binding.binding_path, binding.binding_line)
            yield block(UNREGISTERED, name, place, f"the binding {name} is not in the register {path}", fix)


def outdated(bindings: Sequence[Binding], register: Register, path: str) -> Iterator[str]:
    if gone := sorted(register.remarks.keys() - {binding.python_name for binding in bindings}):
        yield f"{path} lists {counted(len(gone), 'name')} no longer bound, such as {gone[0]}; --update drops such rows"


def update_register(source: Path, path: str, bindings: Sequence[Binding]) -> list[str]:
    """Rewrite the register, keeping the columns that people have added, and return what the user should be told."""
    old = read_register(source, path) or Register()
    remarks = {name: list(rows) for name, rows in old.remarks.items()}
    rows = []
    for binding in bindings:
        added = remarks[binding.python_name].pop(0) if remarks.get(binding.python_name) else []
        cells = [getattr(binding, name, "") for name in _DERIVED]
        rows.append([*cells, *added, *[""] * (len(old.added_columns) - len(added))])
    with atomic.writing(file := _inside(source, path)):
        atomic.put(file, write_table((*_DERIVED, *old.added_columns), rows))
    dropped = [(name, row) for name, left in remarks.items() for row in left if any(row)]
    return [
        f"wrote {counted(len(rows), 'binding')} to {path}",
        *(f"dropped a row of {name}, with the remarks: {', '.join(filter(None, row))}" for name, row in dropped),
    ]


def _inside(source: Path, path: str) -> Path:
    file = source / path
    if not Path(os.path.realpath(file)).is_relative_to(source) or file.is_symlink():
        raise InputError(f"the register {path} is behind a link", "keep it as a plain file inside the source")
    return file


def _column(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def _register(headings: list[str], rows: list[list[str]]) -> Register:
    key = list(map(_column, headings)).index(_KEY)
    width = max(map(len, (headings, *rows)))
    headings, *rows = ([unguard(cell).strip() for cell in row] + [""] * (width - len(row)) for row in (headings, *rows))
    added = [
        index
        for index, heading in enumerate(headings)
        if _column(heading) not in _DERIVED and (heading or any(row[index] for row in rows))
    ]
    remarks: dict[str, list[list[str]]] = {}
    for row in rows:
        if row[key] and _column(row[key]) != _KEY:
            remarks.setdefault(row[key], []).append([row[index] for index in added])
    return Register([headings[index] for index in added], remarks)
