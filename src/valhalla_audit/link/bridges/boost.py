"""The `BindingLibrary` for Boost.Python.

It binds into a current scope, where pybind11 names the owner. The rest is written alike, and left to `Pybind`.
"""

from collections.abc import Sequence

from msgspec import structs

from valhalla_audit.link.bridges import extensions
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.pybind import BOOST, Pybind
from valhalla_audit.link.bridges.run import UNHANDLED, SetUpCall, Unhandled
from valhalla_audit.link.bridges.values import Exported, Marker, Member, Opaque, ReadingSource, Text, Value
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.anchors import Place

_MODULE = "BOOST_PYTHON_MODULE"
_WRAPPERS = ("make_constructor", "make_function", "make_getter", "make_setter", "raw_function", "pure_virtual")
_METHODS = {"add_property": "def_property", "add_static_property": "def_property_static"}


class Boost:
    words = (_MODULE, "class_", "def", "enum_")

    def __init__(self, machine: Machine, pybind: Pybind) -> None:
        self._machine = machine
        self._pybind = pybind
        self._scopes: list[tuple[Exported, object]] = []  # each with the block whose `scope` object keeps it open

    def start(self) -> None:
        machine = self._machine
        for use, function in extensions.blocks_after(machine, _MODULE):
            name, condition = (
                extensions.macro_argument(machine.cpp, use),
                machine.cpp.catalogue.condition(use.path, use.line),
            )
            machine.modules.append(Exported("module", name, BOOST, Place(use.path, use.line), condition))
            self._scopes = [(machine.modules[-1], None)]
            machine.enter(ReadingSource(function), [])
        self._scopes = []

    def finish(self) -> None:
        """Everything is known as it is run."""

    def call(self, call: SetUpCall) -> Value | Unhandled:
        if not self._scopes:
            return UNHANDLED
        if isinstance(call.receiver, Exported):
            return self._method(call, call.receiver)
        if call.receiver is not None:
            return UNHANDLED
        name, first, scope = call.name, call.argument(0), self._scope()
        if name == "scope":
            self._scopes += (
                [(first, self._machine.blocks[-1])] if isinstance(first, Exported) and self._machine.blocks else []
            )
            return self._scopes[-1][0]
        if name == "def" and isinstance(first, Text):
            return self._pybind.call(structs.replace(call, receiver=scope))
        if name in ("class_", "enum_") and isinstance(first, Text):
            return self._class(call, scope)
        return first if name in (*_WRAPPERS, "borrowed") else UNHANDLED

    def _scope(self) -> Exported:
        while self._scopes[1:] and self._scopes[-1][1] not in self._machine.blocks:
            self._scopes.pop()
        return self._scopes[-1][0]

    def _class(self, call: SetUpCall, scope: Exported) -> Value | Unhandled:
        bases: Sequence[Type] = [base for each in call.types if each.last == "bases" for base in each.arguments]
        made = self._pybind.call(
            structs.replace(call, types=(*call.types[:1], *bases), arguments=[scope, *call.arguments])
        )
        is_closed = any(isinstance(each, Opaque) and each.spelled.endswith("no_init") for each in call.arguments)
        if isinstance(made, Exported) and made.kind == "class" and not is_closed:
            given = next((each for each in call.arguments if isinstance(each, Marker)), Marker("init"))
            place, condition = call.run.place(call.node), call.run.condition(call.node)
            made.add(
                "__init__", Member(kind="constructor", mechanism=BOOST, place=place, condition=condition, code=given)
            )
        return made

    def _method(self, call: SetUpCall, owner: Exported) -> Value | Unhandled:
        if call.name == "staticmethod" and (name := call.text(0)):
            for member in owner.members.get(name.value, ()):
                member.kind = "static_method"
            return owner
        if call.name in _METHODS:
            return self._pybind.call(structs.replace(call, name=_METHODS[call.name]))
        return owner if call.name in ("def_pickle", "enable_pickling", "setattr") else UNHANDLED
