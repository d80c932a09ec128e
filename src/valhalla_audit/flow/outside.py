"""What the templates say of functions outside the tree: which allocate, release, lend or borrow."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.patterns import GLOB, LITERAL, Patterns
from valhalla_audit.templates.allocators import Accessor, Allocator, Format, Nonnull, Releaser
from valhalla_audit.templates.schema import Template

NEW = "new"
NEW_ARRAY = "new[]"
HOST_FAMILIES = frozenset({"c", "c-aligned", NEW, NEW_ARRAY})

_COMMON_METHODS = frozenset({"open", "close", "accept", "socket"})
_WILDCARD = re.compile(r"[*?\[]")

Table = TypeVar("Table", Allocator, Releaser, Accessor, Format, Nonnull)


class ByName(Generic[Table]):
    """One kind of a template's tables, such as the allocators, by the last part of each name. A later table wins."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self.named: dict[str, list[tuple[str, Table]]] = defaultdict(list)
        for table in tables:
            for name in table.names:
                self.named[name.rpartition("::")[2]].insert(0, (name, table))

    def of(self, reading: Reading, call: ir.Call) -> Table | None:
        """The table that describes a call; None if there is none, or the callee only shares its name."""
        rivals = self.named.get(ir.called_name(call))
        if not rivals or _may_be_inherited(reading, call):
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


def _may_be_inherited(reading: Reading, call: ir.Call) -> bool:
    """In a class whose base is outside the tree, a plain `open(...)` may well be a method."""
    is_common = isinstance(call.callee, ir.Name) and call.callee.spelled in _COMMON_METHODS
    return is_common and reading.this is not None and any(not b.cls for b in reading.cpp.names.ancestors(reading.this))


class Outside:
    """The templates' memory and GIL settings, arranged for look-up.

    A *family* is a set of allocators and releasers that belong together, as `malloc` and `free` do. `counted` has the
    families whose objects are reference-counted. A *borrower* uses a pointer without keeping or releasing it.
    """

    def __init__(self, settings: Template) -> None:
        memory = settings.memory
        self.allocators = ByName(settings.allocator)
        self.releasers = ByName(settings.releaser)
        self.accessors = ByName(settings.accessor)
        self.formats = ByName(settings.format)
        self.nonnull = ByName(settings.nonnull)
        self.gil = settings.gil
        self.success = frozenset(memory.success)
        self.casts = frozenset({"move", "forward", "ref", "cref", "as_const", *memory.casts})
        self.exits = frozenset(memory.exits)
        self.raisers = frozenset(memory.raisers)
        self.retainers = frozenset(memory.retainers)
        self.error_tests = frozenset(memory.error_tests)
        self.singletons = frozenset(memory.singletons)
        self.counted = frozenset(each.family for each in settings.allocator if each.acquires is not None)
        self.by_address = frozenset(each.family for each in settings.releaser if each.by_address)
        self.pointers = HOST_FAMILIES | {each.family for each in settings.allocator if each.fails != "never"}
        self._releasers = settings.releaser
        self._releasing: dict[str, tuple[tuple[str, ...], re.Pattern[bytes]]] = {}
        self._owners = frozenset(name.rpartition("::")[2] for name in memory.owners)
        self._guesses = Patterns(filter(_WILDCARD.search, memory.borrowers), GLOB)
        self._failures = Patterns(memory.failure, GLOB)
        tabled = (*self.allocators.named, *self.releasers.named, *self.accessors.named, *self.formats.named)
        self._listed = frozenset((*memory.borrowers, *memory.retainers, *memory.raisers, *memory.exits, *tabled))

    def is_listed(self, name: str) -> bool:
        """Whether a template gives this very name. Such a function does nothing with a pointer but what tables say."""
        return name.removeprefix("std::") in self._listed

    def may_borrow(self, name: str) -> bool:
        """Whether a pattern takes a function for a borrower."""
        return name.removeprefix("std::") in self._guesses

    def is_failure(self, name: str) -> bool:
        return name in self._failures

    def is_owner(self, of: Type | None) -> bool:
        return of is not None and not of.pointers and of.last in self._owners

    def releasing(self, family: str) -> tuple[tuple[str, ...], re.Pattern[bytes]]:
        """The words that make a function worth reading first in a search for a release, and what follows one."""
        if family not in self._releasing:
            names = (
                name for each in self._releasers if each.family == family and not each.later for name in each.names
            )
            words = tuple(dict.fromkeys(("delete", "free", *(name.rpartition("::")[2] for name in names))))
            either = b"|".join(re.escape(word.encode()) for word in ("Free", *words))
            self._releasing[family] = words, re.compile(rb"(?:%s)([^;]*)" % either)
        return self._releasing[family]


def family_of(node: ir.New) -> str:
    """The family of a `new`; empty for a placement `new`, which allocates nothing."""
    if any(not (isinstance(each, ir.Name) and each.last == "nothrow") for each in node.placement):
        return ""
    return NEW_ARRAY if node.size else NEW
