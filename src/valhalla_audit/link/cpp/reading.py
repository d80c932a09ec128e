"""One body read in one context: the declaration that each of its calls selects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Protocol

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import CYTHON, Class, Fact, Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import FUNDAMENTAL, TypeName, type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import overloads, specialisations, standard
from valhalla_audit.link.cpp.bodies import Body
from valhalla_audit.link.cpp.lambdas import parameter_type
from valhalla_audit.link.cpp.names import NOTHING, Found
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.typed_body import Selection, TypedBody
from valhalla_audit.link.cpp.types import DEPENDENT, Bindings, Type, Where, qualified
from valhalla_audit.link.frames import Expansion

__all__ = ["Hook", "Reader", "Reading", "Selection"]

MAX_TYPE_DEPTH = 4  # deeper template arguments are dropped from a context, so that recursion ends


class Hook(Protocol):
    """Lets bridges and registries give meaning to calls that the language alone does not explain."""

    def call(self, reading: Reading, call: ir.Call, selection: Selection, key: str) -> Expansion | None:
        """What to put in place of a call's own edges and stops; None leaves them. `key` is the frame's."""

    def result(self, reading: Reading, call: ir.Call, selection: Selection) -> Type | None:
        """The type of a call whose result is not known."""

    def constructed(self, reading: Reading, node: ir.Node, made: Type) -> Expansion | None:
        """What else follows from building an object of one of the tree's classes."""


class Reader(Program):
    """The middle layer of the resolver: it reads bodies, and gives their types and the declarations that they call."""

    @cached_property
    def hook(self) -> Hook | None:
        return None

    def reading(
        self, fact: Function | Variable | MacroUse, this: Type | None = None, bindings: Bindings = ()
    ) -> Reading:
        """A body or an initialiser in a context. It is lowered when it is first looked at."""
        return self._reading(fact, *self._context(fact, this, bindings))

    def _context(self, fact: Fact, this: Type | None, bindings: Bindings) -> tuple[Type | None, Bindings]:
        owner = self.names.owner(fact) if this else None
        this = structs.replace(_shallow(this), pointers=0, const=False) if this and this.cls and owner else None
        bindings = tuple((name, _shallow(value)) for name, value in bindings if value.kind != "dependent")
        return None if this == owner else this, bindings

    @memoised("fact", None)
    def _reading(self, fact: Function | Variable | MacroUse, this: Type | None, bindings: Bindings) -> Reading:
        owner = self.names.owner(fact)
        if this and owner:
            owner = next((each for each in self.names.ancestors(this) if each.cls is owner.cls), owner)
        if fact.has(Trait.CONST) and (this := this or owner):
            this = structs.replace(this, const=True)
        lower = self._cython_body if fact.scope[:1] == (CYTHON,) else self.bodies.of
        return Reading(self, lambda: lower(fact), self.names.where(fact, owner, bindings), this)

    @memoised("fact", None)
    def _cython_body(self, fact: Function | Variable | MacroUse) -> Body:
        """A Cython body, with `->` marked. Cython writes `.` for it too, so only types can tell which is meant."""
        body = self.bodies.of(fact)
        reading = Reading(self, lambda: body, self.names.where(fact))
        for node in reversed(reading.nodes):
            if type(node) is ir.Member and (of := reading.type_of(node.base)):
                node.arrow = bool(of.pointers) or (not of.cls and not of.arguments)
        return body

    def read_text(self, statements: str, where: Where, line: int, parameters: str = "()") -> Reading:
        """Statements taken to stand at a line of any file: a formula in a schema, a macro's argument."""
        return Reading(self, lambda: self.bodies.from_text(statements, where.path, line, parameters), where)


