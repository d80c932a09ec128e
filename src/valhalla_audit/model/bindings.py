"""What an extension module offers to Python."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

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
