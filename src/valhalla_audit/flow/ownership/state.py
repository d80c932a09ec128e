"""The state machine of one block: `live` from its allocation until it is `released`, or `kept` by an owner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Scoped
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.state import State
from valhalla_audit.flow.paths.values import TARGET, Location
from valhalla_audit.model.anchors import Step

LIVE = "live"
RELEASED = "released"
KEPT = "kept"

TAKES = "takes it over"

_UNUSUAL = frozenset({Reason.EXCEPTION, Reason.FAILED_RESIZE, Reason.SOMETIMES})


class Release(Struct, frozen=True):
    """Where the block was released, and by which function of which family."""

    path: str
    line: int
    api: str
    family: str


class Loan(Struct, frozen=True):
    """A call of code that was not read, with the pointer. `unlisted` names the callee when it is outside the tree."""

    step: Step
    unlisted: str = ""


class Misuse(Struct, frozen=True):
    """A release too many, or a use after the last. `line` is in the routine that is being explored."""

    kind: Literal["release", "use"]
    line: int


class BlockState(State, eq=False):
    """The state of the block on one path.

    A counted object is `live` while the followed code owns a reference to it, and `released` while it owns none.

    It then still exists if it is `shared`. Its `count` is below 0 after a borrowed reference has been given away.
    """

    release: Release | None = None
    owner: str = ""  # the smart pointer, the closure or the declared taker that has it
    misuse: Misuse | None = None
    count: int = 1
    shared: bool = False
    retained: bool = False  # a callee has left a reference of its own where its caller may drop it
    lent: tuple[Loan, ...] = ()
    exposed: bool = False  # code that was not read ran while it could reach the pointer
    displaced: bool = False  # a watched field has been given another value

    @property
    def stage(self) -> object:
        return self.phase, self.count

    def standing(self) -> tuple[object, ...]:
        return (
            *super().standing(),
            self.release,
            self.shared,
            self.retained,
            not self.lent,
            self.exposed,
            self.displaced,
        )

    def minds_end_of(self, ending: Sequence[Scoped]) -> bool:
        return super().minds_end_of(ending) or any(isinstance(each, ir.Declare) and each.cleanup for each in ending)

    @property
    def is_gone(self) -> bool:
        return self.phase == RELEASED and not self.shared

    @property
    def is_unusual(self) -> bool:
        """Whether the path rests on an exception, a failed resize or a callee that only sometimes keeps the block."""
        return not self.reasons.isdisjoint(_UNUSUAL)

    @property
    def is_given_up(self) -> bool:
        """Whether a watched field has parted with the block that it held when the function began."""
        return self.phase == KEPT or (self.phase == RELEASED and not self.displaced)


def is_local(at: Location) -> bool:
    """Whether a location ends with the function: it is a local, a part of one, or a temporary."""
    return isinstance(at[0], ir.Node) and TARGET not in at and not getattr(at[0], "static", False)
