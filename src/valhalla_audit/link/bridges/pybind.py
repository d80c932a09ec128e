"""The `BindingLibrary` for pybind11 and nanobind, which are written alike.

PYBIND11_MODULE(ext, m) { py::class_<Pool>(m, "Pool").def("take", &Pool::Take); }
"""

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, MacroUse
from valhalla_audit.link.bridges import extensions
from valhalla_audit.link.bridges.machine import ASSIGN, Machine
from valhalla_audit.link.bridges.run import UNHANDLED, SetUpCall, Unhandled
from valhalla_audit.link.bridges.translators import Translators
from valhalla_audit.link.bridges.values import (
    Aggregate,
    Attribute,
    CodeValue,
    Exported,
    Marker,
    Member,
    Opaque,
    ReadingSource,
    Text,
    Value,
    carries_bindings,
)  # fmt: skip
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import UNKNOWN_NAME, BindingKind

BOOST = "boost.python"
MODULE_MACROS = {
    "PYBIND11_MODULE": "pybind11", "PYBIND11_EMBEDDED_MODULE": "pybind11", "PYBIND11_PLUGIN": "pybind11",
    "NB_MODULE": "nanobind",
}  # fmt: skip

_PROPERTIES = ("def_property", "def_readwrite", "def_readonly", "def_prop_", "def_rw", "def_ro")
_CLASSES = ("class_", "classh", "enum_", "native_enum", "bind_vector", "bind_map")
_READ_ONLY = ("readonly", "_ro")
_MARKERS = frozenset({"init", "init_alias", "init_implicit", "new_", "pickle", "hash", "abs", "int_", "float_"})
_WRAPPERS = frozenset({"cpp_function", "vectorize", "method_adaptor", "cpp_function_def"})
OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "%": "mod", "<<": "lshift", ">>": "rshift", "&": "and",
    "|": "or", "^": "xor", "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_UNARY = {"-": "neg", "+": "pos", "~": "invert", "!": "bool"}
# What the libraries' own binders of containers define, whatever the element type.
_CONTAINERS = {
    ("bind_vector", "pybind11"): "append clear extend insert pop",
    ("bind_vector", "nanobind"): "append clear extend insert pop",
    ("bind_map", "pybind11"): "items keys values",
    ("bind_map", "nanobind"): "clear items keys update values",
}
_COMPARING = "count remove"  # for elements that have `==`


