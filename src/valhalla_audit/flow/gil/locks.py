"""Recognise the code that moves Python's global interpreter lock, and the code that needs it."""

from __future__ import annotations

import re
from collections.abc import Mapping

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.cpython import OBJECT
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import file_spells
from valhalla_audit.model.patterns import GLOB, Patterns

_CALL_GUARD = "call_guard"  # of pybind11 and nanobind: its guards are made around the bound function


class Locks:
    """What the templates and the tree say of the lock. A *change* is 1 to take it, and -1 to give it up.

    `wrappers` are the tree's own functions and classes that exist to do either, each with its change.
    """

    def __init__(self, analysis: Analysis, wrappers: Mapping[str, int]) -> None:
        rules = analysis.outside.gil
        self.analysis = analysis
        self.memo = analysis.memo
        self.wrappers = wrappers
        self.changes = dict.fromkeys(rules.releases, -1) | dict.fromkeys(rules.acquires + rules.restores, 1)
        self.restores = frozenset(rules.restores)
        self.tests = frozenset(rules.tests)
        self.words = {*self.changes, *self.tests, *wrappers}
        self._rules = rules
        self._needs, self._exempt = Patterns(rules.needs, GLOB), Patterns(rules.exempt, GLOB)
        spaces = b"".join(rb"|\b%b::" % re.escape(each.encode()) for each in rules.namespaces)
        self._python = re.compile(rb"Py[A-Z_]" + spaces)

    def changes_in(self, routine: Routine) -> list[tuple[str, int]]:
        """The names by which a routine moves the lock, in source order, each with its direction."""
        return self._changes_in(routine)

    @memoised("fact", [])
    def _changes_in(self, routine: Routine) -> list[tuple[str, int]]:
        nodes = (
            each for each in ir.walk(routine.block, lambdas=False) if isinstance(each, ir.Name | ir.Declare | ir.Member)
        )
        names = (
            each.last
            if isinstance(each, ir.Name)
            else each.name
            if isinstance(each, ir.Member)
            else type_name(each.type).last.name
            for each in nodes
        )
        return [(name, change) for name in names if (change := self.changes.get(name) or self.wrappers.get(name))]

    @memoised("fact", frozenset())
    def acting(self, routine: Routine) -> frozenset[str]:
        """The names through which a routine runs other code: of what it calls, and of its locals that are objects."""
        nodes = list(ir.walk(routine.block, lambdas=False))
        called = (ir.called_name(each) for each in nodes if isinstance(each, ir.Call))
        declared = (each for each in nodes if isinstance(each, ir.Declare) and "*" not in each.type)
        return frozenset(
            (
                *called,
                *(each.name for each in declared if not each.type.islower() or "::" in each.type or "gil" in each.type),
            )
        )

    def is_touched(self, routine: Routine) -> bool:
        return bool(self.changes_in(routine))

    def is_scoped(self, name: str) -> bool:
        """Whether a listed name is that of a guard, or of one end of a block."""
        return name in self.restores or name.islower()

    def guard(self, reading: Reading, local: ir.Declare, name: str) -> int:
        """What a local of the class with this name does to the lock while it lives; 0 when it is no guard."""
        if name in self.changes:
            return self.changes[name] if name.islower() else 0
        of = reading.type_of(local) if name in self.wrappers else None
        return self.wrappers[name] if of and of.cls and of.last == name and not local.arguments else 0

    def is_object(self, qualified: str) -> bool:
        space, _, name = qualified.rpartition("::")
        return space in self._rules.namespaces and name in self._rules.objects

    def names_object(self, spelled: str) -> bool:
        return OBJECT in spelled or type_name(spelled).plain.partition("::")[0] in self._rules.namespaces

    def needs(self, reading: Reading, call: ir.Call) -> frozenset[Reason] | None:
        """For a call that needs the lock, the reasons to doubt that; None for any other."""
        callee, name, rules = call.callee, ir.called_name(call), self._rules
        if isinstance(callee, ir.Member) or (isinstance(callee, ir.Name) and callee.local):
            of = reading.type_of(callee.base if isinstance(callee, ir.Member) else callee)
            is_handle = of is not None and not of.pointers and self.is_object(of.name.replace("::handle", "::object"))
            return frozenset() if is_handle and (isinstance(callee, ir.Name) or name in rules.calls) else None
        if not isinstance(callee, ir.Name):
            return None
        if self.is_object(callee.text) or (callee.text.partition("::")[0] in rules.namespaces and name in rules.calls):
            return frozenset() if call.arguments or name != "object" else None
        if name not in self._needs or name in self._exempt or callee.text != name:
            return None
        if self.analysis.outside.is_listed(name) or name in self.analysis.outside.error_tests:
            return frozenset()
        return None if reading.select(call).functions or name[-1].isupper() else frozenset({Reason.PATTERN})

    def may_use_python(self, function: Function) -> bool:
        return self._uses_python(function.path)

    @memoised("fact", False)
    def _uses_python(self, path: str) -> bool:
        return file_spells(self.analysis.cpp, path, self._python)

    def runs_unlocked(self, node: ir.Call | ir.Declare) -> str:
        """Why the functions that a call is given will run without the lock; empty when they need not."""
        name = type_name(node.type).plain if isinstance(node, ir.Declare) else ""
        name = node.callee.text if isinstance(node, ir.Call) and isinstance(node.callee, ir.Name) else name
        if name.removeprefix("std::") in self._rules.threads:
            return f"`{name}` starts a thread, which does not hold the GIL"
        for each in node.arguments or ():
            guards = each.callee.spelled if isinstance(each, ir.Call) and isinstance(each.callee, ir.Name) else ""
            guards = each.type if isinstance(each, ir.Braces) else guards
            if _CALL_GUARD in guards and sum(self.changes.get(word, 0) for word in re.findall(r"\w+", guards)) < 0:
                return f"`{_CALL_GUARD}` gives up the GIL around the bound function"
        return ""
