"""SWIG, which wraps whatever its interface files and the headers that they `%include` declare."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp import swig
from valhalla_audit.facts.cpp.schema import Class, Enum, Fact, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.pybind import OPERATORS
from valhalla_audit.link.bridges.run import UNHANDLED, SetUpCall, Unhandled
from valhalla_audit.link.bridges.swig_interface import Instruction, Interface, Wrapped, is_public
from valhalla_audit.link.bridges.values import Declaration, Exported, Member
from valhalla_audit.link.cpp.types import Type, Where, class_type, qualified
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import BindingKind
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.source.selection import is_swig

MECHANISM = "swig"

_WHILE_WRAPPING = "defined(SWIG) && defined(SWIGPYTHON) && defined(__cplusplus)"
_OWN_MACRO = re.compile(r"defined\((?:SWIG|SWIGPYTHON|__cplusplus)\)")
_SPECIAL = {f"operator{sign}": f"__{word}__" for sign, word in (OPERATORS | {"()": "call"}).items()}


class Swig:
    words = ()

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def start(self) -> None:
        cpp = self._machine.cpp
        for path in cpp.catalogue.files(swig.MODULE):
            interface = Interface(cpp, path)
            if interface.module:
                self._machine.modules.append(_Module(self._machine, interface).exported)
                self._machine.gaps_elsewhere += interface.gaps

    def call(self, call: SetUpCall) -> Unhandled:
        return UNHANDLED

    def finish(self) -> None:
        """Everything is known from the start."""


class _Module:
    """Builds the module that one interface file describes.

    Python gets every name at the top of the module, whatever namespace declares it.
    """

    def __init__(self, machine: Machine, interface: Interface) -> None:
        self._cpp = machine.cpp
        self._interface = interface
        self.exported = Exported("module", interface.module, MECHANISM, interface.place)
        for each in interface.wrapped:
            fact = each.fact
            if not fact.has(Trait.MEMBER) and not getattr(fact, "template", ()) and not getattr(fact, "qualifier", ()):
                self._wrap(self.exported, each, None)
        for given in interface.given("template"):
            self._instantiate(given)
        for given in interface.given("constant"):
            if name := re.search(r"(\w+)\s*=", given.subject):
                self.exported.add(name[1], self._member("constant", given.place, given.condition))

    def _wrap(self, owner: Exported, wrapped: Wrapped, of: Type | None) -> None:
        fact = wrapped.fact
        own = self._cpp.catalogue.condition(fact.path, fact.line)
        named = self._interface.name_of(fact, wrapped.order, of)
        if named is None or not satisfiable(conjoin(_WHILE_WRAPPING, wrapped.condition, own)):
            return
        (name, place), condition = named, conjoin(wrapped.condition, own)
        if isinstance(fact, Class):
            self._class(owner, name, place, self._real(fact), Wrapped(fact, wrapped.order, condition))
        elif isinstance(fact, Enum):
            for each in fact.members:
                member = self._member("constant", Place(fact.path, each.line), condition)
                owner.add(f"{fact.name}_{each.name}" if fact.scoped else each.name, member)
        elif isinstance(fact, Variable):
            owner.add(name, self._member("property" if of else "constant", place, condition, Declaration((fact,))))
        elif isinstance(fact, Function) and not fact.traits & (Trait.MACRO | Trait.DEFAULTED):
            kind: BindingKind = "function" if of is None else "static_method" if fact.has(Trait.STATIC) else "method"
            if of and name == of.last:
                name, kind = "__init__", "constructor"
            name = _SPECIAL.get(name, name) if of else name
            if name.isidentifier():
                code = Declaration((self._compiled(fact, of),), of)
                known = (each.code for each in owner.members.get(name, ()))
                if not any(isinstance(each, Declaration) and self._is_same(each, code) for each in known):
                    owner.add(name, self._member(kind, place, condition, code))

    def _is_same(self, one: Declaration, other: Declaration) -> bool:
        """Whether two declarations are of one function, which may be declared and then defined."""
        first, second = one.facts[0], other.facts[0]
        of = self._cpp.definitions.of
        return isinstance(first, Function) and isinstance(second, Function) and bool(set(of(first)) & set(of(second)))

    def _real(self, cls: Class) -> Type:
        """The class that the compiler sees. An interface file may declare it again, with only the wrapped members."""
        found = self._cpp.names.lookup(type_name(f"::{qualified(cls)}"), Where(cls.path), types=True).facts
        others = [each for each in found if isinstance(each, Class) and not is_swig(each.path)]
        return class_type(others[0] if others and is_swig(cls.path) else cls)

    def _compiled(self, function: Function, of: Type | None) -> Function:
        """The declaration that the compiler sees of one that an interface file repeats."""
        if function.body or not is_swig(function.path):
            return function
        names = self._cpp.names
        found = (
            names.member(of, function.name)
            if of
            else names.lookup(type_name(f"::{qualified(function)}"), Where(function.path))
        )
        others = [each for each in found.functions if not is_swig(each.path)]
        return next(iter(self._cpp.definitions.matching(function, others, True)), function)

    def _class(self, owner: Exported, name: str, place: Place, of: Type, wrapped: Wrapped) -> None:
        cpp, cls = self._cpp, wrapped.fact
        assert isinstance(cls, Class)
        made = Exported("class", name, MECHANISM, place, type=of, bases=list(cpp.names.bases(of)))
        owner.add(name, self._member("class", place, wrapped.condition, holds=made))
        members = cpp.catalogue.inside(cls, cpp.index.cpp(cls.path).declared())
        for fact in (*(each for each in members if is_public(cpp, cls, each)), *self._extensions(name, of)):
            if not isinstance(fact, Class) and (not getattr(fact, "template", ()) or cls.template):
                self._wrap(made, Wrapped(fact, wrapped.order, ""), of)

    def _extensions(self, name: str, of: Type) -> Iterator[Fact]:
        for each in self._interface.wrapped:
            fact = each.fact
            if isinstance(fact, Function) and is_swig(fact.path) and fact.qualifier[-1:] in ((of.last,), (name,)):
                yield fact

    def _instantiate(self, given: Instruction) -> None:
        names, spelled = self._cpp.names, type_name(given.subject)
        if not given.options.isidentifier() or not spelled.parts:
            return
        templates: Sequence[Wrapped] = [
            each
            for each in self._interface.wrapped
            if getattr(each.fact, "template", ()) and f"::{qualified(each.fact)}".endswith(f"::{spelled.plain}")
            if isinstance(each.fact, Class) or not each.fact.has(Trait.MEMBER)
        ]
        for each in templates:
            fact = each.fact
            arguments = names.arguments(spelled.last, Where(given.place.path, fact.scope))
            if isinstance(fact, Class) and not fact.has(Trait.SPECIALISED):
                wrapped = Wrapped(fact, given.order, given.condition)
                self._class(self.exported, given.options, given.place, class_type(fact, arguments), wrapped)
            elif isinstance(fact, Function):
                code = Declaration((fact,), None, tuple(zip(fact.template, arguments, strict=False)))
                self.exported.add(given.options, self._member("function", given.place, given.condition, code))
        if not templates:  # one of SWIG's own library
            made = Exported("class", given.options, MECHANISM, given.place, type=Type(given.subject))
            self.exported.add(given.options, self._member("class", given.place, given.condition, holds=made))

    @staticmethod
    def _member(
        kind: BindingKind, place: Place, condition: str, code: Declaration | None = None, holds: Exported | None = None
    ) -> Member:
        holding = [each for each in condition.split(" && ") if not _OWN_MACRO.fullmatch(each)]
        condition = condition if "||" in condition else " && ".join(holding)
        return Member(kind=kind, mechanism=MECHANISM, place=place, condition=condition, code=code, holds=holds)
