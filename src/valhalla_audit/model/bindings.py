"""What an extension module offers to Python."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

# What stands in a `python_name` where no module or no name is known.
UNKNOWN_MODULE = "<unknown module>"  # no module was seen to run the set-up code, or to use the table
UNEXPORTED = "<not exported>"  # for a type whose objects are only ever returned
UNKNOWN_NAME = "<unknown name>"  # it is only worked out at run time

BindingKind = Literal["function", "method", "static_method", "property", "constructor", "class", "enum", "constant"]


class Binding(Struct, frozen=True, order=True):
    """A row of `api_mapping.csv`. The native place is empty, with line 0, when the target is outside the tree."""

    python_name: str
    kind: BindingKind
    native_symbol: str
    mechanism: str
    binding_path: str
    binding_line: int
    native_path: str = ""
    native_line: int = 0
    condition: str = ""
    doc: str = ""


def count_bindings(rows: Iterable[Binding]) -> int:
    """One whose function several files define has a row for each."""
    return len({(row.python_name, row.kind, row.native_symbol, row.binding_path, row.binding_line) for row in rows})


def count_unheld(rows: Iterable[Binding]) -> int:
    """The method tables, types and set-up files whose functions no module is known to hold."""
    unheld = (row for row in rows if row.python_name.startswith((UNKNOWN_MODULE, UNEXPORTED)))
    return len({(row.python_name.rpartition(".")[0], row.binding_path) for row in unheld if row.kind != "class"})
