"""Whether a rule's requirement on a call is met in the call's own function, or else by every caller of that."""

from collections.abc import Callable

from msgspec import Struct

from valhalla_audit.checks.inspection import CallSite, Inspection
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.model.anchors import Step

MAX_CLIMB = 3
MAX_GAPS_SHOWN = 5


class Cover(Struct, frozen=True):
    """Whether a call is *covered*: what the rule requires of it is met on every way to it.

    `steps` show what covers the call, or else a way to it that nothing covers. That way `is_sure` when it starts at a
    function that nothing in the tree calls. With `gaps`, every caller that was found covers the call, but there may be
    others.
    """

    is_covered: bool
    steps: tuple[Step, ...] = ()
    is_sure: bool = True
    gaps: tuple[Step, ...] = ()


def covered_by_callers(
    call: CallSite,
    cover_of: Callable[[CallSite], Step | None],
    inspection: Inspection,
    above: tuple[CallSite, ...] = (),
) -> Cover:
    """A call is covered if `cover_of` finds something in its own function, or does for every call of that function."""
    if step := cover_of(call):
        return Cover(True, (step,))
    inside = {each.holder for each in (*above, call)}
    steps: tuple[Step, ...] = ()
    gaps: tuple[Step, ...] = ()
    for caller in inspection.callers(call.holder) if isinstance(call.holder, Function) else ():
        if isinstance(caller, Step):
            gaps += (caller,)
        elif len(above) == MAX_CLIMB:
            return Cover(False, is_sure=False)
        elif caller.holder not in inside:
            cover = covered_by_callers(caller, cover_of, inspection, (*above, call))
            step = Step(caller.use.path, caller.use.line, f"calls {caller.use.name}")
            if not cover.is_covered:
                return Cover(False, (*cover.steps, step), cover.is_sure)
            steps, gaps = steps or (*cover.steps, step), gaps + cover.gaps
    return Cover(True, steps, gaps=gaps[:MAX_GAPS_SHOWN]) if steps else Cover(False, is_sure=not gaps)