class Pybind:
    words = ("class_", "enum_", "def", "def_submodule", *MODULE_MACROS)

    def __init__(self, machine: Machine, translators: Translators) -> None:
        self._machine = machine
        self._translators = translators

    def start(self) -> None:
        for macro, mechanism in MODULE_MACROS.items():
            for use, function in extensions.blocks_after(self._machine, macro):
                self._module(use, function, mechanism)

    def finish(self) -> None:
        """Everything is known as it is run."""

    def _module(self, use: MacroUse, function: Function, mechanism: str) -> None:
        machine, condition = self._machine, self._machine.cpp.catalogue.condition(use.path, use.line)
        name = extensions.macro_argument(machine.cpp, use)
        machine.modules.append(Exported("module", name, mechanism, Place(use.path, use.line), condition))
        machine.enter(ReadingSource(function), machine.modules[-1:])

    def call(self, call: SetUpCall) -> Value | Unhandled:
        receiver = call.receiver
        if isinstance(receiver, Attribute):
            if call.name == ASSIGN:
                return self._assign(call, receiver.owner, receiver.name, call.argument(0), call.argument(1))
            receiver = receiver.owner.child(receiver.name.value)
        if isinstance(receiver, Exported) and not isinstance(result := self._method(call, receiver), Unhandled):
            return result
        return (
            UNHANDLED
            if isinstance(call.node, ir.Call) and isinstance(call.node.callee, ir.Member)
            else self._free(call)
        )

    def _free(self, call: SetUpCall) -> Value | Unhandled:
        name, first = call.name, call.argument(0)
        if isinstance(first, Attribute):
            first = first.owner.child(first.name.value) or first
        if isinstance(first, Exported) and name in _CLASSES:
            return self._class(call, first, call.text(1) or Text(UNKNOWN_NAME)) if call.arguments[1:] else first
        if isinstance(first, Exported) and (text := call.text(1)):
            if name in ("register_exception", "register_local_exception", "exception"):
                made = self._class(call, first, text)
                if call.types and (name != "exception" or made.mechanism == "nanobind"):
                    self._translators.add_class(call.types[0], made)
                return made
            if name == "setattr":
                return self._assign(call, first, text, call.argument(2), None)
            if name == "getattr":
                return Attribute(first, text)
        if name in ("import", "import_") and (text := call.text(0)):
            return extensions.imported(self._machine, text.value, call.run.place(call.node))
        if name in ("overload_cast", "overload_cast_impl"):
            if not isinstance(first, CodeValue):
                return Marker("overload_cast", types=call.types)
            is_const = any(isinstance(each, Opaque) and each.spelled.endswith("const_") for each in call.arguments)
            return structs.replace(first, signature=call.types, const=is_const)
        if name in ("register_exception_translator", "register_local_exception_translator"):
            self._translators.add_function(first)
            return None
        if name in _MARKERS:
            return Marker(name, tuple(call.arguments), call.types)
        if name in ("module", "module_") and (text := call.text(0)):  # inside `PYBIND11_PLUGIN`
            return extensions.imported(self._machine, text.value, call.run.place(call.node))
        if name in (
            "reinterpret_borrow",
            "reinterpret_steal",
            "borrow",
            "steal",
            "handle",
            "object",
            "module",
            "module_",
        ):
            return first
        return first if name in _WRAPPERS or (name == "doc" and call.text(0)) else UNHANDLED

    def _class(self, call: SetUpCall, owner: Exported, name: Text) -> Exported:
        run, is_enum = call.run, "enum" in call.name
        mechanism = _mechanism(call, owner)
        doc = next(
            (each.value for each in call.arguments[2 + (call.name == "native_enum") :] if isinstance(each, Text)), ""
        )
        made = Exported("enum" if is_enum else "class", name.value, mechanism, run.place(call.node, name), doc=doc)
        made.type = call.types[0] if call.types else None
        made.bases = [*call.types[1:], *(each for each in call.arguments[2:] if isinstance(each, Exported))]
        self._machine.loose.append(made)
        self._add(call, owner, name, "enum" if is_enum else "class", holds=made, doc=doc)
        library = _CONTAINERS.get((call.name, mechanism), "")
        if call.name == "bind_vector" and made.type and self._can_compare(standard.element(made.type)):
            library += f" {_COMPARING}"
        for method in library.split():
            self._add(call, made, Text(method, made.place), "method", symbol=f"{mechanism}::{call.name}")
        return made

    def _can_compare(self, of: Type | None) -> bool:
        if of is None or of.cls is None or of.pointers:
            return True
        cpp = self._machine.cpp
        free = (each for each in cpp.catalogue.named("operator==") if isinstance(each, Function))
        return bool(cpp.names.member(of, "operator==").facts) or any(of.last in each.parameters for each in free)

    def _method(self, call: SetUpCall, owner: Exported) -> Value | Unhandled:
        method, name = call.name, call.text(0)
        doc = next((each.value for each in call.arguments[2:] if isinstance(each, Text)), "")
        if name is None and method.startswith("def") and isinstance(call.argument(1), CodeValue):
            name = Text(UNKNOWN_NAME)
        if method == "doc":
            return Attribute(owner, Text("__doc__"))
        if method == "export_values":
            self._export_values(call, owner)
        elif method == "def" and name is None:
            self._special(call, owner)
        elif name is None:
            return owner if method.startswith("def") or method in ("value", "finalize") else UNHANDLED
        elif method == "attr":
            return Attribute(owner, name)
        elif method == "def_submodule":
            return extensions.submodule(
                self._machine, owner, name.value, call.run.place(call.node, name), call.run.condition(call.node)
            )
        elif method == "add_object":
            self._assign(call, owner, name, call.argument(1), None)
        elif method == "value":
            written = call.node.arguments[1:2] if isinstance(call.node, ir.Call) else ()
            self._add(call, owner, name, "constant", symbol="".join(map(spell, written)), doc=doc)
        elif method in ("def", "def_static"):
            kind: BindingKind = (
                "function" if owner.kind == "module" else "method" if method == "def" else "static_method"
            )
            self._add(
                call, owner, name, "constructor" if name.value == "__init__" else kind, code=call.argument(1), doc=doc
            )
        elif method.startswith(_PROPERTIES):
            is_field = not method.startswith("def_prop")
            setter = None if any(word in method for word in _READ_ONLY) else call.argument(1 if is_field else 2)
            self._add(call, owner, name, "property", code=call.argument(1), setter=setter, doc=doc)
        else:
            return UNHANDLED
        return owner

    def _special(self, call: SetUpCall, owner: Exported) -> None:
        """Bind a `.def` with no name: a constructor, pickling, or an operator."""
        given = call.argument(0)
        doc = next((each.value for each in call.arguments[1:] if isinstance(each, Text)), "")
        assert isinstance(call.node, ir.Call)
        written = call.node.arguments[0] if call.node.arguments else None
        if isinstance(written, ir.Unary) and written.op in _UNARY and isinstance(given, Opaque | None):
            self._add(call, owner, Text(f"__{_UNARY[written.op]}__"), "method", symbol=f"operator{written.op}", doc=doc)
        if not isinstance(given, Marker):
            return
        if given.name.startswith(("init", "new_")):
            factory = next((each for each in given.values if isinstance(each, CodeValue)), given)
            self._add(call, owner, Text("__init__"), "constructor", code=factory, doc=doc)
        elif given.name == "pickle":
            for name, code in zip(("__getstate__", "__setstate__"), given.values, strict=False):
                self._add(call, owner, Text(name), "method", code=code)
        elif given.name != "operator":
            self._add(call, owner, Text(f"__{given.name.rstrip('_')}__"), "method", symbol=given.name, doc=doc)
        elif isinstance(op := given.values[0], Opaque):
            is_left = isinstance(left := given.values[1], Opaque) and left.spelled.endswith("::self")
            word = OPERATORS.get(op.spelled) or "i" + OPERATORS.get(op.spelled[:-1], "")
            word = word if is_left else _MIRRORED.get(word, f"r{word}")
            self._add(call, owner, Text(f"__{word}__"), "method", code=given, symbol=f"operator{op.spelled}", doc=doc)

    def _export_values(self, call: SetUpCall, enum: Exported) -> None:
        for owner in (*self._machine.modules, *self._machine.loose):
            if owner.child(enum.name) is enum:
                for name, members in enum.members.items():
                    owner.members.setdefault(name, []).extend(each for each in members if each.kind == "constant")

    def _assign(self, call: SetUpCall, owner: Exported, name: Text, value: Value, spelled: Value) -> Value:
        place, condition = call.run.place(call.node, name), call.run.condition(call.node)
        if name.value in ("__doc__", "__name__", "__module__", "__qualname__", "__all__", "__path__"):
            owner.doc = value.value if isinstance(value, Text) and name.value == "__doc__" else owner.doc
        elif isinstance(value, Attribute) and value.name.value in value.owner.members:
            for member in list(value.owner.members[value.name.value]):
                owner.add(name.value, structs.replace(member, place=place, condition=condition))
        elif isinstance(value, Aggregate) and carries_bindings(value):  # made with the C API
            self._machine.calls.offer(call.run, call.node, "PyObject_SetAttr", (), None, [owner, name, value])
        elif isinstance(value, Exported):
            self._add(call, owner, name, "enum" if value.kind == "enum" else "class", holds=value)
        elif isinstance(value, CodeValue) and (
            isinstance(value.node, ir.Lambda) or value.reading.find(value.node).functions
        ):
            self._add(call, owner, name, "function" if owner.kind == "module" else "method", code=value)
        else:
            self._add(call, owner, name, "constant", symbol=spelled.spelled if isinstance(spelled, Opaque) else "")
        return None

    @staticmethod
    def _add(
        call: SetUpCall,
        owner: Exported,
        name: Text,
        kind: BindingKind,
        code: Value = None,
        setter: Value = None,
        holds: Exported | None = None,
        symbol: str = "",
        doc: str = "",
    ) -> None:
        place, condition = call.run.place(call.node, name), call.run.condition(call.node)
        member = Member(
            kind=kind, mechanism=_mechanism(call, owner), place=place, condition=condition,
            code=code, setter=setter, holds=holds, symbol=symbol, doc=doc,
        )  # fmt: skip
        owner.add(name.value, member)


def _mechanism(call: SetUpCall, owner: Exported) -> str:
    """The library that makes a binding: the owner's or, if that does not say, the one that the file includes."""
    if owner.mechanism in (*MODULE_MACROS.values(), BOOST):
        return owner.mechanism
    cpp = call.run.reading.cpp
    seen = cpp.includes.closure(call.run.reading.body.path)
    is_nanobind = any("nanobind/" in name for path in seen for name in cpp.index.includes(path))
    return "nanobind" if is_nanobind else "pybind11"
