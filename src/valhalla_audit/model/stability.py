"""What reading the source shows of half-precision casts, and of the handling of overflow."""

from msgspec import Struct

from valhalla_audit.model.anchors import Step


class NarrowingCast(Struct, frozen=True, order=True):
    """A conversion to a 16-bit format. `source` is empty when it is not known.

    `roots` are the places that give a template its types; `entries` are the traced entries that reach the function.
    """

    path: str
    line: int
    function: str
    function_line: int
    source: str
    target: str
    rounding: str
    condition: str = ""
    roots: tuple[Step, ...] = ()
    entries: tuple[str, ...] = ()
    apis: tuple[str, ...] = ()  # as in a `Finding`
    api_count: int = 0


class TrailStep(Struct, frozen=True):
    """A function, registration or stop, `depth` hops under a trail's entry; and the line that leads to it."""

    depth: int
    role: str
    name: str
    path: str
    line: int
    from_path: str = ""
    from_line: int = 0
    note: str = ""


class OverflowTrail(Struct, frozen=True):
    """One stage of loss scaling. `gap` says what was looked for and not found."""

    text: str
    entry: str
    steps: list[TrailStep] = []
    gap: str = ""


class Stability(Struct, frozen=True):
    casts: list[NarrowingCast] = []
    overflow: list[OverflowTrail] = []
