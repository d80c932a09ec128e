"""Conventions of CPython's C API: its families of resources, and the functions that the interpreter calls."""

import re

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.sources import sources_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.words import any_of, line_spells, spelling

REFERENCE = "python-reference"
BUFFER = "python-buffer"
MEMORY = "cpython"
OBJECT = "PyObject"
TYPE_TESTS = ("_Check", "_CheckExact")  # how their names end

_TABLE = re.compile(r"\bPy(?:MethodDef|GetSetDef|TypeObject|Type_Slot|[A-Z]\w+Methods)\b")
_MODULE_START = re.compile(r"PyInit_\w+")
_MAKING_MODULES = ("PyModule_Create", "Py_InitModule")


@memoised("fact", False)
def is_called_by_python(analysis: Analysis, function: Function) -> bool:
    """Whether a method table or a type's slots name a function.

    Such a function borrows its arguments, and returns a new reference.
    """
    cpp = analysis.cpp
    if not function.name.isidentifier() or function.returns.split()[-1:] == ["void"]:
        return False
    for path in [function.path] if function.has(Trait.LOCAL) else cpp.catalogue.mentioning(function.name):
        tables = [each for each in cpp.index.cpp(path).variables if _TABLE.search(each.type)]
        if tables and spelling(cpp, path, tables, any_of(function.name)):
            return True
    return False


def runs_once(analysis: Analysis, function: Function) -> bool:
    """Whether a function is `main` or creates a module. What it loses is lost once, mostly as an import fails."""
    if function.name == "main" or _MODULE_START.match(function.name):
        return True
    lines = range(max(function.line - 1, 1), function.line + 1) if function.name.startswith("init") else ()
    is_declared = any(line_spells(analysis.cpp, function.path, line, any_of("PyMODINIT_FUNC")) for line in lines)
    calls = sources_of(analysis, analysis.cpp.reading(function)).calls
    return is_declared or any(ir.called_name(each).startswith(_MAKING_MODULES) for each in calls)
