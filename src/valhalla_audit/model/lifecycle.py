"""What becomes of each allocation."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.anchors import Step

Fate = Literal["released", "owned", "returned", "leak-on-path", "leak", "unknown"]
Stage = Literal["create", "allocate", "release"]

LEAKS = frozenset({"leak", "leak-on-path"})


class Allocation(Struct, frozen=True, kw_only=True):
    """A row of `lifecycle.csv`. `api` is an allocator, or a function of the tree that allocates for its caller.

    `steps` prove the verdict: for a leak they are its path, and for `unknown` the last says what is in doubt.
    """

    path: str
    line: int
    function: str
    api: str
    verdict: Fate
    release_path: str = ""
    release_line: int = 0
    owner: str = ""
    condition: str = ""
    family: str = ""
    pointer: str = ""
    size: str = ""
    release_api: str = ""
    steps: tuple[Step, ...] = ()


class Episode(Struct, frozen=True, kw_only=True):
    """One chain in a subject's life, from `start` to `end`.

    It has no `end` when no chain was found, or when a step says that the search ended at its limit.
    """

    subject: str
    stage: Stage
    start: str
    end: str = ""
    steps: tuple[Step, ...] = ()


class Lifecycle(Struct, frozen=True, kw_only=True):
    """Everything under `memory_lifecycle/`."""

    allocations: list[Allocation] = []
    episodes: list[Episode] = []
