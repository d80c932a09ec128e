"""Recognise the calls that allocate, release or borrow, by what the templates declare."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.patterns import GLOB, LITERAL, Patterns
from valhalla_audit.templates.allocators import Allocator, Releaser
from valhalla_audit.templates.schema import Template

NEW = "new"
NEW_ARRAY = "new[]"
HOST_FAMILIES = frozenset({"c", "c-aligned", NEW, NEW_ARRAY})

Table = TypeVar("Table", Allocator, Releaser)


class ByName(Generic[Table]):
    """Tables by the last part of their names. A later table wins."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self.named: dict[str, list[tuple[str, Table]]] = defaultdict(list)
        for table in tables:
            for name in table.names:
                self.named[name.rpartition("::")[2]].insert(0, (name, table))

    def of(self, reading: Reading, call: ir.Call) -> Table | None:
        rivals = self.named.get(ir.called_name(call))
        if not rivals:
            return None
        selection = reading.select(call)
        called = selection.name.removeprefix("std::")
        is_free = isinstance(call.callee, ir.Name) and not selection.pointer and not selection.owner
        # A function of the tree that only shares the name, such as `pool::free`, is read like any other.
        is_own = "::" in called and any(reading.cpp.definitions.of(each) for each in selection.functions)
        is_unresolved = isinstance(call.callee, ir.Member) and not selection.functions
        for name, table in rivals:
            if is_unresolved and name.startswith("*::"):
                return table
            if called in Patterns([name.removeprefix("*::")], LITERAL) if "::" in name else is_free and not is_own:
                return table
        return None


class Families:
    def __init__(self, settings: Template) -> None:
        self.allocators = ByName(settings.allocator)
        self.releasers = ByName(settings.releaser)
        self.success = frozenset(settings.memory.success)
        self.casts = frozenset({"move", "forward", "ref", "cref", "as_const", *settings.memory.casts})
        self.counted = frozenset(each.family for each in settings.allocator if each.acquires is not None)
        self.releasing_words = ("delete", *self.releasers.named)
        # What follows a word that makes a function worth reading first, in a search for a release.
        words = ("Free", *self.releasing_words)
        self.releasing = re.compile(rb"(?:%s)([^;]*)" % b"|".join(re.escape(word.encode()) for word in words))
        self._owners = frozenset(name.rpartition("::")[2] for name in settings.memory.owners)
        self._borrowers = Patterns(settings.memory.borrowers, GLOB)
        self._failures = Patterns(settings.memory.failure, GLOB)

    def borrows(self, name: str) -> bool:
        return name.removeprefix("std::") in self._borrowers

    def is_failure(self, name: str) -> bool:
        return name in self._failures

    def is_owner(self, of: Type | None) -> bool:
        return of is not None and not of.pointers and of.last in self._owners


def family_of(node: ir.New) -> str:
    """Empty for a `new` that builds its object in memory that is already there."""
    if any(not (isinstance(each, ir.Name) and each.last == "nothrow") for each in node.placement):
        return ""
    return NEW_ARRAY if node.size else NEW
