"""What becomes of each allocation."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.anchors import Step

Fate = Literal["released", "owned", "returned", "leak-on-path", "leak", "unknown"]


class Allocation(Struct, frozen=True, kw_only=True):
    """A row of `lifecycle.csv`."""

    path: str
    line: int
    function: str
    api: str
    verdict: Fate
    release_path: str = ""
    release_line: int = 0
    owner: str = ""
    condition: str = ""
    steps: tuple[Step, ...] = ()


class Lifecycle(Struct, frozen=True, kw_only=True):
    """Everything under `memory_lifecycle/`."""

    allocations: list[Allocation] = []