class Reading(TypedBody):
    """One body in one calling context. To the types of `TypedBody` it adds overload resolution."""

    def __init__(self, cpp: Reader, lower: Callable[[], Body], where: Where, this: Type | None = None) -> None:
        super().__init__(cpp, lower, where, this)
        self.cpp = cpp
        self._selections: dict[ir.Node, Selection] = {}

    def of_another(self, fact: Function | Variable, this: Type | None = None, bindings: Bindings = ()) -> Reading:
        return self.cpp.reading(fact, this, bindings)

    def _generic_parameter(self, local: ir.Declare) -> Type:
        return parameter_type(self, local)

    def select(self, call: ir.Call) -> Selection:
        """What a call means: the declarations that lookup and overload resolution leave, and its result's type."""
        self._recorder.current.add(self._accrued)
        if call not in self._selections:
            self._selections[call] = Selection(ir.called_name(call))
            self._selections[call] = self._accrued.during(self._recorder, self._select_with_result, call)
        return self._selections[call]

    def _select_with_result(self, call: ir.Call) -> Selection:
        selection = self._select(call)
        if selection.result is None and (hook := self.cpp.hook) and (result := hook.result(self, call, selection)):
            return structs.replace(selection, result=result)
        return selection

    def operator(self, node: ir.Unary | ir.Binary | ir.Index | ir.Assign) -> Selection | None:
        """The member function that an operator on an object of one of the tree's classes calls."""
        operands = ir.children(node)
        first = operands[0]
        of = self.type_of(first) if isinstance(first, ir.Expression) else None
        if of is None or of.cls is None or of.pointers:
            return None
        found = self._names.member(of, "operator[]" if isinstance(node, ir.Index) else f"operator{node.op}")
        given = [each for each in operands[1:] if isinstance(each, ir.Expression)]
        return self.among(found, given, (), of, True) if overloads.by_count(found.functions, len(given)) else None

    def construct(self, of: Type, given: Sequence[ir.Expression]) -> Selection:
        """The constructors that may build an object from these arguments."""
        found, given = self._names.member(of, of.cls.name) if of.cls else NOTHING, self.spread(given)
        if of.cls and not found.functions:
            inherited = (self._names.member(b, b.cls.name) for b in self._names.bases(of) if b.cls)
            is_inherited = any(self.cpp.catalogue.members(of.cls, b.last) for b in self._names.bases(of))
            found = next(inherited, NOTHING) if is_inherited else NOTHING
        made = structs.replace(of.plain(), exact=of.cls is not None)
        is_copy = (
            len(given) == 1
            and (source := self.type_of(given[0]))
            and source.plain() == of.plain()
            and not source.pointers
        )
        if is_copy:
            taking = [f for f in found.functions if of.last in f.parameters and "," not in f.parameters]
            found = Found(tuple(taking), found.owner)
        chosen = self.among(found, given, (), made, False) if found.functions else Selection(of.name, receiver=made)
        return structs.replace(chosen, constructs=made, result=made)

    def _select(self, call: ir.Call) -> Selection:
        callee = ir.bare(call.callee)
        if isinstance(callee, ir.Member):
            return self._select_method(callee, call.arguments)
        if not isinstance(callee, ir.Name) or callee.local:
            return self._select_value(callee, call.arguments)
        spelled = type_name(callee.spelled)
        explicit = self._names.arguments(spelled.last, self.where)
        is_type = callee.text in FUNDAMENTAL or any(callee.text == name for name, _ in self.where.names)
        found = NOTHING if is_type else self.find(callee)
        if found.variables:
            return self._select_value(callee, call.arguments)
        if len(spelled.parts) == 1 and not is_type and not found.owner and (found.functions or not found.facts):
            found = Found(tuple(dict.fromkeys((*found.facts, *self._by_arguments(callee.text, call.arguments)))))
        if found.functions and (not found.owner or found.owner.last != callee.last):
            on_this = found.owner and self.this and found.owner.cls and self._names.derives(self.this, found.owner.cls)
            return self.among(found, call.arguments, explicit, self.this if on_this else None, len(spelled.parts) == 1)
        if found.facts or is_type or any(callee.text == name for name, _ in self.where.usings):
            named = self.type(callee.spelled)
            if named.cls or named.last != callee.last or is_type or named.kind == "enum":
                return (
                    self.construct(named, call.arguments) if not named.pointers else Selection(named.name, result=named)
                )
        return self._select_external(spelled, explicit, call.arguments)

    def _select_external(
        self, name: TypeName, explicit: tuple[Type, ...], given: tuple[ir.Expression, ...]
    ) -> Selection:
        last = name.last.name
        if len(name.parts) > 1 and dict(self.where.names).get(name.parts[0].name) == DEPENDENT:
            return Selection(name.plain, receiver=DEPENDENT)
        if last == "shared_from_this" and self.this:
            return Selection(f"std::{last}", result=Type("std::shared_ptr", arguments=(self.this,)))
        if len(name.parts) > 1 and name.parts[0].name != "std":
            return Selection(name.plain)
        made = Type(name.plain, arguments=explicit)
        types = [self.type_of(each) for each in given[:8]] if not explicit or last in ("get", "forward") else []
        result = standard.function_result(last, explicit, types)
        if result and last in standard.MAKERS:
            built = self.construct(explicit[0], given[last == "allocate_shared" :])
            return structs.replace(built, name=f"std::{last}", result=result)
        is_object = standard.category(made) or (explicit and standard.is_standard(made))
        return Selection(name.plain, result=result or (made if is_object else None))

    def _select_method(self, callee: ir.Member, given: tuple[ir.Expression, ...]) -> Selection:
        receiver = self.receiver(callee)
        if receiver is None:
            return Selection(callee.name)
        found = self.find(callee)
        if found.variables:
            return self._select_value(callee, given)
        if found.functions:
            explicit = self._names.arguments(type_name(callee.spelled).last, self.where)
            return self.among(found, given, explicit, receiver, "::" not in callee.spelled.partition("<")[0])
        if callee.name in ("first", "second"):
            return self._select_value(callee, given)
        outside = next((each for each in self._names.ancestors(receiver) if not each.cls), receiver)
        result = standard.method_result(outside, callee.name) if standard.is_standard(outside) else None
        return Selection(f"{outside.name}::{callee.name}", receiver=outside, result=result)

    def _select_value(self, callee: ir.Expression, given: tuple[ir.Expression, ...]) -> Selection:
        of = self.type_of(callee)
        name = callee.last if isinstance(callee, ir.Name) else callee.name if isinstance(callee, ir.Member) else ""
        if of and of.cls and (found := self._names.member(of, "operator()")).functions:
            return self.among(found, given, (), of, True)
        if of and of.cls and of.arguments and specialisations.fitting(self.cpp, of.plain()):
            return Selection(f"{of.name}::operator()", receiver=of)
        while of and of.kind != "function" and of.last == "function" and of.arguments:
            of = of.arguments[0]
        result = of.arguments[0] if of and of.kind == "function" and of.arguments else None
        held = callee.local.value if isinstance(callee, ir.Name) and callee.local else callee
        if result is None and isinstance(held, ir.Lambda):
            result = self.returned(held.body)
        return Selection(name, pointer=callee, result=result)

    def _by_arguments(self, name: str, given: Sequence[ir.Expression]) -> list[Function]:
        """Argument-dependent lookup."""
        if not any(isinstance(fact, Function) and fact.scope for fact in self.cpp.catalogue.named(name)):
            return []
        types = [each for argument in given if (of := self.type_of(argument)) for each in (of, *of.arguments)]
        classes: list[Class] = [each.cls for each in types if each.cls]
        scopes = dict.fromkeys(cls.scope for cls in classes if cls.scope)
        return [
            function for scope in scopes for function in self._names.in_namespace(scope, name, self.where).functions
        ]

    def among(
        self,
        found: Found,
        given: Sequence[ir.Expression],
        explicit: tuple[Type, ...],
        receiver: Type | None,
        dispatched: bool,
    ) -> Selection:
        """The overloads that a call with these arguments, template arguments and object leaves."""
        given = self.spread(given)
        has_pack = any(map(ir.is_pack, given))
        functions = overloads.by_count(found.functions, None if has_pack else len(given))
        if explicit:
            functions = overloads.instantiated(self._names, functions, explicit, found.owner)
        if not functions:
            return Selection(qualified(found.functions[0]), receiver=receiver)
        needs_types = overloads.distinct(functions) > 1 or functions[0].template
        types = [self.type_of(each) for each in given] if needs_types and not has_pack else []
        if overloads.distinct(functions) > 1:
            # Specialisations take no part in overloading: an open template argument may still choose any.
            is_open = any(map(self._names.is_open, explicit))
            special = [each for each in functions if is_open and each.has(Trait.SPECIALISED)]
            general = [each for each in functions if each not in special]
            is_const = bool(receiver and receiver.const)
            functions = (
                overloads.best(self._names, general, types, found.owner, is_const) if general else []
            ) + special
        first = functions[0]
        owner = found.owner
        if owner and (declaring := self._names.owner(first)) and declaring.cls is not owner.cls:
            owner = next((each for each in self._names.ancestors(owner) if each.cls is declaring.cls), declaring)
        if has_pack and first.template:
            types = [self.type_of(each) for each in takewhile(lambda each: not ir.is_pack(each), given)]
        bindings = tuple(overloads.deduce(first, owner, explicit, types).items()) if first.template else ()
        results = [self._result(each, owner, bindings) for each in functions[:6]]
        result = results[0] if len({each and each.plain() for each in results}) == 1 else None
        if first.has(Trait.STATIC):
            receiver = None
        return Selection(qualified(first), tuple(functions), owner, bindings, receiver, dispatched, result=result)


def _shallow(of: Type, depth: int = MAX_TYPE_DEPTH) -> Type:
    if not of.arguments:
        return of
    return structs.replace(of, arguments=tuple(_shallow(each, depth - 1) for each in of.arguments) if depth else ())
