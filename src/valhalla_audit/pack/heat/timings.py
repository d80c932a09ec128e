"""What a profiler measured, whichever file it came in."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Kind = Literal["operator", "kernel", "python"]
Side = Literal["host", "device", ""]

LONGEST_TIME = 1e18  # microseconds; no sum of such times overflows
_INSTANCE = re.compile(r"-op\d+$")


class ProfileError(ValueError):
    """Why a file cannot be read, in words that follow its name."""


class Timing(Struct, kw_only=True):
    """All the runs of one thing, in microseconds. `own` leaves out the nested runs of others of its kind.

    `side` says where an operator ran, if the file does. Processes may time the same work, so they are never added up.
    """

    name: str
    kind: Kind = "operator"
    side: Side = ""
    process: str = ""
    calls: int
    total: float
    own: float


class Profile(Struct, frozen=True):
    """`reading` says how the file was understood."""

    file_name: str
    digest: str
    reading: str
    timings: list[Timing]


def operator_of(name: str) -> str:
    """`Default/net/MatMul-op3` is one use of the operator `MatMul`."""
    return _INSTANCE.sub("", name.rpartition("/")[2]) if _INSTANCE.search(name) else name


def merged(timings: Iterable[Timing]) -> list[Timing]:
    """One timing for each thing, the longest first."""
    sums: dict[tuple[str, str, str, str], Timing] = {}
    for timing in timings:
        known = sums.setdefault((timing.name, timing.kind, timing.side, timing.process), timing)
        if known is not timing:
            known.calls += timing.calls
            known.total += timing.total
            known.own += timing.own
    return sorted(sums.values(), key=lambda timing: (-timing.total, timing.name))
