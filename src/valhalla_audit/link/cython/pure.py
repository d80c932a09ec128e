"""Cython's pure Python mode: `.py` files that it compiles, with types from decorators or from a `.pxd` file."""

from collections.abc import Collection, Iterator

from msgspec import structs

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import CALLS
from valhalla_audit.facts.python.walk import dotted, head, statements
from valhalla_audit.index.index import Index
from valhalla_audit.link.cython_units import Units

CONDITION = "(compiled by Cython)"  # most such files also run as they are

_DECORATORS = ("cclass", "cfunc", "ccall")
_HIDING = frozenset({"cfunc", "internal"})


def pure_modules(index: Index, units: Units) -> list[str]:
    """The `.py` files that are written to be compiled."""
    declared = (path for path in index.listed("python") if path.endswith(".pxd") and not units.beside(path, ".pyx"))
    # A package's `__init__.pxd` is there for others to `cimport`.
    augmented = (units.beside(path, ".py") for path in declared if path.rpartition("/")[2] != "__init__.pxd")
    decorated = {path for word in _DECORATORS for path in index.defining(CALLS + word) if path.endswith(".py")}
    return sorted({*filter(None, augmented), *(path for path in decorated if _imports_cython(index.python(path)))})


def as_compiled(statement: py.Statement, c_only: Collection[str]) -> py.Statement:
    """A definition as it would be read from a `.pyx` file. `c_only` is what the module's `.pxd` file hides."""
    if not isinstance(statement, py.FunctionDef | py.ClassDef):
        return statement
    is_hidden = f"{statement.in_class}.{statement.name}" in c_only
    is_visible = not is_hidden and _HIDING.isdisjoint(head(each)[0] for each in statement.decorators)
    fields = list(_declared_fields(statement)) if isinstance(statement, py.ClassDef) else None
    return structs.replace(statement, compiled=py.Compiled(is_visible, "", "", fields=fields))


def _imports_cython(facts: py.PythonFacts) -> bool:
    imports = (each for each in statements(facts.body) if isinstance(each, py.Import))
    return any(each.module.partition(".")[0] == "cython" for each in imports)


def _declared_fields(cls: py.ClassDef) -> Iterator[py.Field]:
    """Those of the form `size = cython.declare(cython.int, visibility="readonly")`."""
    for statement in cls.body:
        match statement:
            case py.Assign([py.Name(name, line)], py.Call(function, arguments)) if dotted(function).endswith("declare"):
                texts = (each.value.value for each in arguments if isinstance(each.value, py.Constant))
                if any(text in ("public", "readonly") for text in texts):
                    yield py.Field(name, line, "")
