"""CPython's C API: method tables, static and heap types, and what is added to a module."""

from collections.abc import Iterator

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.link.bridges import aggregates, extensions
from valhalla_audit.link.bridges.aggregates import LAYOUTS
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.run import UNHANDLED, Invocation, Unhandled
from valhalla_audit.link.bridges.values import (
    UNKNOWN_NAME,
    Aggregate,
    Attribute,
    Code,
    Column,
    Exported,
    Item,
    Marker,
    Member,
    Opaque,
    Origin,
    Text,
    Value,
)  # fmt: skip
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import BindingKind
from valhalla_audit.model.condition import conjoin

MECHANISM = "cpython"
INIT = "PyInit_"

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
_FROM_SPEC = ("PyType_FromSpec", "PyType_FromSpecWithBases", "PyType_FromModuleAndSpec", "PyType_FromMetaclass")
_SAME_OBJECT = ("PyModule_GetDict", "Py_NewRef", "Py_XNewRef", "PyCFunction_New", "PyCFunction_NewEx", "PyCMethod_New")
_INSTANTIATING = ("PyType_GenericNew", "PyType_GenericAlloc", "PyObject_New", "PyObject_NEW", "PyObject_CallObject")
_TABLES = {"PyMethodDef": "tp_methods", "PyGetSetDef": "tp_getset", "PyMemberDef": "tp_members"}
_SLOTS = {
    "tp_init": "init", "tp_new": "new", "tp_call": "call", "tp_repr": "repr", "tp_str": "str", "tp_hash": "hash",
    "tp_iter": "iter", "tp_iternext": "next", "tp_getattro": "getattribute", "tp_getattr": "getattr",
    "tp_setattro": "setattr", "tp_descr_get": "get", "tp_descr_set": "set", "tp_richcompare": "eq ne lt le gt ge",
    "mp_length": "len", "mp_subscript": "getitem", "mp_ass_subscript": "setitem delitem", "sq_length": "len",
    "sq_item": "getitem", "sq_ass_item": "setitem delitem", "sq_contains": "contains", "sq_concat": "add",
    "sq_repeat": "mul", "nb_add": "add radd", "nb_subtract": "sub rsub", "nb_multiply": "mul rmul",
    "nb_remainder": "mod rmod", "nb_power": "pow rpow", "nb_negative": "neg", "nb_positive": "pos",
    "nb_absolute": "abs", "nb_bool": "bool", "nb_invert": "invert", "nb_lshift": "lshift", "nb_rshift": "rshift",
    "nb_and": "and rand", "nb_xor": "xor rxor", "nb_or": "or ror", "nb_int": "int", "nb_float": "float",
    "nb_index": "index", "nb_floor_divide": "floordiv rfloordiv", "nb_true_divide": "truediv rtruediv",
    "nb_matrix_multiply": "matmul rmatmul", "nb_inplace_add": "iadd", "nb_inplace_subtract": "isub",
    "nb_inplace_multiply": "imul",
}  # fmt: skip


