"""The `[[rule]]` table of kind `flow`."""

from typing import Literal

from valhalla_audit.templates.rule_base import Name, Position, RuleBase, require_one

Hazard = Literal[
    "half-accumulation", "epsilon-underflow", "epsilon-outside-root", "unbounded-exp", "truncating-cast", "dropped-axis"
]


class FlowRule(RuleBase, frozen=True, kw_only=True, tag="flow"):
    """Where a value comes from, within one function. Names are patterns. A rule has one of three subjects.

    Argument `argument` of `calls` must come from one of `needs`, and from none of `forbids`. Integer `operators` on
    variables called `names` must follow a check of their operands. A `hazard` is one of floating-point arithmetic.
    A call of `checked_by` that takes the same values earlier satisfies either of the first two.
    """

    calls: tuple[Name, ...] = ()
    argument: Position = 0
    needs: tuple[Name, ...] = ()
    forbids: tuple[Name, ...] = ()
    operators: tuple[Literal["+", "-", "*", "<<"], ...] = ()
    names: tuple[Name, ...] = ("*",)
    checked_by: tuple[Name, ...] = ()
    hazard: Hazard | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one(self, "calls", "operators", "hazard")
        if self.calls and not (self.needs or self.forbids or self.checked_by):
            raise ValueError("'calls' needs one of 'needs', 'forbids' and 'checked_by'")
        if not self.calls and (self.needs or self.forbids):
            raise ValueError("'needs' and 'forbids' go with 'calls'")
