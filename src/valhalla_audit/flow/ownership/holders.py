"""Who releases what a field or a global holds: read every function that mentions it, with the block in it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp.schema import Class, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.ownership.query import BlockQuery, counting_of
from valhalla_audit.flow.ownership.state import LIVE, BlockState, Release
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.values import ELEMENT, WATCHED, Held, Location, Selector, meanings
from valhalla_audit.flow.sources import local_of, sources_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.users import means, users
from valhalla_audit.link.cpp.words import Holder, any_of, code_of, holders_in
from valhalla_audit.link.cpp.writes import Named, variable_name
from valhalla_audit.model.anchors import Step

MAX_HOLDERS = 30  # functions that refer to one variable
MAX_HOLDERS_IN_DOUBT = 8  # the same, once no leak can be proved
MAX_MOVES = 1  # from one field to another


class Keeping(Struct, frozen=True):
    """What the tree does with the contents of the field or global `owner`.

    `never` means that all the code which can reach the variable was read, and none releases it or passes it on.
    """

    verdict: Literal["released", "passed on", "never"]
    owner: str
    steps: tuple[Step, ...] = ()
    release: Release | None = None


def variables_on(at: Location) -> Iterator[tuple[Variable, Location]]:
    """The fields and the global that a location goes through, innermost first, each with the steps after it."""
    for position, step in reversed(list(enumerate(at))):
        found = step.reading.find(step.node).variables if isinstance(step, Selector) and step != ELEMENT else [step]
        if found and isinstance(found[0], Variable):
            yield found[0], at[position + 1 :]


def keeping(analysis: Analysis, at: Location, held: Held, family: str, moves: int = 0) -> Keeping | None:
    """Whether any code releases what is stored at a location; None when no declaration is known for it."""
    found = []
    for variable, rest in variables_on(at):
        found.append(_keeping(analysis, variable, rest, meanings(rest), held, family, moves))
        if found[-1].verdict == "released":
            return found[-1]
    # The object around a field matters only for a release that the field's own search could not see.
    return found[0] if found else None


def destroyer(analysis: Analysis, at: Location) -> Step | None:
    """The function that ends the life of the object which has a field, and so should release what the field holds."""
    field = next((variable for variable, _ in variables_on(at)), None)
    owner = analysis.cpp.names.owner(field) if field else None
    function = _destroyer(analysis, owner.cls) if owner and owner.cls else None
    if field is None or function is None:
        return None
    return Step(function.path, function.line, f"`{function.name}` ends the object, and leaves `{field.name}` alone")


@memoised("fact", None)
def _destroyer(analysis: Analysis, cls: Class) -> Function | None:
    """A class's destructor, or a function that takes nothing but a pointer to such an object, and frees it."""
    cpp = analysis.cpp
    for declared in cpp.catalogue.members(cls, f"~{cls.name}"):
        return next(iter(cpp.definitions.of(declared)), None) if isinstance(declared, Function) else None
    for path in cpp.catalogue.mentioning(cls.name)[:MAX_HOLDERS]:
        for function in (each for each in cpp.catalogue.definitions(path) if cls.name in each.parameters):
            reading = cpp.reading(function) if len(parameters(function.parameters)) == 1 else None
            only = reading.body.parameters[0] if reading else None
            of = reading.type_of(only) if reading and only else None
            for call in sources_of(analysis, reading).calls if reading and of and of.cls is cls else ():
                table = reading and analysis.outside.releasers.of(reading, call)
                is_freed = (
                    table and not table.later and (table.destroys or table.family not in analysis.outside.counted)
                )
                if is_freed and only in map(local_of, call.arguments):
                    return function
    return None


@memoised("fact", None)
def _keeping(
    analysis: Analysis, variable: Variable, rest: Location, _: object, held: Held, family: str, moves: int
) -> Keeping:
    return _Search(analysis, variable, {(WATCHED, *rest): held}, family, moves).run()


