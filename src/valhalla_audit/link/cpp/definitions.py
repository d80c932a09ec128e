"""From a function's declaration to its definitions, and from a virtual method to its overriders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import TypeVar

from valhalla_audit.facts.cpp.schema import Class, Fact, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.link.cpp.made import MacroMade
from valhalla_audit.link.cpp.names import Names
from valhalla_audit.link.cpp.types import Type, class_type, outer_scope
from valhalla_audit.link.nearness import Nearness, shared_folders
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.source.selection import is_c

F = TypeVar("F", Function, Variable)

_TEST_DOUBLE = re.compile(r"(?:^|[/_.-])(?:(?:unit|g)?tests?|testing|mocks?|fakes?)[/_.-]", re.IGNORECASE)


def spelled_signature(function: Function) -> tuple[object, ...]:
    """A signature as written: equal for a declaration and its definition, unless they spell a type differently."""
    return _signature(function.parameters, function.has(Trait.CONST))


@lru_cache(maxsize=2**15)
def _signature(listed: str, is_const: bool) -> tuple[object, ...]:
    names = (type_name(parameter.type) for parameter in parameters(listed))
    return (
        is_const,
        *((each.last.name, "".join(each.last.arguments).replace(" ", ""), each.pointers) for each in names),
    )


def passing(function: Function) -> tuple[str, ...]:
    """What tells apart overloads with one `spelled_signature`: whether each pointer or reference is const, or `&&`."""
    spelled = ((type_name(each.type), each.type.rpartition(">")[2]) for each in parameters(function.parameters))
    return tuple(
        "const" * (name.const and bool(name.pointers or name.reference)) + "&" * end.count("&") for name, end in spelled
    )


class Definitions:
    """Matches declarations with their definitions as a linker would, and knows subclasses and overriders."""

    def __init__(
        self, catalogue: Catalogue, includes: Includes, nearness: Nearness, names: Names, made: MacroMade
    ) -> None:
        self._catalogue = catalogue
        self._includes = includes
        self._nearness = nearness
        self._names = names
        self._made = made
        self.memo = names.memo

    def of(self, declared: Function) -> list[Function]:
        """Every definition of a declaration in the tree."""
        return [declared] if declared.body else self._search(declared)

    def linked(self, declared: Function, caller: str) -> tuple[list[Function], bool]:
        """The definitions that a call from a file may be linked with, and whether no build could have two of them."""
        found = [
            each
            for each in self.of(declared)
            if not each.has(Trait.LOCAL) or self._includes.sees(caller, each.path) or each.path == declared.path
        ]
        if len(found) > 1:
            found = [each for each in found if self._includes.sees(each.path, declared.path)] or found
            found = self._nearness.preferred(caller, found, lambda each: each.path)
            if not self.exclusive(found):
                found = [each for each in found if each.path == caller] or self._of_one_program(found, declared, caller)
        return found, self.exclusive(found)

    def _of_one_program(self, found: list[F], declared: F, caller: str) -> list[F]:
        """Drop the definitions that the source shows to be another program's. One for each platform may be left."""
        found = self._includes.builds.linked_with(caller, found, lambda each: each.path)
        if not _TEST_DOUBLE.search(caller):
            found = [each for each in found if not _TEST_DOUBLE.search(each.path)] or found
        found = [each for each in found if not self._has_main(each.path)] or found
        named = self._catalogue.named(declared.name) if not declared.has(Trait.MEMBER) else []
        others = {each.path for each in named if _only_declares(each) and each.scope == declared.scope}
        others = {path for path in others if not self._includes.sees(caller, path)}

        def is_claimed(path: str) -> bool:
            own = shared_folders(path, declared.path)
            claims = (
                self._includes.sees(path, other) or shared_folders(path, other) > own for other in others - {path}
            )
            return not self._includes.sees(path, declared.path) and any(claims)

        return [each for each in found if not is_claimed(each.path)] or found

    def _has_main(self, path: str) -> bool:
        return any(each.name == "main" and not each.scope for each in self._catalogue.definitions(path))

    @memoised("fact", None)
    def defaulted(self, declared: Function) -> Function | None:
        """The `= default` or `= delete` that stands for a function's body, in its class or outside."""
        if declared.has(Trait.DEFAULTED):
            return declared
        if declared.body or not declared.has(Trait.MEMBER) or not (owner := self._names.owner(declared)):
            return None
        named = self._catalogue.named(f"{declared.scope[-1]}::{declared.name}")
        found = [each for each in named if isinstance(each, Function) and each.has(Trait.DEFAULTED)]
        found = [each for each in found if (other := self._names.owner(each)) and other.cls is owner.cls]
        return next(iter(self.matching(declared, found, False)), None) if not self.of(declared) else None

    def are_c(self, functions: Sequence[Function]) -> bool:
        """Whether all are defined in C. It has no overloads, so differing definitions are for different builds."""
        defined = [each for function in functions for each in self.of(function)]
        return bool(defined) and all(is_c(each.path) for each in defined)

    def exclusive(self, functions: Sequence[Function]) -> bool:
        """Whether `#if` conditions keep any two of the functions out of one build.

        Different conditions in different files are taken to do so, even where they do not contradict each other.
        """
        conditions = [(each.path, self._catalogue.condition(each.path, each.line)) for each in functions]
        return all(
            not satisfiable(conjoin(one, other)) or (one and other and one != other and path != other_path)
            for (path, one), (other_path, other) in combinations(conditions[:12], 2)
        )

    def declaration(self, definition: Function) -> Function:
        """The declaration inside the class of a method that is defined outside it; otherwise the function itself."""
        owner = self._names.owner(definition) if definition.qualifier else None
        declared = self._declared(owner.cls, definition.name) if owner and owner.cls else []
        return next(iter(self.matching(definition, declared, True)), definition)

    def of_variable(self, declared: Variable) -> list[Variable]:
        """The declarations of a variable that give it a value, nearest first."""
        if declared.value:
            return [declared]
        owner = self._names.owner(declared)
        keys = [f"{declared.scope[-1]}::{declared.name}"] if declared.scope else []
        keys += [] if owner else [declared.name]
        found = [
            fact for key in keys for fact in self._catalogue.named(key) if isinstance(fact, Variable) and fact.value
        ]
        if owner:
            return [each for each in found if (other := self._names.owner(each)) and other.cls is owner.cls]
        # C lets a file declare a variable twice, and give it a value the second time.
        found = [each for each in found if outer_scope(each) == declared.scope]
        own = [each for each in found if each.path == declared.path]
        found = own or [each for each in found if declared.has(Trait.EXTERN) and not each.has(Trait.LOCAL)]
        found = self._nearness.preferred(declared.path, found, lambda each: each.path)
        if len(found) > 1:
            found = [each for each in found if self._includes.sees(each.path, declared.path)] or found
            found = self._of_one_program(found, declared, declared.path)
        return sorted(found, key=lambda each: -shared_folders(declared.path, each.path))

    def methods(self, cls: Class) -> list[Function]:
        """The definitions of all the methods that a class itself declares."""
        declared = self._catalogue.inside(cls, self._catalogue.index.cpp(cls.path).functions)
        return list(dict.fromkeys(definition for each in declared for definition in self.of(each)))

    @memoised("fact", [])
    def _search(self, declared: Function) -> list[Function]:
        if declared.has(Trait.DEFAULTED):
            return []
        owner = self._names.owner(declared)
        keys = [f"{declared.scope[-1]}::{declared.name}"] if declared.scope else []
        found = [
            fact
            for key in (keys if owner else [*keys, declared.name])
            for fact in self._catalogue.named(key)
            if isinstance(fact, Function) and fact.body
        ]
        if not found and not owner:
            found = [each for each in self._made.anywhere(declared.name) if each.body]
        if owner and owner.cls:
            found = [each for each in found if (other := self._names.owner(each)) and other.cls is owner.cls]
            rivals = self._declared(owner.cls, declared.name)
        elif declared.has(Trait.EXTERN_C) or is_c(declared.path):
            return [
                each for each in found if not each.scope or each.has(Trait.EXTERN_C) or each.scope == declared.scope
            ]
        else:
            found = [each for each in found if self._same_namespace(each, declared)]
            named = self._catalogue.named(declared.name)
            rivals = [
                f for f in named if isinstance(f, Function) and (f.path, f.scope) == (declared.path, declared.scope)
            ]
        is_alone = len({spelled_signature(f) for f in rivals if _arity(f) == _arity(declared)}) < 2
        # An unrelated function may share a free function's name, but a method's definition must match some declaration.
        return self.matching(declared, found, is_alone and (bool(owner) or declared.has(Trait.TEMPLATE)))

    def _same_namespace(self, definition: Function, declared: Function) -> bool:
        if not definition.qualifier:
            canonical = self._catalogue.canonical
            return definition.scope == declared.scope or canonical(definition.scope) == canonical(declared.scope)
        return declared.scope[-len(definition.qualifier) :] == definition.qualifier and not self._names.owner(
            definition
        )

    def _declared(self, cls: Class, name: str) -> list[Function]:
        return [fact for fact in self._catalogue.members(cls, name) if isinstance(fact, Function)]

    def matching(self, function: Function, others: Sequence[Function], loosely: bool) -> list[Function]:
        """Those of `others` with the function's signature. If none has it, `loosely` accepts the same arity."""
        others = [each for each in others if _arity(each) == _arity(function)]
        spelled = spelled_signature(function)
        same = [each for each in others if spelled_signature(each) == spelled or self._same_types(each, function)]
        if same[1:]:
            same = [each for each in same if passing(each) == passing(function)] or same
        if loosely and function.has(Trait.TEMPLATE):
            same += [each for each in others if each.has(Trait.SPECIALISED) and each not in same]
        return same or (others if loosely else [])

    def _same_types(self, one: Function, other: Function) -> bool:
        def types(function: Function) -> list[Type]:
            where = self._names.where(function)
            return [self._names.type(parameter.type, where) for parameter in parameters(function.parameters)]

        return one.has(Trait.CONST) == other.has(Trait.CONST) and all(map(_alike, types(one), types(other)))

    # Virtual methods

    @memoised("fact", [])
    def subclasses(self, cls: Class) -> list[Class]:
        """The classes derived from `cls`, directly or not."""
        found, seen = [cls], {cls}
        for each in found:
            found += [subclass for subclass in dict.fromkeys(self._children(each)) if subclass not in seen]
            seen.update(self._children(each))
        return found[1:]

    @memoised("fact", [])
    def _children(self, cls: Class) -> list[Class]:
        declared = self._catalogue.index.cpp(cls.path).aliases
        aliases = [each.name for each in declared if type_name(each.target).last.name == cls.name]
        named = [
            subclass for name in dict.fromkeys([cls.name, *aliases]) for subclass in self._catalogue.with_base(name)
        ]
        return [
            subclass for subclass in named if any(base.cls is cls for base in self._names.bases(class_type(subclass)))
        ]

    def overriding(self, cls: Class, method: Function) -> list[Function]:
        """The declarations in one class that have a method's name and signature."""
        name = f"~{cls.name}" if method.name.startswith("~") else method.name
        declared = self._declared(cls, name)
        same = self.matching(method, declared, False)
        marked = [each for each in declared if each.has(Trait.VIRTUAL) and _arity(each) == _arity(method)]
        owner = self._names.owner(method)
        overloads = self._declared(owner.cls, method.name) if owner and owner.cls else []
        is_only = len(marked) == 1 and sum(_arity(each) == _arity(method) for each in overloads) == 1
        return same or (marked if is_only else [])

    @memoised("fact", False)
    def is_virtual(self, method: Function) -> bool:
        owner = self._names.owner(method)
        ancestors = self._names.ancestors(owner)[1:] if owner and not method.has(Trait.VIRTUAL | Trait.STATIC) else []
        inherited = (each for base in ancestors if base.cls for each in self.overriding(base.cls, method))
        return method.has(Trait.VIRTUAL) or any(each.has(Trait.VIRTUAL) for each in inherited)

    def final_overrider(self, of: Type, method: Function) -> tuple[list[Function], Type]:
        """The declarations that an object of exactly this class runs for a virtual method, and their class."""
        for each in self._names.ancestors(of):
            if each.cls and (found := self.overriding(each.cls, method)):
                return found, each
        return [method], self._names.owner(method) or of

    @memoised("fact", {})
    def overriders(self, of: Class, method: Function) -> dict[Class, list[Function]]:
        """The declarations that override a method in the classes derived from `of`."""
        found = defaultdict(list)
        for subclass in self.subclasses(of):
            for each in self.overriding(subclass, method):
                found[subclass].append(each)
        return dict(found)


def _only_declares(fact: Fact) -> bool:
    return not fact.body if isinstance(fact, Function) else isinstance(fact, Variable) and not fact.value


def _arity(function: Function) -> int:
    return len(parameters(function.parameters))


def _alike(one: Type, other: Type) -> bool:
    if "dependent" in (one.kind, other.kind):
        return one.kind == other.kind
    same_arguments = len(one.arguments) == len(other.arguments) and all(map(_alike, one.arguments, other.arguments))
    return standard.usual_name(one) == standard.usual_name(other) and one.pointers == other.pointers and same_arguments
