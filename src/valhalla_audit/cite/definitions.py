"""What a tree defines, by name: also the fields, enumerators, aliases and macros that no chain passes through."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import schema as cpp
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import statements
from valhalla_audit.index.index import Index

Kind = Literal["function", "class", "macro", "scope", "alias", "value", "declaration"]
_PREFERRED: tuple[Kind, ...] = ("class", "function", "macro", "value", "alias", "declaration", "scope")


class NamedPlace(Struct, frozen=True):
    """A definition or declaration, with its lines.

    `parts` is its qualified name. That starts with the namespaces, or with the folders and file of a Python module.
    """

    parts: tuple[str, ...]
    kind: Kind
    path: str
    line: int
    end_line: int
    bases: tuple[str, ...] = ()  # of a class, or what an alias stands for; by their last names

    @property
    def is_python(self) -> bool:
        return self.path.lower().endswith((".py", ".pyi"))

    def spelled(self, depth: int) -> str:
        return ("." if self.is_python else "::").join(self.parts[-depth:])


class NamedPlaces:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._files: dict[str, dict[str, list[NamedPlace]]] = {}
        self._named: dict[tuple[str, ...], list[NamedPlace]] = {}

    def named(self, parts: tuple[str, ...]) -> list[NamedPlace]:
        """The definitions whose qualified names end in `parts`: classes first, then functions, then the rest."""
        if parts not in self._named:
            paths = self._index.mentioning(parts[-1].lstrip("~"))
            if len(parts) > 1:
                owners = set(self._index.mentioning(parts[-2]))
                paths = [path for path in paths if path in owners or parts[-2] in path]
            found = [each for path in paths for each in self.in_file(path, parts)]
            self._named[parts] = sorted(found, key=lambda each: _PREFERRED.index(each.kind))
        return self._named[parts]

    def in_file(self, path: str, parts: tuple[str, ...]) -> list[NamedPlace]:
        found = [each for each in self._table(path).get(parts[-1], ()) if each.parts[-len(parts) :] == parts]
        return sorted(found, key=lambda each: _PREFERRED.index(each.kind))

    def all_in(self, path: str) -> list[NamedPlace]:
        return [each for namesakes in self._table(path).values() for each in namesakes]

    def members(self, owner: NamedPlace) -> list[NamedPlace]:
        return [each for each in self.all_in(owner.path) if each.parts[:-1] == owner.parts]

    def ancestors(self, owners: Sequence[NamedPlace]) -> tuple[list[NamedPlace], bool]:
        """Classes with their ancestors, and whether the tree defines them all."""
        found = list(owners)
        whole = True
        for each in found:
            for base in each.bases:
                parents = [parent for parent in self.named((base,)) if parent.kind in ("class", "alias")]
                whole = whole and bool(parents)
                found += [parent for parent in parents if parent not in found]
        return found, whole

    def has_unread_part(self, owner: NamedPlace, line: int) -> bool:
        """Whether a line of a class lies outside all that was read as its members."""
        return not any(each.line <= line <= each.end_line for each in self.members(owner))

    def is_module(self, name: str) -> bool:
        return name in self._modules

    @cached_property
    def _modules(self) -> frozenset[str]:
        paths = (path for path, file in self._index.snapshot.files.items() if file.language != "cpp")
        return frozenset(part for path in paths for part in path.rpartition(".")[0].split("/"))

    def _table(self, path: str) -> dict[str, list[NamedPlace]]:
        if path not in self._files:
            table = self._files[path] = defaultdict(list)
            file = self._index.snapshot.files.get(path)
            if file and file.language == "cpp":
                found = _in_cpp(self._index.cpp(path), path)
            else:
                module = tuple(path.rpartition(".")[0].removesuffix("/__init__").split("/"))
                found = _in_python(self._index.python(path).body if file else [], module, path)
            for each in found:
                table[each.parts[-1]].append(each)
        return self._files[path]


def _in_cpp(facts: cpp.CppFacts, path: str) -> Iterator[NamedPlace]:
    scopes: dict[tuple[str, ...], int] = {}
    for fact in facts.declared():
        qualifier = fact.qualifier if isinstance(fact, cpp.Function | cpp.Class | cpp.Variable) else ()
        parts = (*fact.scope, *qualifier, fact.name)
        kind, bases = _classify(fact)
        yield NamedPlace(parts, kind, path, fact.line, fact.end_line, bases)
        for member in fact.members if isinstance(fact, cpp.Enum) else ():
            yield NamedPlace((*parts, member.name), "value", path, member.line, member.line)
            if isinstance(fact, cpp.Enum) and not fact.scoped:
                yield NamedPlace((*fact.scope, member.name), "value", path, member.line, member.line)
        for depth in range(len(fact.scope)):
            scopes.setdefault(fact.scope[: depth + 1], fact.line)
    yield from (NamedPlace(scope, "scope", path, line, line) for scope, line in scopes.items())
    yield from (NamedPlace((each.name,), "macro", path, each.line, each.end_line) for each in facts.defines)


def _classify(fact: cpp.Fact) -> tuple[Kind, tuple[str, ...]]:
    match fact:
        case cpp.Function():
            return "function" if fact.body else "declaration", ()
        case cpp.Class():
            return "class", tuple(type_name(base).last.name for base in fact.bases)
        case cpp.Enum():
            return "class", ()
        case cpp.Alias():
            return "alias", (type_name(fact.target).last.name,)
    return "value", ()


def _in_python(body: Sequence[py.Statement], scope: tuple[str, ...], path: str) -> Iterator[NamedPlace]:
    for statement in statements(body):
        match statement:
            case py.FunctionDef():
                yield NamedPlace((*scope, statement.name), "function", path, statement.line, statement.end_line)
            case py.ClassDef():
                parts = (*scope, statement.name)
                bases = (getattr(base.value, "name", "?") for base in statement.bases if not base.keyword)
                named = tuple(base for base in bases if base not in ("object", "ABC", "Enum", "IntEnum"))
                yield NamedPlace(parts, "class", path, statement.line, statement.end_line, named)
                yield from _in_python(statement.body, parts, path)
            case py.Assign():
                names = (target for target in statement.targets if isinstance(target, py.Name))
                yield from (NamedPlace((*scope, name.name), "value", path, name.line, name.line) for name in names)