class CPython:
    words = (
        "PyMethodDef", "PyModuleDef", "PyTypeObject", "PyType_Spec", "PyType_FromSpec", "PyType_Ready",
        "PyModule_AddObject", "PyModule_AddIntConstant", "PyMODINIT_FUNC",
    )  # fmt: skip

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._types: dict[Aggregate, Exported] = {}
        self._tables: list[tuple[Exported, Aggregate, str]] = []  # read last: they may grow until then
        self._starting: Function | None = None

    def start(self) -> None:
        machine = self._machine
        for function in extensions.init_functions(self._machine, INIT, _CREATING):
            if function not in machine.entered:
                self._starting = function
                machine.enter(Origin(function), [], machine.cpp.catalogue.condition(function.path, function.line))
        self._starting = None

    def finish(self) -> None:
        for definition, made in list(self._types.items()):
            self._fill_type(made, definition)
        for owner, table, condition in self._tables:
            self._add_table(owner, table, condition)

    def call(self, call: Invocation) -> Value | Unhandled:
        name, first = call.name, call.argument(0)
        run, place = call.run, call.run.place(call.node)
        if name in _CREATING and isinstance(first, Aggregate):
            return self._module(call, first)
        if name in ("PyImport_ImportModule", "PyImport_AddModule") and (text := call.text(0)):
            return extensions.imported(self._machine, text.value, place)
        if name == "PyModule_New" and (text := call.text(0)):
            self._machine.loose.append(Exported("module", text.value, MECHANISM, place))
            return self._machine.loose[-1]
        if name in _FROM_SPEC:
            spec = next((each for each in call.arguments if isinstance(each, Aggregate)), None)
            if made := self._object(spec):
                made.bases += filter(None, map(self._object, call.arguments[-1:]))
            return spec
        if name in _STRINGS and isinstance(first, Text):
            return first
        if name == "PyType_Ready":
            self._object(first)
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

    def _module(self, call: Invocation, definition: Aggregate) -> Exported:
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
            elif isinstance(table, Aggregate) and "PyModuleDef_Slot" in str(table.type):
                for slot, step in _slots(table):
                    if slot == "mod_exec":
                        machine.apply(step.value, [module], conjoin(condition, step.condition))
        return module

    def _object(self, value: Value) -> Exported | None:
        """The module or class that a value is."""
        if not isinstance(value, Aggregate):
            return value if isinstance(value, Exported) else None
        if value.type is None or value.type.last not in ("PyTypeObject", "PyType_Spec") or value.is_table:
            return None
        if value not in self._types:
            named = next(
                (item for item in (*value.fields.values(), *value.items) if isinstance(item.value, Text)), None
            )
            named = value.fields.get("tp_name", named)
            name = named.value.value if named and isinstance(named.value, Text) else ""
            self._types[value] = Exported("class", name, MECHANISM, named.place if named else Place("", 0))
            self._machine.loose.append(self._types[value])
        return self._types[value]

    def _add_types(self, call: Invocation, owner: Exported, given: Value) -> None:
        """One type under its own name or, in a loop, each type of a table."""
        is_table = isinstance(given, Aggregate) and given.is_table
        rows = [(row.value, under) for row, under in given.rows()] if isinstance(given, Aggregate) and is_table else []
        for value, under in rows or [(given, ())]:
            if added := self._object(value):
                condition = conjoin(call.run.condition(call.node), *under)
                self._add(call, owner, Text(added.name.rpartition(".")[2]), added, condition)

    def _attach(self, call: Invocation, owner: Exported, name: Value, value: Value) -> None:
        condition = call.run.condition(call.node)
        if isinstance(name, Column):  # in a loop over a table
            for row, under in name.table.rows():
                each = (
                    aggregates.field(self._machine.cpp, row.value, value.field)
                    if isinstance(value, Column)
                    else row.value
                )
                named = aggregates.field(self._machine.cpp, row.value, name.field)
                if isinstance(named, Text):
                    self._add(call, owner, named, each, conjoin(condition, *under))
        elif isinstance(name, Text):
            self._add(call, owner, name, value, condition)

    def _add(self, call: Invocation, owner: Exported, name: Text, value: Value, condition: str) -> None:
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
        assert definition.type
        given = list(aggregates.fields(definition, LAYOUTS[definition.type.last]))
        for _, item in list(given):
            inner = item.value
            if isinstance(inner, Aggregate) and inner.type and inner.type.last == "PyType_Slot":
                given += _slots(inner)
            elif isinstance(inner, Aggregate) and inner.type and inner.type.last.endswith("Methods"):
                given += aggregates.fields(inner, LAYOUTS.get(inner.type.last, ()))
        for slot, item in given:
            value = item.value
            if isinstance(value, Aggregate) and any(kind in str(value.type) for kind in _TABLES):
                self._tables.append((made, value, item.condition))
            elif slot == "tp_base" and (base := self._object(value)):
                made.bases.append(base)
            elif slot == "tp_doc" and isinstance(value, Text):
                made.doc = value.value
            elif isinstance(value, Code):
                for word in _SLOTS.get(slot, "").split():
                    kind: BindingKind = "constructor" if word in ("init", "new") else "method"
                    made.add(
                        f"__{word}__",
                        Member(kind=kind, mechanism=MECHANISM, place=item.place, condition=item.condition, code=value),
                    )

    def _add_table(self, owner: Exported, table: Aggregate, condition: str) -> None:
        kind = next((kind for kind in _TABLES if kind in str(table.type)), "PyMethodDef")
        for row, under in table.rows():
            self._add_row(owner, kind, row, conjoin(condition, *under), None)

    def _add_row(self, owner: Exported, table: str, row: Item, condition: str, name: Text | None) -> None:
        if not isinstance(row.value, Aggregate):
            return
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


def _is_parameter(node: ir.Expression) -> bool:
    """The name of a helper's parameter says nothing of what was passed to it."""
    return isinstance(node, ir.Name) and node.local is not None and node.local.parameter is not None


def _slots(table: Aggregate) -> Iterator[tuple[str, Item]]:
    """The rows of a table of slots, as `Py_tp_init` is written less its `Py_`."""
    for row, under in table.rows():
        if isinstance(row.value, Aggregate) and len(row.value.items) > 1:
            slot, given = row.value.items[:2]
            if isinstance(slot.value, Opaque):
                yield slot.value.spelled.removeprefix("Py_"), Item(given.value, given.place, conjoin(*under))
