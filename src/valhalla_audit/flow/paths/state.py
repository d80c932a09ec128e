"""What is known at one point of one path: where the followed pointer is, and the values that decide later branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.flow.graph import Scoped
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.values import (
    BUNDLED,
    COMPILED,
    ELEMENT,
    HEAP,
    INSIDE,
    TARGET,
    TESTED,
    Address,
    Copy,
    Held,
    Interior,
    Known,
    Location,
    ScopeGuard,
    Value,
    name_of,
    starts_with,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.text import shortened

EventKind = Literal[
    "step", "branch", "jump", "exit", "discard", "disposal", "overwrite"
]  # a disposal releases the block, or takes it over

BEFORE = ""  # the phase of a path that has not met its query's origin; each query names its others
MAX_BRANCHES = 8  # that a path shows

_WIDTH = 100
_STANDING = (Held, Interior, ScopeGuard)
_LEADING = (Copy, Address)


class Event(Struct, frozen=True, eq=False):
    """A step of a path, linked to the one before. `about` is spelled into the note only if the path is ever shown."""

    previous: Event | None
    path: str
    line: int
    note: str
    about: ir.Expression | None = None
    kind: EventKind = "step"

    @property
    def is_branch(self) -> bool:
        return self.kind in ("branch", "jump")

    @property
    def step(self) -> Step:
        return Step(self.path, self.line, self.note.format(quoted(self.about)) if self.about else self.note)


def quoted(node: ir.Expression) -> str:
    return f"`{shortened(spell(node), _WIDTH)}`"


class State(Struct, eq=False):
    """What is known on one path. A kind of bug adds the fields of its own state machine.

    `cells` has the values, by location. `phase` is the state machine's state, and `trail` the path's last step.
    """

    cells: dict[Location, Value] = {}
    phase: str = BEFORE
    doubt: Step | None = None  # something was not understood, so the path proves nothing
    reasons: frozenset[Reason] = frozenset()
    abrupt: bool = False  # the body is being left before its end
    forgotten: frozenset[Location] = frozenset()  # where values were known until paths were merged
    trail: Event | None = None

    def fork(self) -> Self:
        return replace(self, cells=self.cells.copy())

    @property
    def stage(self) -> object:
        """Where the state machine stands. A call that moves it is taken not to throw."""
        return self.phase

    def standing(self) -> tuple[object, ...]:
        """The key by which states are merged: only those that are equal in it may be."""
        cells = frozenset([each for each in self.cells.items() if type(each[1]) in _STANDING])
        return self.stage, cells, not self.doubt, not self.reasons

    def minds_end_of(self, ending: Sequence[Scoped]) -> bool:
        """Whether anything can change when these go out of scope."""
        roots = {at[0] for at in self.cells}
        roots.update(each.location[0] for each in self.cells.values() if type(each) is Copy)
        return not roots.isdisjoint(ending) or ir.Defer in map(type, ending)

    def steps(self, with_branches: bool = True) -> tuple[Step, ...]:
        """The path as it is shown."""
        events = self.events()
        shown = [event for event in events if event.is_branch][-MAX_BRANCHES:] if with_branches else []
        return tuple(dict.fromkeys(event.step for event in events if not event.is_branch or event in shown))

    def events(self) -> list[Event]:
        found, event = [], self.trail
        while event:
            found.append(event)
            event = event.previous
        return found[::-1]

    @property
    def condition(self) -> str:
        known = self.cells.get((COMPILED,))
        return known.name if isinstance(known, Known) else ""

    def holders(self, under: Location = ()) -> list[Location]:
        """The locations that hold the followed pointer: all, or those that start with `under`."""
        if not under:
            return [at for at, value in self.cells.items() if type(value) is Held]
        size = len(under)
        return [at for at, value in self.cells.items() if type(value) is Held and at[:size] == under]

    def interiors(self) -> list[Location]:
        """The locations that hold an `Interior` pointer."""
        return [at for at, value in self.cells.items() if value is Interior.POINTER]

    def carries(self, value: Value) -> bool:
        """Whether the pointer can be got from a value."""
        if isinstance(value, Address) and isinstance(inner := self.cells.get(value.location), Copy):
            value = inner
        return bool(self.holders(value.location)) if isinstance(value, Copy | Address) else isinstance(value, Held)

    def words(self) -> set[str]:
        """The identifiers through which code can reach the pointer."""
        holders = self.holders()
        words = {name_of(step) for at in holders for step in at}
        for at, value in self.cells.items() if holders else ():
            if type(value) in _LEADING and self.carries(value):
                words.update(map(name_of, at))
        words.update(name_of(at[-1]) for at in self.interiors())
        return words

    def read(self, at: Location) -> Value:
        value = self.cells.get(at)
        if value is not None and not (isinstance(value, Known) and value.assumed):
            return value
        if at[0] == BUNDLED or any(self.cells.get(at[:size]) is Held.BUNDLE for size in range(1, len(at))):
            return Held.BUNDLE
        if at[-1] == ELEMENT and isinstance(self.cells.get(self.target(self.read(at[:-1])) or ()), Held):
            return Held.BUNDLE
        return Copy(at)

    def resolved(self, value: Value) -> Value:
        """A value, with what the branches taken have shown of it if it is a `Copy`."""
        return self.cells.get(value.location) if isinstance(value, Copy) else value

    @staticmethod
    def target(value: Value) -> Location | None:
        """What a value points to."""
        if isinstance(value, Held):
            return (BUNDLED,) if value is Held.BUNDLE else (INSIDE,)
        if isinstance(value, Copy):
            return (*value.location, TARGET)
        return value.location if isinstance(value, Address) else None

    def write(self, at: Location, value: Value) -> None:
        """Store a value. All elements of an array are one location, so a write there never displaces a pointer."""
        source = value.location if isinstance(value, Copy) else None
        if source == at or at[0] == BUNDLED:
            return
        parts = [(each[len(source) :], self.cells[each]) for each in self.holders(source)] if source else []
        if ELEMENT in at:
            value = value if isinstance(value, Held) else None
        else:
            self.forget(at)
        if at[0] == INSIDE and isinstance(value, Held):
            return
        self.cells.update({at + rest: held for rest, held in parts if TARGET not in rest and at[0] != INSIDE})
        if value is not None and not (source and starts_with(source, at)):
            self.cells[at] = value

    def forget(self, at: Location) -> None:
        """A location is overwritten, or its life ends. What it pointed to lives on."""
        size, word, cells = len(at), name_of(at[-1]), self.cells
        if at in self.forgotten:
            self.forgotten -= {at}
        gone = [each for each in cells if each[:size] == at or (each[0] == TESTED and word in each[2:])]
        copies = {
            each: value.location
            for each, value in cells.items()
            if isinstance(value, Copy) and value.location[:size] == at and each not in gone
        }
        for each in copies:
            del cells[each]
        for each in gone:
            value = cells.pop(each)
            successors = [
                successor + each[len(source) :] for successor, source in copies.items() if starts_with(each, source)
            ]
            if isinstance(value, Held) and (TARGET in each[size:] or ELEMENT in each[size:]):
                cells[successors[0] if successors else (HEAP, *each[1:])] = value
            elif isinstance(value, Known):
                cells.update(dict.fromkeys(successors, value))

    def keep(self, is_wanted: Callable[[Location], bool], keeps_last: bool) -> None:
        """Drop what nothing later asks about, so that paths which differ only there become one.

        With `keeps_last`, the oldest pointer to the block stays, to show where the block is lost.
        """
        for at in self.holders()[keeps_last:]:
            is_local = len(at) == 1 and isinstance(at[0], ir.Declare) and not at[0].static
            if is_local and self.cells[at] is not Held.OWNER and not is_wanted(at) and not self._is_pointed_to(at):
                del self.cells[at]
        unwanted = [
            at for at, value in self.cells.items() if type(value) not in (Held, ScopeGuard) and not is_wanted(at)
        ]
        if unwanted:
            copied = {v.location for at, v in self.cells.items() if isinstance(v, Copy) and at not in unwanted}
            for at in unwanted:
                if at not in copied and not self.carries(self.cells[at]):
                    del self.cells[at]

    def _is_pointed_to(self, at: Location) -> bool:
        return Address(at) in self.cells.values()


S = TypeVar("S", bound=State)
