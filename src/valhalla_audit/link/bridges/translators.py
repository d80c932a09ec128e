"""Which Python exception a C++ one becomes when it leaves a bound function."""

from collections.abc import Mapping, Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.bridges.records import Translator
from valhalla_audit.link.bridges.values import CodeValue, Exported, Value
from valhalla_audit.link.cpp.handlers import catches
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.frames import Catch
from valhalla_audit.model.anchors import Step

_STANDARD = {
    "bad_alloc": "MemoryError", "domain_error": "ValueError", "invalid_argument": "ValueError",
    "length_error": "ValueError", "out_of_range": "IndexError", "range_error": "ValueError",
    "overflow_error": "OverflowError", "exception": "RuntimeError",
}  # fmt: skip
_IN_BOOST = ("bad_alloc", "out_of_range", "invalid_argument", "exception")
_LIBRARY = {
    "stop_iteration": "StopIteration", "index_error": "IndexError", "key_error": "KeyError",
    "value_error": "ValueError", "type_error": "TypeError", "buffer_error": "BufferError",
    "import_error": "ImportError", "attribute_error": "AttributeError", "cast_error": "RuntimeError",
    "error_already_set": "the pending Python exception", "python_error": "the pending Python exception",
}  # fmt: skip
_RETRYING = ("next_overload", "reference_cast_error")  # the next overload is tried, and nothing is raised
_LAST_RESORT = {"pybind11": "RuntimeError", "nanobind": "SystemError", "boost.python": "RuntimeError"}


class Translators:
    """Collects the exception translators that set-up code registers."""

    def __init__(self, cpp: CppResolver) -> None:
        self._cpp = cpp
        self._found: list[tuple[str, str | Exported, Step]] = []

    def add_class(self, thrown: Type, made: Exported) -> None:
        self._found.append((thrown.name, made, Step(made.place.path, made.place.line, "registered here")))

    def add_function(self, code: Value) -> None:
        if not isinstance(code, CodeValue):
            return
        bodies = [(code.reading, code.node)] if isinstance(code.node, ir.Lambda) else []
        for declared in code.reading.find(code.node).functions if isinstance(code.node, ir.Name) else ():
            readings = map(self._cpp.reading, self._cpp.definitions.of(declared))
            bodies += ((each, ir.Lambda(0, "", (), "", each.body.block)) for each in readings)
        found = [
            (catch.type, catch.python, catch.step)
            for reading, root in bodies
            for node in ir.walk(root)
            if isinstance(node, ir.Try)
            for catch in catches(reading, node)
            if catch.step and (catch.raises or not catch.passes)
        ]
        self._found += reversed(found)

    def table(self, names: Mapping[Exported, str]) -> list[Translator]:
        """The translators in the order in which they are tried: the last registered first."""
        return [
            Translator(thrown, names.get(python, python.name) if isinstance(python, Exported) else python, step)
            for thrown, python, step in reversed(self._found)
        ]


def as_handlers(translators: Sequence[Translator], mechanism: str) -> tuple[Catch, ...]:
    """The `catch` clauses that a binding library wraps each call in. The C API has none."""
    if mechanism not in _LAST_RESORT:
        return ()
    own = {f"{mechanism}::{name}": python for name, python in _LIBRARY.items()}
    known = {name: python for name, python in _STANDARD.items() if mechanism != "boost.python" or name in _IN_BOOST}
    defaults = own | {f"std::{name}": python for name, python in known.items()} | {"": _LAST_RESORT[mechanism]}
    registered = (Catch(each.thrown, each.python, True, False, each.step) for each in translators)
    retried = (Catch(f"{mechanism}::{name}", "", False, False, None) for name in _RETRYING)
    return (*retried, *registered, *(Catch(thrown, python, True, False, None) for thrown, python in defaults.items()))
