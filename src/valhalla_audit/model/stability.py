"""What reading the source shows of half-precision casts, and of the handling of overflow."""

from typing import Literal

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
    """A function, registration or stop, `depth` edges under a trail's entry; and the line that leads to it."""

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


Standing = Literal["holds", "violated", "unknown"]


class KernelNumerics(Struct, frozen=True, kw_only=True):
    """A kernel, with the types that its definition accepts, and how it stands to each rule.

    Where a rule is `unknown`, `computes_in` may lack a format. The reason is the first gap, or else the first finding.
    """

    kernel: str
    path: str
    line: int
    accepts: tuple[str, ...]
    computes_in: tuple[str, ...]
    half_accumulation: Standing
    epsilon_underflow: Standing
    epsilon_outside_root: Standing
    unbounded_exp: Standing
    truncating_cast: Standing
    reason: str
    reason_path: str
    reason_line: int


class Stability(Struct, frozen=True):
    casts: list[NarrowingCast] = []
    overflow: list[OverflowTrail] = []
    kernels: list[KernelNumerics] = []
