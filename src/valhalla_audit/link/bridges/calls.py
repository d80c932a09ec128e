"""Calls in set-up code: offer each to the binding libraries, or follow it where it may bind something."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import LONG_FUNCTION, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.bridges import compile_time
from valhalla_audit.link.bridges.run import UNHANDLED, Run, SetUpCall, Unhandled
from valhalla_audit.link.bridges.values import (
    Aggregate,
    CodeValue,
    Exported,
    Item,
    Marker,
    Opaque,
    ReadingSource,
    Text,
    Value,
    Wrapper,
    carries_bindings,
)  # fmt: skip
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.constants import combine
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.targets import Callee, targets
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.condition import conjoin

if TYPE_CHECKING:
    from valhalla_audit.link.bridges.machine import Machine

F = TypeVar("F", Function, Variable)

_SAME_OBJECT = frozenset({
    "c_str", "data", "get", "ptr", "release", "cast", "begin", "cbegin", "str", "inc_ref", "borrow", "steal", "load",
})  # fmt: skip
# Parts of the C API that projects define for the versions of Python that lack them.
_BACK_PORTED = frozenset({"PyModule_AddType", "PyModule_AddObjectRef", "PyModule_Add", "PyType_FromModuleAndSpec"})
_TAKING, _GIVING = ("reset", "attach"), ("get", "release", "detach")  # the methods of a handle, in any case
_APPENDING = frozenset({"push_back", "emplace_back", "insert", "emplace", "assign"})


class SetUpCalls:
    """The part of the `Machine` that evaluates calls and constructions."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._cpp = machine.cpp
        self._results: dict[tuple[ReadingSource, tuple[object, ...], str], Value] = {}

    @cached_property
    def files(self) -> dict[str, None]:
        """The files that may hold set-up code, in order."""
        words = (word for library in self._machine.libraries for word in library.words)
        return dict.fromkeys(sorted({path for word in words for path in self._cpp.catalogue.mentioning(word)}))

    def offer(
        self, run: Run, node: ir.Node, name: str, types: tuple[Type, ...], receiver: Value, arguments: Sequence[Value]
    ) -> Value | Unhandled:
        """The result from the first binding library that knows a call, or `UNHANDLED`."""
        call = SetUpCall(run, node, name, types, receiver, arguments)
        for library in self._machine.libraries:
            if not isinstance(result := library.call(call), Unhandled):
                return result
        return UNHANDLED

    def call(self, run: Run, node: ir.Call) -> Value:
        machine, callee = self._machine, ir.bare(node.callee)
        spelled = callee.spelled if isinstance(callee, ir.Name | ir.Member) else ""
        if pack := compile_time.unexpanded_pack(run, spelled):
            return next(filter(None, [self.call(run.naming(pack[0], each), node) for each in pack[1]]), None)
        if isinstance(callee, ir.Member):
            return self._method(run, node, callee)
        if not isinstance(callee, ir.Name) or callee.local:
            called = machine.value(run, callee)
            return self._through_value(run, node, called, machine.values(run, node.arguments))
        if callee.text in ("std::forward", "std::move") and len(node.arguments) == 1:
            return machine.value(run, node.arguments[0])
        arguments = machine.values(run, node.arguments)
        found = run.reading.find(callee)
        if not found.functions and not found.variables and (of := run.reading.type(spelled)).last != callee.last:
            return self._built(run, node, of, node.arguments, arguments)  # an alias
        name = type_name(spelled).last
        types = self._cpp.names.arguments(name, run.reading.where)
        if name.name == "mp_for_each" and name.arguments:
            for each in compile_time.resolve(run, name.arguments[0]).arguments:
                machine.apply(arguments[0] if arguments else None, [None], run.condition(node), [each])
            return None
        inherited = run.this.base if isinstance(run.this, Wrapper) and not found.functions else None
        is_own = found.functions and not is_library(found.functions[0]) and name.name not in _BACK_PORTED
        result = UNHANDLED if is_own else self.offer(run, node, name.name, types, inherited, arguments)
        if not isinstance(result, Unhandled):
            return result
        if found.variables:
            return self._through_value(run, node, machine.value(run, callee), arguments)
        selection = run.reading.select(node)
        if selection.constructs:
            return self._built(run, node, selection.constructs, node.arguments, arguments)
        return self._function(run, node, selection, arguments, run.this, types)

    def _method(self, run: Run, node: ir.Call, callee: ir.Member) -> Value:
        machine = self._machine
        receiver = machine.value(run, callee.base)
        arguments = machine.values(run, node.arguments)
        types = self._cpp.names.arguments(type_name(callee.spelled).last, run.reading.where)
        if isinstance(receiver, Wrapper):
            found = self._cpp.names.member(receiver.type, callee.name)
            if functions := overloads.by_count(found.functions, len(arguments)):
                selection = run.reading.select(node)
                if not selection.functions:
                    selection = Selection(callee.name, tuple(functions[:1]), found.owner, receiver=receiver.type)
                return self._function(run, node, selection, arguments, receiver, types)
            receiver = receiver.base
        result = self.offer(run, node, callee.name, types, receiver, arguments) if receiver else UNHANDLED
        if not isinstance(result, Unhandled):
            return result
        if isinstance(receiver, Aggregate) and callee.name in _APPENDING:
            added = [each for each in arguments if each is not receiver and each is not None]
            if callee.name.startswith("emplace") and added[1:]:
                added = [
                    Aggregate(
                        receiver.type and standard.element(receiver.type), [Item(v, run.place(node), "") for v in added]
                    )
                ]
            receiver.items += (Item(each, run.place(node), run.condition(node)) for each in added[:1])
            return None
        if receiver and callee.name in _SAME_OBJECT:
            return receiver
        if held := self._through_handle(run, callee, receiver, arguments):
            return held
        if isinstance(receiver, Aggregate) and callee.name == "size":
            return len(receiver.items)
        if (
            isinstance(receiver, Text)
            and callee.name in ("empty", "append")
            and all(isinstance(a, Text) for a in arguments)
        ):
            if not arguments:
                return int(not receiver.value)
            joined = combine("+", receiver.value, getattr(arguments[0], "value", ""))
            return Text(joined) if isinstance(joined, str) else None
        if any(map(carries_bindings, arguments)):
            return self._function(run, node, run.reading.select(node), arguments, None, types)
        return None

    def _through_handle(self, run: Run, callee: ir.Member, receiver: Value, arguments: list[Value]) -> Value:
        """The object that a handle is given (`module.Attach(made)`) or gives out (`module.Get()`)."""
        local = callee.base.local if isinstance(callee.base, ir.Name) else None
        if local is None or callee.arrow:
            return None
        if callee.name.lower() in _TAKING and len(arguments) == 1 and isinstance(arguments[0], Exported):
            of = run.reading.type(local.type)
            giving = (self._cpp.names.member(of, each) for name in _GIVING for each in (name, name.title()))
            if not of.cls or any(each.functions for each in giving):
                run.locals[local] = arguments[0]
                return arguments[0]
        return receiver if isinstance(receiver, Exported) and callee.name.lower() in _GIVING and not arguments else None

    def _through_value(self, run: Run, node: ir.Call, called: Value, arguments: list[Value]) -> Value:
        if isinstance(called, Marker):  # `overload_cast_<int>()(&f)`
            result = self.offer(run, node, called.name, called.types, None, arguments)
            return None if isinstance(result, Unhandled) else result
        if isinstance(called, CodeValue):
            return self._machine.apply(called, arguments, run.condition(node))
        _leave_open(arguments)
        return None

    def construct(self, run: Run, node: ir.Node, of: Type, given: Sequence[ir.Expression]) -> Value:
        return self._built(run, node, of, given, self._machine.values(run, given))

    def _built(
        self, run: Run, node: ir.Node, of: Type, given: Sequence[ir.Expression], arguments: list[Value]
    ) -> Value:
        is_own = of.cls is not None and not is_library(of.cls)
        result = UNHANDLED if is_own else self.offer(run, node, of.last, of.arguments, None, arguments)
        if not isinstance(result, Unhandled):
            return result
        makes_module = any(isinstance(each, Aggregate) and "PyModuleDef" in str(each.type) for each in arguments)
        if is_own and any(map(carries_bindings, arguments)) and (makes_module or not self._is_handle(of)):
            made = Wrapper(of)
            selection = run.reading.construct(of, given)
            if selection.functions:
                self._function(run, node, selection, arguments, made, ())
            elif bases := self._cpp.names.bases(of):  # it inherits its constructors
                made.base = self._built(run, node, bases[0], given, arguments)
            return made
        return _passed_on(arguments)

    def _is_handle(self, of: Type) -> bool:
        """Whether a class only holds a reference to a Python object."""
        members = (self._cpp.names.member(of, name).facts for name in ("operator->", "release", "get"))
        return "ptr" in of.last.lower() or any(members)

    def initialise(self, run: Run, node: ir.Initialise, made: Wrapper) -> None:
        """Run one item of a constructor's initialiser list."""
        if not self._cpp.names.member(made.type, node.name).variables:
            of = run.reading.type(node.name)
            of = next((base for base in self._cpp.names.bases(made.type) if base.last == of.last), of)
            made.base = self.construct(run, node, of, node.arguments)
        elif of_field := run.reading.type_of(ir.Name(node.line, node.name, node.name)):
            made.fields[node.name] = self.construct(run, node, of_field, node.arguments)

    def _function(
        self,
        run: Run,
        node: ir.Node,
        selection: Selection,
        arguments: list[Value],
        this: Value,
        types: tuple[Type, ...],
    ) -> Value:
        condition = run.condition(node)
        callees = self._callees(run, selection, types)
        if not callees and (not arguments or any(isinstance(each, Exported) for each in arguments)):
            callees = [Callee(each) for each in self.undeclared(selection.name, Function) if not selection.receiver]
        if not callees:
            return self._outside(selection, arguments, condition)
        results = []
        for callee in callees:
            if self._is_worth_following(callee.function, arguments, this):
                origin = ReadingSource(callee.function, callee.this, callee.bindings)
                key = (origin, tuple(map(_identity, [*arguments, this])), condition)
                if key not in self._results:
                    self._results[key] = None
                    own = conjoin(condition, self._cpp.catalogue.condition(callee.function.path, callee.function.line))
                    if self._cpp.catalogue.configuration.allows(own):
                        self._results[key] = self._machine.enter(origin, arguments, condition, this)
                results.append(self._results[key])
        result = next((each for each in results if each is not None), None)
        if isinstance(result, CodeValue) and result.node in [a.node for a in arguments if isinstance(a, CodeValue)]:
            return result
        wrapped = _passed_on(arguments, only_code=True)
        return (
            structs.replace(wrapped, wrapped=True)
            if isinstance(wrapped, CodeValue) and not carries_bindings(result)
            else result
        )

    def _callees(self, run: Run, selection: Selection, types: tuple[Type, ...]) -> list[Callee]:
        name = selection.name.rpartition("::")[2]
        if types and (special := [each for each in self._made_by_macros(name) if self._cpp.names.is_for(each, types)]):
            return [Callee(special[0])]
        if not selection.functions:
            if selection.receiver or "std::" in selection.name:
                return []
            return [Callee(each) for each in self._made_by_macros(name) if not each.arguments]
        found = targets(run.reading, selection)
        if found.callees and found.reason != "ambiguous":
            return found.callees
        # Each definition that the build might choose is read, so that each has its rows.
        defined = [
            each
            for declared in selection.functions
            for each in self._cpp.definitions.linked(declared, run.reading.body.path)[0]
        ]
        if overloads.distinct(selection.functions) > 1:
            defined = defined[:1]
        defined = defined or [each for each in self._made_by_macros(name) if not each.arguments]
        return [Callee(each, selection.owner, selection.bindings) for each in dict.fromkeys(defined)]

    def undeclared(self, name: str, kind: type[F]) -> list[F]:
        """The one definition that a name can be linked with, where a header that the build makes declares it."""
        named = (each for each in self._cpp.catalogue.named(name) if isinstance(each, kind) and each.path in self.files)
        found = [each for each in named if not each.scope and not each.has(Trait.LOCAL) and _is_defined(each)]
        return found if len(found) == 1 else []

    def _made_by_macros(self, name: str) -> list[Function]:
        return self._generated.get(name, [])

    @cached_property
    def _generated(self) -> dict[str, list[Function]]:
        """The functions that macros define in the files of set-up code, and in the headers that those include."""
        cpp = self._cpp
        found: dict[str, list[Function]] = {}
        near = dict.fromkeys(other for path in self.files for other in (path, *cpp.includes.direct(path)))
        for path in near:
            for use in cpp.catalogue.active(cpp.index.cpp(path).uses):
                define = cpp.bodies.define(use.name, path, use.line)
                if (
                    define
                    and not use.has(Trait.MEMBER)
                    and "{" in define.body
                    and (path in self.files or "template" in define.body)
                ):
                    for function in self._machine.generated(use).functions:
                        found.setdefault(function.name, []).extend([function] if function.body else [])
        return found

    def _is_worth_following(self, function: Function, arguments: Sequence[Value], this: Value) -> bool:
        if any(map(carries_bindings, [*arguments, this])):
            return True
        returns = self._cpp.names.type(function.returns, self._cpp.names.where(function))
        is_short = function.length < LONG_FUNCTION
        if is_short and (standard.category(returns) == "string" or returns.name == "auto"):
            return not arguments or any(isinstance(each, Text | int) for each in arguments) or bool(function.template)
        return (function.path in self.files and not any(isinstance(each, CodeValue) for each in arguments[:1])) or (
            function.length < 12 and any(isinstance(each, CodeValue) for each in arguments) and not function.template
        )

    def _outside(self, selection: Selection, arguments: list[Value], condition: str) -> Value:
        """Guess the result of a function that the tree does not define, and run any set-up code that it is given."""
        name = selection.name.rpartition("::")[2]
        if name == "to_string" and arguments and isinstance(arguments[0], int):
            return Text(str(arguments[0]))
        for position, each in enumerate(arguments):  # `std::call_once(flag, f, m)`, `std::invoke(f, m)`
            rest = arguments[position + 1 :]
            if isinstance(each, CodeValue) and (
                any(map(carries_bindings, rest)) or binds(each.node) or name == "call_once"
            ):
                return self._machine.apply(each, rest, condition)
        if not name.startswith(("Py", "_Py")) and not selection.name.startswith("std::") and len(arguments) > 0:
            _leave_open(arguments)
        is_transparent = len(arguments) == 1 or name.startswith("bind")
        passed = _passed_on(arguments) if is_transparent else _passed_on(arguments, only_code=True)
        keeps_text = name in standard.PASS_THROUGH or name in ("string", "string_view", "str", "strdup", "PyDoc_STR")
        return None if isinstance(passed, Text | int | Opaque) and not keeps_text else passed


