"""Whether a method's calls depend on the class of its object. One that does not is read once for all subclasses."""

from __future__ import annotations

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reader, Reading


class ClassConsulting:
    """Tells whether the dynamic class of a method's object can change what the method calls."""

    def __init__(self, cpp: Reader) -> None:
        self.memo = cpp.memo
        self._cpp = cpp

    @memoised("fact", True)
    def consults_class(self, method: Function) -> bool:
        """Whether a method, or any that it calls on `this`, makes a virtual call on `this` or calls a field."""
        methods = [method]
        for each in methods:
            further = self._own_calls(each)
            if further is None:
                return True
            methods += [callee for callee in further if callee not in methods]
        return False

    @memoised("fact", None)
    def _own_calls(self, method: Function) -> list[Function] | None:
        """The methods that `method` calls on `this`; None when one of its own calls depends on the object's class."""
        reading, definitions, found = self._cpp.reading(method), self._cpp.definitions, []
        for node in reading.nodes:
            if _aliases_this(node) or _reads_stored_function(reading, node):
                return None
            if isinstance(node, ir.Call) and _may_be_on_this(ir.bare(node.callee)):
                selection = reading.select(node)
                if selection.pointer:
                    return None
                for declared in selection.functions if selection.receiver and not selection.constructs else ():
                    if selection.dispatched and definitions.is_virtual(declared):
                        return None
                    found += definitions.of(declared)
        return found


def _is_this(node: ir.Expression) -> bool:
    node = ir.bare(node)
    return _is_this(node.operand) if isinstance(node, ir.Unary) else isinstance(node, ir.Name) and node.text == "this"


def _may_be_on_this(callee: ir.Expression) -> bool:
    """Whether a call may be on `this`: all may, but for another object's methods and the body's own lambdas."""
    if isinstance(callee, ir.Member):
        return _is_this(callee.base)
    return not (isinstance(callee, ir.Name) and callee.local and isinstance(callee.local.value, ir.Lambda))


def _aliases_this(node: ir.Node) -> bool:
    if isinstance(node, ir.Call):
        name = ir.called_name(node)
        return name == "shared_from_this" or name.startswith(("PYBIND11_OVER", "NB_OVERRIDE", "get_over"))
    return isinstance(node, ir.Declare) and node.value is not None and _is_this(node.value)


def _reads_stored_function(reading: Reading, node: ir.Node) -> bool:
    """A function or a method that is handed on as an argument may be one that a subclass sets or overrides."""
    for argument in node.arguments if isinstance(node, ir.Call) else ():
        named = argument.operand if isinstance(argument, ir.Unary) else argument
        if isinstance(named, ir.Name) and not named.local and reading.find(named).owner:
            of = reading.type_of(named)
            if of and (of.kind == "function" or of.last == "function"):
                return True
    return False
