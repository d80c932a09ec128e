"""Who hands out memory or handles, who takes them back, and who only borrows them.

A name without `::` means a function outside any class; `Pool::Take` means that method, in any namespace, and
`*::Take` any method of that name.
Arguments are counted from 0.
"""

from msgspec import Struct

from valhalla_audit.templates.rule_base import Position


class Allocator(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An `[[allocator]]` table. The pointer is the call's result, unless `out` or `acquires` says otherwise.

    out       the argument that receives the pointer, by address; the result is then a status, 0 for success
    acquires  the argument whose reference count goes up
    resizes   the argument that is released when the call succeeds
    size      the argument that gives the size
    """

    family: str
    names: tuple[str, ...]
    out: Position | None = None
    acquires: Position | None = None
    resizes: Position | None = None
    size: Position | None = None

    def __post_init__(self) -> None:
        if self.out is not None and self.acquires is not None:
            raise ValueError("an allocator has the key 'out' or the key 'acquires', not both")


class Releaser(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[releaser]]` table. With `later`, the call takes the pointer over, and its release is the callee's affair."""

    family: str
    names: tuple[str, ...]
    argument: Position = 0
    later: bool = False


class MemoryRules(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[memory]` table.

    success    constants that the tree may not define, and that stand for a status of 0
    failure    patterns of such constants that stand for any other status
    borrowers  functions, as patterns, that neither keep nor release the pointers that they are given
    casts      functions that give back their one argument, as another type
    owners     class templates that release the pointer that they are built from, as `std::unique_ptr` does
    """

    success: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()
    borrowers: tuple[str, ...] = ()
    casts: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()


class Subject(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[subject]]` table: a kind of object whose whole life is told. All names are as `trace` takes them.

    created    the Python callables that make one
    allocated  the functions that get its memory; each is followed to the allocators that it reaches
    released   the functions that give its memory up; each is followed to the releasers that it reaches
    families   the families of those allocators and releasers
    through    patterns of the only functions that are followed on the way
    pools      patterns of functions at which a chain also ends, because they serve from memory that they keep
    """

    id: str
    created: tuple[str, ...] = ()
    allocated: tuple[str, ...] = ()
    released: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    through: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
