"""What the gate concludes."""

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.pack.manifest import sha256

UNREGISTERED = "gate.unregistered-binding"
REMOVED = "gate.removed-binding"
BROKEN_CHAIN = "gate.broken-chain"
UNPARSED = "gate.unparsed-file"

DESCRIPTIONS = {
    UNREGISTERED: "Every binding is listed in the committed register.",
    REMOVED: "A binding that Python still uses is neither removed nor renamed.",
    BROKEN_CHAIN: "Each required chain still connects.",
    UNPARSED: "Code that could be analysed before the change can be analysed after it.",
}


class Block(Finding, frozen=True, kw_only=True):
    """A reason not to merge, with the way to remove it."""

    fix: str


class AffectedApi(Struct, frozen=True):
    """A public Python API, and the changed native functions and declarations that it can reach."""

    api: str
    path: str
    line: int
    changed: tuple[str, ...]


class ChangeImpact(Struct, frozen=True):
    """What a change to native code can affect.

    `apis` come nearest first. `truncated` says that there may be more, which one of the `gaps` hides.
    """

    changed_functions: int
    bindings: list[str]
    apis: list[AffectedApi]
    truncated: bool
    gaps: list[Step] = []
    changed_declarations: int = 0  # macros, constants, fields and types

    @property
    def is_empty(self) -> bool:
        return not (self.changed_functions or self.changed_declarations or self.gaps)


class Decision(Struct, frozen=True, kw_only=True):
    """The gate's result. Paths are relative to the source, which is the folder `prefix` of its repository."""

    passed: bool
    base: str
    prefix: str
    blocks: list[Block]
    notes: list[str]
    impact: ChangeImpact


def block(rule: str, subject: str, place: Step, message: str, fix: str, steps: tuple[Step, ...] = ()) -> Block:
    """A block by one of the gate's own rules. `subject` tells it from the rule's others, wherever its line moves."""
    return Block(
        rule=rule,
        verdict="violated",
        severity="error",
        confidence="high",
        message=message,
        path=place.path,
        line=place.line,
        fingerprint=sha256(f"{rule} {subject}".encode())[:32],
        steps=steps,
        fix=fix,
    )
