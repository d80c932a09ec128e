"""CPython's C API: method tables, static and heap types, and what is added to a module."""

from itertools import chain, repeat

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.link.bridges import aggregates, extensions, unheld
from valhalla_audit.link.bridges.aggregates import LAYOUTS
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.run import UNHANDLED, SetUpCall, Unhandled
from valhalla_audit.link.bridges.slots import is_slot_table, slots, special_methods
from valhalla_audit.link.bridges.values import (
    Aggregate,
    Attribute,
    CodeValue,
    Column,
    Exported,
    Item,
    Marker,
    Member,
    Opaque,
    ReadingSource,
    Text,
    Value,
)  # fmt: skip
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import UNKNOWN_MODULE, UNKNOWN_NAME, BindingKind
from valhalla_audit.model.condition import conjoin

MECHANISM = "cpython"
INIT = "PyInit_"
EXPORT = "PyModExport_"  # since Python 3.15

_CREATING = ("PyModule_Create", "PyModule_Create2", "PyModuleDef_Init", "PyModule_FromDefAndSpec")
_ADDING = (
    "PyModule_AddObject",
    "PyModule_AddObjectRef",
    "PyModule_Add",
    "PyDict_SetItemString",
    "PyDict_SetItem",
    "PyObject_SetAttrString",
    "PyObject_SetAttr",
)
_STRINGS = ("PyUnicode_FromString", "PyUnicode_InternFromString", "PyString_FromString")
_FROM_SPEC = (
    "PyType_FromSpec",
    "PyType_FromSpecWithBases",
    "PyType_FromModuleAndSpec",
    "PyType_FromMetaclass",
    "PyType_FromSlots",
)
_SAME_OBJECT = ("PyModule_GetDict", "Py_NewRef", "Py_XNewRef", "PyCFunction_New", "PyCFunction_NewEx", "PyCMethod_New")
_INSTANTIATING = ("PyType_GenericNew", "PyType_GenericAlloc", "PyObject_New", "PyObject_NEW", "PyObject_CallObject")
_TABLES = {"PyMethodDef": "tp_methods", "PyGetSetDef": "tp_getset", "PyMemberDef": "tp_members"}


