"""What `verify` concludes."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.text import counted
from valhalla_audit.pack.levels import Status

Movement = Literal["unchanged", "moved", "changed", "gone"]


class Problem(Struct, frozen=True):
    """Something wrong in a file of the pack. `row` is a spreadsheet's row, a JSON list's item or a line; 0 for none."""

    file: str
    message: str
    row: int = 0


class Level(Struct, frozen=True):
    """One of the four levels: integrity, witnesses, anchors or rerun."""

    name: str
    status: Status
    summary: str
    problems: list[Problem] = []


class Shift(Struct, frozen=True):
    """What became of an anchor in newer source. The new place is empty when it is gone."""

    path: str
    line: int
    excerpt: str
    status: Movement
    new_path: str = ""
    new_line: int = 0
    new_excerpt: str = ""


class BrokenChain(Struct, frozen=True):
    """An entry whose chain the newer source no longer supports."""

    entry: str
    reasons: list[str]


class Drift(Struct, frozen=True):
    anchors: list[Shift]
    broken_chains: list[BrokenChain]


class Verification(Struct, frozen=True, kw_only=True):
    """`verdict` is `not checked` when nothing failed, but a check that was asked for could not be made."""

    verdict: Status
    levels: list[Level]
    notes: list[str]
    drift: Drift | None = None

    @property
    def ok(self) -> bool:
        return self.verdict == "passed"

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "not checked": 3}[self.verdict]


def judged(name: str, problems: list[Problem], when_passed: str) -> Level:
    if problems:
        return Level(name, "failed", counted(len(problems), "problem"), problems)
    return Level(name, "passed", when_passed)
