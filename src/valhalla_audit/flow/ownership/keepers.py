"""Who releases what a field or a global holds: read every function that mentions it, with the block in it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.exploration import Quest, is_given_up
from valhalla_audit.flow.ownership.state import RELEASES, TAKES, Release, State
from valhalla_audit.flow.ownership.values import ELEMENT, WATCHED, Held, Location, Part
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.model.anchors import Step

MAX_FILES = 40


class Keeping(Struct, frozen=True):
    """`never` means that all the code which can reach the variable was read, and none releases it or passes it on."""

    verdict: Literal["released", "passed on", "never"]
    owner: str
    steps: tuple[Step, ...] = ()
    release: Release | None = None


def variables_on(at: Location) -> Iterator[tuple[Variable, Location]]:
    """The fields and the global that a location goes through, innermost first, each with the steps after it."""
    for position, step in reversed(list(enumerate(at))):
        found = step.reading.find(step.node).variables if isinstance(step, Part) and step != ELEMENT else [step]
        if found and isinstance(found[0], Variable):
            yield found[0], at[position + 1 :]


def keeping(analysis: Analysis, at: Location, held: Held, family: str, moves: int = 0) -> Keeping | None:
    """None when no declaration is known for the location."""
    found = []
    for variable, rest in variables_on(at):
        search = _Search(analysis, variable, {(WATCHED, *rest): held}, family, moves)
        found.append(analysis.sources.memo((variable, rest, held, family, moves), search.run))
        if found[-1].verdict == "released":
            return found[-1]
    # The object around a field matters only for a release that the field's own search could not see.
    return found[0] if found else None


class _Search:
    def __init__(self, analysis: Analysis, variable: Variable, cells: dict[Location, Held], family: str, moves: int):
        self._analysis = analysis
        self._cpp = analysis.cpp
        self._variable = variable
        self._cells = cells
        self._family = family
        self._moves = moves
        self._effort = analysis.effort(family)
        self._name = analysis.cpp.symbol(variable).name
        self._owner = analysis.cpp.names.owner(variable)
        self._doubt: Step | None = None
        self._mismatch: Keeping | None = None  # a release by another family
        self._naming = re.compile(rb"%s\b" % re.escape(variable.name.encode()))

    def run(self) -> Keeping:
        seen: set[Function] = set()
        self._analysis.sources.read(self._variable.path)
        for paths in self._circles():
            functions = self._analysis.sources.mentioning(paths, self._variable.name)
            for function in sorted((each for each in functions if each not in seen), key=self._likelihood):
                seen.add(function)
                if len(seen) > (self._effort.keepers_in_doubt if self._doubt else self._effort.keepers):
                    self._give_up("too many functions mention")
                    break
                if found := self._read(function):
                    return found
            if any(self._variable.name in each.body for path in paths for each in self._cpp.index.cpp(path).defines):
                self._give_up("a macro mentions")
        if not self._is_raw():
            self._give_up("its type may release or share what is in")
        if self._mismatch:
            return self._mismatch
        return Keeping("passed on", self._name, (self._doubt,)) if self._doubt else Keeping("never", self._name)

    def _is_raw(self) -> bool:
        """Whether the variable is a pointer or a handle, or a container of them."""
        names, variable = self._cpp.names, self._variable
        of = names.type(variable.type, names.where(variable))
        while standard.is_container(of) and of.arguments:
            of = standard.subscript(of) or of.arguments[0]
        is_direct = list(self._cells) == [(WATCHED,)] and not type_name(variable.type).reference
        return is_direct and bool(of.pointers or (of.kind == "external" and not of.arguments))

    def _give_up(self, why: str) -> None:
        self._doubt = self._doubt or Step(self._variable.path, self._variable.line, f"{why} `{self._name}`")

    def _circles(self) -> Iterator[list[str]]:
        """The files of the destructor, where the answer usually is, and then all that may use the variable."""
        cpp, variable, sources = self._cpp, self._variable, self._analysis.sources
        cls = self._owner.cls if self._owner else None
        if cls:
            for destructor in cpp.catalogue.members(cls, f"~{cls.name}"):
                sources.define(destructor.name, destructor)
                defined = cpp.definitions.of(destructor) if isinstance(destructor, Function) else []
                yield list(dict.fromkeys(each.path for each in defined))
        paths = sources.files_using(variable)
        if cls and len(paths) > 1:
            # Other classes have fields of the same name.
            paths = [path for path in paths if cpp.includes.sees(path, cls.path)]
        if len(paths) > MAX_FILES:
            self._give_up("too many files mention")
            paths = cpp.nearness.nearest(variable.path, paths, str)[:MAX_FILES]
        yield paths

    def _likelihood(self, function: Function) -> tuple[bool, bool, bool]:
        """Only the order of the search depends on these guesses. A search that stops early proves nothing."""
        owner = (
            self._cpp.names.owner(function)
            if (self._owner and function.has(Trait.MEMBER)) or function.qualifier
            else None
        )
        is_own = owner is not None and self._owner is not None and owner.cls is self._owner.cls
        code = self._cpp.bodies.text(function.path, function.body) if function.body else b""
        may_release = any(map(self._naming.search, self._analysis.families.releasing.findall(code)))
        return not may_release, not (is_own and function.name.startswith("~")), not is_own

    def _is_meant(self, reading: Reading, node: ir.Node) -> bool:
        """Whether a node may be the variable. Where the type of its object is not known, that is a doubt."""
        name = node.name if isinstance(node, ir.Member) else node.last if isinstance(node, ir.Name) else ""
        if name != self._variable.name or not isinstance(node, ir.Expression):
            return False
        if isinstance(node, ir.Member) and not ((of := reading.receiver(node)) and of.kind != "dependent"):
            self._doubt = self._doubt or Step(reading.body.path, node.line, f"this may be `{self._name}`")
        return any(qualified(each) == qualified(self._variable) for each in reading.find(node).variables)

    def _read(self, function: Function) -> Keeping | None:
        reading = self._cpp.reading(function)
        if reading.body.whole and not any(self._is_meant(reading, node) for node in reading.nodes):
            return None
        quest = Quest(self._family, watched=self._variable, coarse=True)
        outcomes = self._analysis.explore(self._analysis.routine(reading), State(dict(self._cells), "live"), quest)
        name = self._cpp.symbol(function).name
        if outcomes is None or not reading.body.whole:
            self._doubt = self._doubt or Step(function.path, function.line, f"`{name}` could not be followed")
        states = [outcome.state for outcome in outcomes or ()]
        for state in states:
            if is_given_up(state):
                last = [event.step for event in state.events() if event.note.endswith((RELEASES, TAKES))][:1]
                steps = (Step(function.path, function.line, f"`{name}` gives up what `{self._name}` holds"), *last)
                found = Keeping("released", self._name, steps, state.release)
                if not state.release or state.release.family == self._family:
                    return found
                self._mismatch = self._mismatch or found
        for state in states:
            self._doubt = self._doubt or state.doubt or next(iter(state.lent), None)
            for at in (at for at in state.holders() if at[0] != WATCHED):
                held = state.cells[at]
                is_followed = self._moves < self._effort.moves
                moved = (
                    keeping(self._analysis, at, held, self._family, self._moves + 1)
                    if is_followed and isinstance(held, Held)
                    else None
                )
                step = Step(function.path, function.line, f"`{name}` passes on what `{self._name}` holds")
                if moved and moved.verdict == "released":
                    return Keeping("released", self._name, (step, *moved.steps), moved.release)
                if not moved or moved.verdict != "never":
                    self._doubt = self._doubt or step
        return None
