"""Follow a trampoline, such as `PYBIND11_OVERRIDE`, from a C++ virtual method to the Python that overrides it."""

from collections.abc import Callable, Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.bridges.natives import Bindings
from valhalla_audit.link.cpp.overloads import by_count
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, FrameStop
from valhalla_audit.model.anchors import Step

_MACROS = ("PYBIND11_OVERRIDE", "PYBIND11_OVERLOAD", "NB_OVERRIDE")
_FUNCTIONS = ("get_override", "get_overload")


def trampoline(
    bindings: Bindings, overrides: Callable[[str, str], Sequence[Frame]], reading: Reading, call: ir.Call
) -> Expansion | None:
    """The edges of a call that is a trampoline; None for any other.

    `overrides(class, method)` gives the methods of the Python classes derived from a bound one.
    """
    macro, cpp = ir.called_name(call), bindings.cpp
    if not (macro.startswith(_MACROS) or macro in _FUNCTIONS) or reading.this is None:
        return None
    given = (
        call.arguments[1:] if macro in _FUNCTIONS else call.arguments[2:] if macro.startswith("PY") else call.arguments
    )
    names = [
        each.value if isinstance(each, ir.Constant) else each.last if isinstance(each, ir.Name) else ""
        for each in given[:2]
    ]
    if not names or not names[0]:
        return None
    path, token = reading.body.path, cpp.origin(reading.body, call.line, macro)[0]
    via = (Step(path, given[0].line, "the name that Python overrides"),)
    ancestors = cpp.names.ancestors(reading.this)
    classes = next(filter(None, map(bindings.classes_of, ancestors)), [])
    frames = dict.fromkeys(frame for name in classes for frame in overrides(name, names[0]))
    result = Expansion(
        [
            FrameEdge(frame, "binding", "possible", path, call.line, token, reading.condition(call), via)
            for frame in frames
        ]
    )
    if not frames:
        result.stops.append(
            FrameStop(names[0], "dynamic", path, call.line, "a Python subclass outside the tree may override it")
        )
    if "PURE" not in macro and macro not in _FUNCTIONS and ancestors[1:]:
        found = cpp.names.member(ancestors[1], names[-1] if macro.endswith("_NAME") else names[0])
        count = len(given) - 1 - macro.endswith("_NAME")
        functions = tuple(by_count(found.functions, count) or found.functions)
        for callee in targets(reading, Selection("", functions, found.owner)).callees if functions else ():
            frame = cpp.frame(callee.function, reading.this)
            result.edges.append(
                FrameEdge(frame, "call", "possible", path, call.line, token, reading.condition(call), via)
            )
    return result
