"""Who hands out memory or handles, who takes them back, and who only borrows them.

A name without `::` means a function outside any class; `Pool::Take` means that method, in any namespace, and
`*::Take` any method of that name.
Arguments are counted from 0.
"""

from typing import Literal

from msgspec import Struct

from valhalla_audit.templates.rule_base import Position

Failure = Literal["never", "memory", "input", "absence"]
"""When a call gives null: if memory runs out, on input that it refuses, or if what it looks for is not there."""


class Allocator(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An `[[allocator]]` table. The pointer is the call's result, unless `out` or `acquires` says otherwise.

    out       the argument that receives the pointer, by address; the result is then a status
    status    that status on success
    acquires  the argument whose reference count goes up
    resizes   the argument that is released when the call succeeds
    size      the argument that gives the size
    fails     when the result is null
    shared    the object may be one that exists already, and so may outlive the new reference
    """

    family: str
    names: tuple[str, ...]
    out: Position | None = None
    status: int = 0
    acquires: Position | None = None
    resizes: Position | None = None
    size: Position | None = None
    fails: Failure = "never"
    shared: bool = False

    def __post_init__(self) -> None:
        if self.out is not None and self.acquires is not None:
            raise ValueError("an allocator has the key 'out' or the key 'acquires', not both")


class Releaser(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[releaser]]` table.

    argument    the argument that is released
    others      further arguments that fare the same
    later       the call takes the pointer over, and its release is the callee's affair
    on_success  it does so only when its result is 0
    by_address  the argument is the address of what is released
    clears      the argument is null afterwards
    replaces    the argument has the value of this other one afterwards
    destroys    a counted object is freed, whatever its count
    """

    family: str
    names: tuple[str, ...]
    argument: Position = 0
    others: tuple[Position, ...] = ()
    later: bool = False
    on_success: bool = False
    by_address: bool = False
    clears: bool = False
    replaces: Position | None = None
    destroys: bool = False


class Accessor(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An `[[accessor]]` table: functions that lend a pointer, which the caller must not release.

    owner   the argument that it points into, or that holds it; it lasts no longer
    out     the argument that receives it, by address; otherwise it is the result
    family  for a borrowed reference, the family that counts it
    fails   when the result is null
    """

    names: tuple[str, ...]
    owner: Position | None = None
    out: Position | None = None
    family: str = ""
    fails: Failure = "never"


class Format(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[format]]` table: functions whose later arguments are described by one of CPython's format strings.

    style     `build` as for `Py_BuildValue`, or `parse` as for `PyArg_ParseTuple`
    argument  the format string
    first     the first argument that it describes; without it, they come in a `va_list`
    """

    names: tuple[str, ...]
    style: Literal["build", "parse"]
    argument: Position
    first: Position | None = None


class Nonnull(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[nonnull]]` table: functions that dereference some arguments without a test."""

    names: tuple[str, ...]
    arguments: tuple[Position, ...] = (0,)


class MemoryRules(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[memory]` table.

    success      constants that the tree may not define, and that stand for a status of 0
    failure      patterns of such constants that stand for any other status
    borrowers    functions that neither keep nor release the pointers that they are given; a pattern is only a guess
    retainers    functions that borrow a counted object, and may take a reference of their own to it
    casts        functions that give back their one argument, as another type
    owners       class templates that release the pointer that they are built from, as `std::unique_ptr` does
    exits        functions that never return
    raisers      functions that set an error and give null
    error_tests  functions that tell whether a call has failed
    singletons   counted objects that are never freed
    """

    success: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()
    borrowers: tuple[str, ...] = ()
    retainers: tuple[str, ...] = ()
    casts: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    exits: tuple[str, ...] = ()
    raisers: tuple[str, ...] = ()
    error_tests: tuple[str, ...] = ()
    singletons: tuple[str, ...] = ()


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