def _is_defined(fact: Function | Variable) -> bool:
    return bool(fact.body if isinstance(fact, Function) else fact.value)


def binds(root: ir.Node) -> bool:
    """Whether some code looks as if it adds to a module or a class."""
    names = (ir.called_name(node) for node in ir.walk(root) if isinstance(node, ir.Call))
    return any(
        name.startswith(("def", "PyModule_Add")) or name in ("class_", "enum_") for name in names if name != "defined"
    )


def is_library(fact: Function | object) -> bool:
    """Whether a declaration belongs to a copy of a binding library that the tree carries."""
    scope, path = getattr(fact, "scope", ()), getattr(fact, "path", "")
    return (
        scope[:1] in (("pybind11",), ("nanobind",))
        or scope[:2] == ("boost", "python")
        or "/include/pybind11/" in f"/{path}"
        or "/include/nanobind/" in f"/{path}"
    )


def _passed_on(arguments: Sequence[Value], only_code: bool = False) -> Value:
    """What a handle, a cast or a wrapper is taken to stand for."""
    if only_code:
        return next((each for each in arguments if isinstance(each, CodeValue)), None)
    return arguments[0] if arguments else None


def _leave_open(arguments: Sequence[Value]) -> None:
    for each in arguments:
        if isinstance(each, Exported):
            each.open = True


def _identity(value: Value) -> object:
    return value if isinstance(value, Text | int | Opaque | Exported | Aggregate | Wrapper | None) else object()