class CPython:
    words = (
        "PyMethodDef", "PyModuleDef", "PyTypeObject", "PyType_Spec", "PyType_FromSpec", "PyType_Ready",
        "PyModule_AddObject", "PyModule_AddIntConstant", "PyMODINIT_FUNC", "PyMODEXPORT_FUNC", "PySlot",
        "PyModule_AddType", "PyModule_AddObjectRef", "PyModule_Create",
    )  # fmt: skip

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._types: dict[Aggregate, Exported] = {}
        self._tables: list[tuple[Exported, Aggregate, str]] = []  # read last: they may grow until then
        self._starting: Function | None = None
        self._filled: set[Aggregate] = set()
        self._rows: set[Aggregate] = set()  # of method tables, that were added one by one
        self._unnamed: list[Exported] = []  # the modules that were given something under a name that is not known

    def start(self) -> None:
        machine = self._machine
        for function in extensions.init_functions(self._machine, (INIT, EXPORT), _CREATING):
            if function not in machine.entered:
                self._starting, condition = function, machine.cpp.catalogue.condition(function.path, function.line)
                returned = machine.enter(ReadingSource(function), [], condition)
                if function.name.startswith(EXPORT) and isinstance(returned, Aggregate):
                    name, place = function.name.removeprefix(EXPORT), Place(function.path, function.line)
                    machine.modules.append(Exported("module", name, MECHANISM, place, condition))
                    self._run_slots(machine.modules[-1], returned, condition)
        self._starting = None

    def finish(self) -> None:
        machine = self._machine
        variables = list(unheld.definitions(machine))
        prepared = set(self._types.values())
        for _, value in variables:
            self._object(value)
        while unfilled := [each for each in self._types if each not in self._filled]:  # a base may come to light
            for definition in unfilled:
                self._filled.add(definition)
                self._fill_type(self._types[definition], definition)
        unheld.place_types(machine, list(self._types.values()), prepared, self._unnamed)
        for variable, value in variables:
            self._keep_table(variable, value)
        for owner, table, condition in self._tables:
            self._add_table(owner, table, condition)

    def _keep_table(self, variable: Variable, table: Aggregate) -> None:
        """List a method table that nothing was seen to use under an unknown module, so that it still has its rows."""
        if not table.is_table or "PyMethodDef" not in str(table.type):
            return
        used = {row.value for _, each, _ in self._tables for row, _ in each.rows() if isinstance(row.value, Aggregate)}
        if (used | self._rows).isdisjoint(row.value for row in table.items if isinstance(row.value, Aggregate)):
            place = Place(variable.path, variable.line)
            owner = Exported("module", f"{UNKNOWN_MODULE}.{variable.name}", MECHANISM, place)
            self._machine.loose.append(owner)
            self._tables.append((owner, table, self._machine.cpp.catalogue.condition(place.path, place.line)))

    def call(self, call: SetUpCall) -> Value | Unhandled:
        name, first = call.name, call.argument(0)
        run, place = call.run, call.run.place(call.node)
        if name in _CREATING and isinstance(first, Aggregate):
            return self._module(call, first)
        if name in ("PyImport_ImportModule", "PyImport_AddModule") and (text := call.text(0)):
            return extensions.imported(self._machine, text.value, place)
        if name == "PyModule_New" and (text := call.text(0)):
            self._machine.loose.append(Exported("module", text.value, MECHANISM, place))
            return self._machine.loose[-1]
        if name == "tp_alloc" and call.receiver == Opaque("PyType_Type"):  # it is then filled in field by field
            return Aggregate(Type("PyTypeObject"))
        if name in _FROM_SPEC:
            specs = (each for each in call.arguments if isinstance(each, Aggregate | Column))
            spec = next((each for each in specs if "PyTypeObject" not in str(getattr(each, "type", ""))), None)
            if made := self._object(spec):
                made.bases += filter(None, map(self._object, call.arguments[-1:]))
            return spec
        if name.startswith("PySlot_") and call.arguments[1:]:
            return Aggregate(None, [Item(each, place, "") for each in call.arguments])
        if name in ("Py_ARRAY_LENGTH", "size") and isinstance(first, Aggregate):
            return aggregates.length(first)
        if name in _STRINGS and isinstance(first, Text):
            return first
        if name == "PyType_Ready":
            for value, _ in _each(first, self._machine):
                self._object(value)
            return None
        if name in _INSTANTIATING:
            return Marker("instance", tuple(each for each in call.arguments if isinstance(each, Aggregate)))
        if name.startswith("PyErr_NewException") and (text := call.text(0)):
            return Exported("class", text.value, MECHANISM, place)
        if name in _SAME_OBJECT or name.startswith(("PyDescr_New", "PyStaticMethod_New", "PyInstanceMethod_New")):
            return call.argument(-1) if name.startswith("PyDescr_New") else first
        owner = self._object(first.table if isinstance(first, Column) else first)
        if owner is None or not name.startswith("Py"):
            return UNHANDLED
        if name in _ADDING:
            self._attach(call, owner, call.argument(1), call.argument(2))
        elif name == "PyModule_AddType":
            self._add_types(call, owner, call.argument(1))
        elif name == "PyModule_AddFunctions" and isinstance(table := call.argument(1), Aggregate):
            self._tables.append((owner, table, run.condition(call.node)))
        elif name.startswith("PyModule_Add") and isinstance(call.node, ir.Call) and call.node.arguments[1:]:
            written = spell(call.node.arguments[1])
            self._attach(call, owner, Text(written) if name.endswith("Macro") else call.argument(1), None)
        elif name == "PyObject_GetAttrString" and (text := call.text(1)):
            return owner.child(text.value) or Attribute(owner, text)
        return None

    def _module(self, call: SetUpCall, definition: Aggregate) -> Exported:
        machine, condition = self._machine, call.run.condition(call.node)
        given = dict(aggregates.fields(definition, LAYOUTS["PyModuleDef"]))
        named = given["m_name"].value if "m_name" in given else None
        module = Exported(
            "module", named.value if isinstance(named, Text) else "", MECHANISM, call.run.place(call.node), condition
        )
        starting, self._starting = self._starting, None
        if starting:  # the first module that an init function makes is the extension
            own = starting.name.removeprefix(INIT) if starting.name.startswith(INIT) else module.name
            module.name = module.name if module.name.rpartition(".")[2] == own else own
        (machine.modules if starting and module.name else machine.loose).append(module)
        for item in (*definition.items, *definition.fields.values()):
            table = item.value
            if isinstance(table, Aggregate) and "PyMethodDef" in str(table.type):
                self._tables.append((module, table, conjoin(condition, item.condition)))
            elif isinstance(table, Aggregate) and is_slot_table(table):
                self._run_slots(module, table, condition)
        return module

    def _run_slots(self, module: Exported, table: Aggregate, condition: str) -> None:
        for slot, given in slots(table):
            if slot == "mod_exec":
                self._machine.apply(given.value, [module], conjoin(condition, given.condition))
            elif slot == "mod_methods" and isinstance(given.value, Aggregate):
                self._tables.append((module, given.value, conjoin(condition, given.condition)))

    def _object(self, value: Value) -> Exported | None:
        """The module or class that a value is."""
        if not isinstance(value, Aggregate):
            return value if isinstance(value, Exported) else None
        value = unheld.type_definition(value)
        if value is None:
            return None
        if value not in self._types:
            given = dict(slots(value)) if is_slot_table(value) else value.fields
            texts = (item for item in (*value.items, *given.values()) if isinstance(item.value, Text))
            named = given.get("tp_name") or next((item for item in value.items if item.name == "tp_name"), None)
            named = named or next(texts, None)
            name = named.value.value if named and isinstance(named.value, Text) else ""
            self._types[value] = Exported("class", name, MECHANISM, named.place if named else Place("", 0))
            self._machine.loose.append(self._types[value])
        return self._types[value]

    def _add_types(self, call: SetUpCall, owner: Exported, given: Value) -> None:
        """Add one type to a module under its own name or, in a loop, each type of a table."""
        added = [(made, under) for value, under in _each(given, self._machine) if (made := self._object(value))]
        for made, under in added:
            condition = conjoin(call.run.condition(call.node), *under)
            self._add(call, owner, Text(made.name.rpartition(".")[2]), made, condition)
        self._unnamed += [] if added else [owner]

    def _attach(self, call: SetUpCall, owner: Exported, name: Value, value: Value) -> None:
        condition = call.run.condition(call.node)
        if isinstance(name, Text):
            self._add(call, owner, name, value, condition)
            return
        # In a loop over a table, or over two that run side by side.
        names, values = _each(name, self._machine), _each(value, self._machine)
        if isinstance(name, Column) and isinstance(value, Aggregate) and value is name.table:
            values = [(row.value, under) for row, under in value.rows()]
        if not any(isinstance(each, Text) for each, _ in names) or getattr(name, "field", "") == "tp_name":
            self._add_types(call, owner, value)
            return
        for (named, under), (each, _) in zip(names, chain(values, repeat((None, ()))), strict=False):
            if isinstance(named, Text):
                self._add(
                    call, owner, named, each if abs(len(names) - len(values)) < 2 else None, conjoin(condition, *under)
                )

    def _add(self, call: SetUpCall, owner: Exported, name: Text, value: Value, condition: str) -> None:
        if isinstance(value, Aggregate) and value.type and value.type.last in _TABLES:
            for row, under in value.rows() if value.is_table else [(Item(value, owner.place, ""), ())]:
                self._add_row(owner, value.type.last, row, conjoin(condition, *under), None if value.is_table else name)
            return
        instance_of = self._object(value.values[0]) if isinstance(value, Marker) and value.values else None
        held = self._object(value)
        written = call.node.arguments[-1:] if isinstance(call.node, ir.Call) else ()
        symbol = "".join(spell(each, 4) for each in map(ir.bare, written) if not _is_parameter(each)).lstrip("&")
        member = Member(
            kind="class" if held else "constant", mechanism=MECHANISM, place=call.run.place(call.node, name),
            condition=condition, holds=held or instance_of, symbol=symbol,
        )  # fmt: skip
        owner.add(name.value, member)

    def _fill_type(self, made: Exported, definition: Aggregate) -> None:
        kind = definition.type.last if definition.type else "PyTypeObject"
        given = list(slots(definition) if is_slot_table(definition) else aggregates.fields(definition, LAYOUTS[kind]))
        for _, item in list(given):
            inner = item.value
            if isinstance(inner, Aggregate) and is_slot_table(inner):
                given += slots(inner)
            elif isinstance(inner, Aggregate) and inner.type and inner.type.last.endswith(("Methods", "Procs")):
                given += aggregates.fields(inner, LAYOUTS.get(inner.type.last, ()))
        for slot, item in given:
            value = item.value
            if isinstance(value, Aggregate) and any(kind in str(value.type) for kind in _TABLES):
                self._tables.append((made, value, item.condition))
            elif slot == "tp_base" and (base := self._object(value)):
                made.bases.append(base)
            elif slot == "tp_doc" and isinstance(value, Text):
                made.doc = value.value
            elif isinstance(value, CodeValue):
                for method in special_methods(slot):
                    member = Member(
                        kind="constructor" if method in ("__init__", "__new__") else "method", mechanism=MECHANISM,
                        place=item.place, condition=item.condition, code=value,
                    )  # fmt: skip
                    made.add(method, member)

    def _add_table(self, owner: Exported, table: Aggregate, condition: str) -> None:
        kind = next((kind for kind in _TABLES if kind in str(table.type)), "PyMethodDef")
        for row, under in table.rows():
            self._add_row(owner, kind, row, conjoin(condition, *under), None)

    def _add_row(self, owner: Exported, table: str, row: Item, condition: str, name: Text | None) -> None:
        if not isinstance(row.value, Aggregate):
            return
        self._rows.add(row.value)
        given = {key: item.value for key, item in aggregates.fields(row.value, LAYOUTS[table])}
        named = name or given.get("ml_name", given.get("name"))
        if isinstance(named, Opaque):  # a macro from a file that is not read
            named = Text(UNKNOWN_NAME)
        if not isinstance(named, Text):
            return
        flags = given.get("ml_flags")
        is_static = isinstance(flags, Opaque) and ("METH_STATIC" in flags.spelled or "METH_CLASS" in flags.spelled)
        kind: BindingKind = "function" if owner.kind == "module" else "static_method" if is_static else "method"
        doc, offset = given.get("ml_doc", given.get("doc")), given.get("offset")
        member = Member(
            kind=kind if table == "PyMethodDef" else "property", mechanism=MECHANISM, place=named.place or row.place,
            condition=condition, code=given.get("ml_meth", given.get("get")), setter=given.get("set"),
            symbol=offset.spelled if isinstance(offset, Opaque) else "", doc=self._doc(doc, row.place),
        )  # fmt: skip
        owner.add(named.value, member)

    def _doc(self, value: Value, place: Place) -> str:
        if isinstance(value, Opaque):
            uses = self._machine.cpp.index.cpp(place.path).uses
            for use in (use for use in uses if use.name == "PyDoc_STRVAR" and use.arguments[:1] == (value.spelled,)):
                strings = (node for node in self._machine.cpp.reading(use).nodes if isinstance(node, ir.Constant))
                return "".join(node.value for node in strings)
        return value.value if isinstance(value, Text) else ""


def _each(value: Value, machine: Machine) -> list[tuple[Value, tuple[str, ...]]]:
    """What a value may be, with the conditions of each: in a loop that is run once, a table stands for any row."""
    if isinstance(value, Column):
        return [(aggregates.field(machine.cpp, row.value, value.field), under) for row, under in value.table.rows()]
    if isinstance(value, Aggregate) and value.is_table and not is_slot_table(value):
        return [(row.value, under) for row, under in value.rows()]
    return [(value, ())]


def _is_parameter(node: ir.Expression) -> bool:
    """Whether an expression is a helper's parameter, whose name says nothing of what was passed to it."""
    return isinstance(node, ir.Name) and node.local is not None and node.local.parameter is not None