class _Search:
    def __init__(self, analysis: Analysis, variable: Variable, cells: dict[Location, Held], family: str, moves: int):
        self._analysis = analysis
        self._cpp = analysis.cpp
        self._variable = variable
        self._cells = cells
        self._family = family
        self._moves = moves
        self._name = analysis.cpp.symbol(variable).name
        self._owner = analysis.cpp.names.owner(variable)
        self._doubt: Step | None = None
        self._mismatch: Keeping | None = None  # a release by another family
        self._naming = any_of(variable.name)
        self._releasing_words, self._releasing = analysis.outside.releasing(family)

    def run(self) -> Keeping:
        seen: set[Holder] = set()
        for holder in self._candidates():
            if holder in seen or not self._refers(holder):
                continue
            seen.add(holder)
            if len(seen) > (MAX_HOLDERS_IN_DOUBT if self._doubt else MAX_HOLDERS):
                self._give_up("too many functions use")
                break
            if isinstance(holder, Variable):
                self._doubt = self._doubt or Step(holder.path, holder.line, f"this initialiser uses `{self._name}`")
            elif found := self._read(holder):
                return found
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

    def _candidates(self) -> Iterator[Holder]:
        """The destructor's files, where the answer usually is; then the code that releases something; then the rest."""
        cpp = self._cpp
        cls = self._owner.cls if self._owner else None
        declared = cpp.catalogue.members(cls, f"~{cls.name}") if cls else []
        defined = (each for fact in declared if isinstance(fact, Function) for each in cpp.definitions.of(fact))
        for path in dict.fromkeys(each.path for each in defined):
            yield from sorted(holders_in(cpp, path, self._naming), key=self._likelihood)
        releasing = users(cpp, self._variable, having=self._releasing_words)
        yield from (each for each in releasing if not isinstance(each, Step) and self._may_release(each))
        for _, found in groupby(users(cpp, self._variable), lambda each: each.path):
            holders = []
            for each in found:
                if isinstance(each, Step):
                    self._doubt = self._doubt or each
                else:
                    holders.append(each)
            yield from sorted(holders, key=self._likelihood)

    def _may_release(self, holder: Holder) -> bool:
        return any(map(self._naming.search, self._releasing.findall(code_of(self._cpp, holder))))

    def _likelihood(self, function: Holder) -> tuple[bool, bool, bool]:
        """Only the order of the search depends on these guesses. A search that stops early proves nothing."""
        owner = (
            self._cpp.names.owner(function)
            if (self._owner and function.has(Trait.MEMBER)) or function.qualifier
            else None
        )
        is_own = owner is not None and self._owner is not None and owner.cls is self._owner.cls
        return not self._may_release(function), not (is_own and function.name.startswith("~")), not is_own

    def _refers(self, holder: Holder) -> bool:
        """Where the class of an object is not known, so that its field may be the variable, that is a doubt."""
        reading, variable = self._cpp.reading(holder), self._variable
        named = (node for node in reading.nodes if isinstance(node, Named) and variable_name(node) == variable.name)
        answers = {means(reading, node, variable): node for node in reversed(list(named))}
        if None in answers:
            self._doubt = self._doubt or Step(holder.path, answers[None].line, f"this may be `{self._name}`")
        return not reading.body.whole or True in answers or None in answers

    def _read(self, function: Function) -> Keeping | None:
        reading = self._cpp.reading(function)
        analysis, family = self._analysis, self._family
        query = BlockQuery(family=family, counting=counting_of(analysis, family), watched=self._variable, coarse=True)
        paths = analysis.explore(analysis.routine(reading), BlockState(dict(self._cells), LIVE), query)
        name = self._cpp.symbol(function).name
        if not paths.is_whole or not reading.body.whole:
            self._doubt = self._doubt or Step(function.path, function.line, f"`{name}` could not be followed")
        states = [outcome.state for outcome in paths.outcomes]
        for state in states:
            if state.is_given_up:
                last = [event.step for event in state.events() if event.kind == "disposal"][:1]
                steps = (Step(function.path, function.line, f"`{name}` gives up what `{self._name}` holds"), *last)
                found = Keeping("released", self._name, steps, state.release)
                if not state.release or state.release.family == self._family:
                    return found
                self._mismatch = self._mismatch or found
        for state in states:
            self._doubt = self._doubt or state.doubt or next((each.step for each in state.lent), None)
            for at in (at for at in state.holders() if at[0] != WATCHED):
                held = state.cells[at]
                is_followed = self._moves < MAX_MOVES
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
