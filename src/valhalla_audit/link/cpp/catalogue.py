"""The declarations of the whole tree by key, less those that the plan's `-D` and `-U` rule out."""

from collections import defaultdict
from collections.abc import Sequence, Set
from typing import TypeVar

from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Class, CppFacts, Fact, Function, MacroUse, Scope, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.changes import Part
from valhalla_audit.index.index import Index
from valhalla_audit.model.condition import Configuration

F = TypeVar("F", bound=Fact)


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
    """An unscoped enumerator is found as its `Enum`."""

    def __init__(self, index: Index, configuration: Configuration) -> None:
        self._unit: Set[str] | None = None
        self.index = index
        self.configuration = configuration
        self._tables: dict[str, _Tables] = {}
        self._mentions: dict[str, list[str]] = {}
        self._named: dict[str, list[Fact]] = {}

    def within(self, unit: Set[str]) -> "Catalogue":
        """One that knows only these files."""
        part = Catalogue(self.index, self.configuration)
        part._unit, part._tables = unit, self._tables
        return part

    def files(self, key: str) -> list[str]:
        if self._unit is not None:
            return list(filter(self._unit.__contains__, self.index.defining(key)))
        files = self.index.snapshot.files
        return [path for path in self.index.defining(key) if files[path].language == "cpp"]

    def mentioning(self, word: str) -> list[str]:
        if word not in self._mentions:
            files = self.index.snapshot.files
            self._mentions[word] = [path for path in self.index.mentioning(word) if files[path].language == "cpp"]
        return self._mentions[word]

    def condition(self, path: str, line: int) -> str:
        """The `#if` condition of a line; empty in a file that is not C++."""
        file = self.index.snapshot.files.get(path)
        return (
            self.index.cpp(path, Part.CONDITIONS).layout.condition_at(line) if file and file.language == "cpp" else ""
        )

    def active(self, facts: Sequence[F]) -> list[F]:
        return [fact for fact in facts if self.configuration.allows(self.condition(fact.path, fact.line))]

    def named(self, key: str) -> list[Fact]:
        """By `extract.key_of`, in path order."""
        if key not in self._named:
            self._named[key] = [fact for path in self.files(key) for fact in self._of(path, key).by_key.get(key, ())]
        return self._named[key]

    def members(self, cls: Class, name: str) -> list[Fact]:
        """What is written inside the class itself."""
        found = self._of(cls.path, name).members.get(((*cls.scope, *cls.qualifier, cls.name), name), ())
        return [fact for fact in found if cls.line <= fact.line <= cls.end_line]

    def inside(self, cls: Class, facts: Sequence[F]) -> list[F]:
        """Those of its file's facts that the class directly holds."""
        scope = (*cls.scope, *cls.qualifier, cls.name)
        return self.active([fact for fact in facts if fact.scope == scope and cls.line <= fact.line <= cls.end_line])

    def enclosing(self, fact: Fact) -> Class | None:
        """The class that a declaration is written in."""
        for cls in self._of(fact.path, Part.CLASSES).by_key.get(fact.scope[-1], ()) if fact.has(Trait.MEMBER) else ():
            if isinstance(cls, Class) and cls is not fact and cls.line <= fact.line <= cls.end_line:
                return cls
        return None

    def with_base(self, name: str) -> list[Class]:
        """The classes that name a base with this last name."""
        classes = (cls for path in self.files(f"base:{name}") for cls in self.index.cpp(path, Part.CLASSES).classes)
        return self.active([cls for cls in classes if any(type_name(base).last.name == name for base in cls.bases)])

    def uses(self, macro: str) -> list[MacroUse]:
        """The uses of a macro outside functions, in path order."""
        found = (use for path in self.files(f"use:{macro}") for use in self.index.cpp(path, Part.USES).uses)
        return self.active([use for use in found if use.name == macro])

    def definitions(self, path: str) -> list[Function]:
        return self.active([function for function in self.index.cpp(path).functions if function.body])

    def _of(self, path: str, part: str) -> _Tables:
        facts = self.index.cpp(path, part)
        if path not in self._tables:
            declared = self.active(facts.declared()) if facts.layout.lines else facts.declared()
            self._tables[path] = _Tables(facts, declared)
        return self._tables[path]
