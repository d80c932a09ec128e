"""The declarations of the whole tree by key, less those that the plan's `-D` and `-U` rule out."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import TypeVar

from valhalla_audit.facts.cpp.extract import OPENS, key_of
from valhalla_audit.facts.cpp.schema import Class, CppFacts, Fact, Function, MacroUse, Scope, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.index import Index
from valhalla_audit.index.reads import Input, Read
from valhalla_audit.link.cpp.types import outer_scope
from valhalla_audit.model.condition import Configuration
from valhalla_audit.source.selection import written_from
from valhalla_audit.syntax.directives import Define

F = TypeVar("F", bound=Fact)

_MAX_SCOPES = 8  # that have one name; more are told apart only as they are written


class _Tables:
    def __init__(self, facts: CppFacts, declared: Sequence[Fact]) -> None:
        self.by_key: dict[str, list[Fact]] = defaultdict(list)
        self.members: dict[tuple[Scope, str], list[Fact]] = defaultdict(list)
        for fact in declared:
            if is_member := fact.traits & Trait.MEMBER:
                self.members[fact.scope, fact.name].append(fact)
            if not is_member or type(fact) is Class:
                self.by_key[key_of(fact)].append(fact)
        for enum in facts.enums:
            for member in () if enum.scoped else enum.members:
                (self.members[enum.scope, member.name] if enum.has(Trait.MEMBER) else self.by_key[member.name]).append(
                    enum
                )


class Catalogue:
    """Finds declarations by index key (see `extract.key_of`), before any C++ lookup rule is applied.

    An unscoped enumerator is found as its `Enum`. The answers are kept outside the memo, so each method records what it
    read for the cache on every call.
    """

    def __init__(self, index: Index, configuration: Configuration) -> None:
        self._unit: Set[str] | None = None
        self.index = index
        self.configuration = configuration
        self._tables: dict[str, _Tables] = {}
        self._note = index.reads.note
        self._named: dict[str, list[Fact]] = {}
        self._canonical: dict[Scope, tuple[Scope, Read]] = {}
        self._by_scope: dict[str, dict[Scope, list[Fact]]] = {}

    def within(self, unit: Set[str]) -> "Catalogue":
        """A catalogue that knows only these files."""
        part = Catalogue(self.index, self.configuration)
        part._unit, part._tables = unit, self._tables
        return part

    def files(self, key: str) -> list[str]:
        """The files that declare something under a key."""
        self._note(Input.OFFERED, key)
        return self._files(key)

    def _files(self, key: str) -> list[str]:
        if self._unit is not None:
            return list(filter(self._unit.__contains__, self.index.defining_unnoted(key)))
        files = self.index.snapshot.files
        return [path for path in self.index.defining_unnoted(key) if files[path].is_compiled]

    def mentioning(self, word: str) -> list[str]:
        """The files that have a word anywhere, even in a comment."""
        files = self.index.snapshot.files
        return [path for path in self.index.mentioning(word) if files[path].is_compiled]

    def condition(self, path: str, line: int) -> str:
        """The `#if` condition of a line; empty in a file that is not C++.

        Nothing is noted: the line comes from a declaration, whose input covers its condition, or from the text.
        """
        file = self.index.snapshot.files.get(path)
        return self.index.cpp_unnoted(path).layout.condition_at(line) if file and file.language == "cpp" else ""

    def active(self, facts: Sequence[F]) -> list[F]:
        """The facts whose `#if` conditions the plan's `-D` and `-U` allow."""
        return [fact for fact in facts if self.configuration.allows(self.condition(fact.path, fact.line))]

    def named(self, key: str) -> list[Fact]:
        """The declarations under a key (see `extract.key_of`), in path order."""
        self._note(Input.DECLARED, key)
        return self._with_key(key)

    def in_scope(self, key: str, scope: Scope) -> list[Fact]:
        """The declarations under a key that belong directly to one namespace.

        Only for name lookup, which skips what a file cannot include, and itself records that file's own declarations.
        """
        self._note(Input.SHARED, key)
        by_scope = self._by_scope.get(key)
        if by_scope is None:
            by_scope = self._by_scope[key] = {}
            for fact in self._with_key(key):
                if not fact.has(Trait.MEMBER):
                    by_scope.setdefault(outer_scope(fact), []).append(fact)
        if not by_scope or len(by_scope) > _MAX_SCOPES or (len(by_scope) == 1 and scope in by_scope):
            return by_scope.get(scope, [])
        meant = self.canonical(scope)
        return [fact for written, facts in by_scope.items() if self.canonical(written) == meant for fact in facts]

    def canonical(self, scope: Scope) -> Scope:
        """A scope in the form in which scopes are compared.

        Namespaces that a macro opens are left out, since no fact records them. Those that a macro names are written
        out.
        """
        known = self._canonical.get(scope)
        if known is None:
            meant, inputs = self.index.reads.apart(lambda: tuple(each for name in scope for each in self._meant(name)))
            known = self._canonical[scope] = meant, Read(tuple(inputs))
        self.index.reads.current.add(known[1])
        return known[0]

    def _meant(self, namespace: str) -> Iterator[str]:
        values = (
            [each.body for each in self.defines(namespace) if each.parameters is None] if namespace.isupper() else []
        )
        names = values[0].split("::") if values and all(map(str.isidentifier, values[0].split("::"))) else [namespace]
        return (name for name in names if not self.files(OPENS + name))

    def _with_key(self, key: str) -> list[Fact]:
        if key not in self._named:
            self._named[key] = [fact for path in self._files(key) for fact in self._of(path).by_key.get(key, ())]
        return self._named[key]

    def members(self, cls: Class, name: str) -> list[Fact]:
        """The members of one name that are declared inside the class itself, and not in its bases."""
        self._note(Input.DECLARED, f"{cls.name}::{name}")
        found = self._of(cls.path).members.get(((*cls.scope, *cls.qualifier, cls.name), name), ())
        inside = [fact for fact in found if cls.line <= fact.line <= cls.end_line]
        if not cls.has(Trait.MANAGED):
            return inside
        # Cython declares a method nowhere but where it defines it.
        stem = posixpath.splitext(written_from(cls.path))[0]
        named = self._with_key(f"{cls.name}::{name}")
        return inside + [each for each in named if written_from(each.path).rpartition(".")[0] == stem]

    def namesakes(self, fact: Fact) -> list[Fact]:
        """The declarations in a fact's own file that share its key; the fact too, unless a macro made it."""
        tables = self._of(fact.path)
        is_member = fact.has(Trait.MEMBER) and type(fact) is not Class
        return tables.members.get((fact.scope, fact.name), []) if is_member else tables.by_key.get(key_of(fact), [])

    def inside(self, cls: Class, facts: Sequence[F]) -> list[F]:
        """The facts, from the class's own file, that stand directly inside the class."""
        scope = (*cls.scope, *cls.qualifier, cls.name)
        return self.active([fact for fact in facts if fact.scope == scope and cls.line <= fact.line <= cls.end_line])

    def enclosing(self, fact: Fact) -> Class | None:
        """The class that a declaration is written in."""
        if not fact.has(Trait.MEMBER):
            return None
        self._note(Input.DECLARED, fact.scope[-1])
        for cls in self._of(fact.path).by_key.get(fact.scope[-1], ()):
            if isinstance(cls, Class) and cls is not fact and cls.line <= fact.line <= cls.end_line:
                return cls
        return None

    def with_base(self, name: str) -> list[Class]:
        """The classes that name a base with this last name."""
        classes = (cls for facts in self.offering(f"base:{name}") for cls in facts.classes)
        return self.active([cls for cls in classes if any(type_name(base).last.name == name for base in cls.bases)])

    def uses(self, macro: str) -> list[MacroUse]:
        """The uses of a macro outside functions, in path order."""
        found = (use for facts in self.offering(f"use:{macro}") for use in facts.uses)
        return self.active([use for use in found if use.name == macro])

    def defines(self, macro: str) -> list[Define]:
        """Every definition of a macro, in path order."""
        found = (each for facts in self.offering(f"#{macro}") for each in facts.defines if each.name == macro)
        return [each for each in found if self.configuration.allows(self.condition(each.path, each.line))]

    def offering(self, key: str) -> list[CppFacts]:
        """All the facts of each file that declares something under a key."""
        self._note(Input.DECLARED, key)
        return list(map(self.index.cpp_unnoted, self._files(key)))

    def definitions(self, path: str) -> list[Function]:
        return self.active([function for function in self.index.cpp(path).functions if function.body])

    def _of(self, path: str) -> _Tables:
        if path not in self._tables:
            facts = self.index.cpp_unnoted(path)
            declared = self.active(facts.declared()) if facts.layout.lines else facts.declared()
            self._tables[path] = _Tables(facts, declared)
        return self._tables[path]
