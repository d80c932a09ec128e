"""What the end of one path means for the block."""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.exploration import Outcome
from valhalla_audit.flow.ownership.keepers import keeping, variables_on
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.state import Release
from valhalla_audit.flow.ownership.values import ELEMENT, TARGET, THIS, Held, Location
from valhalla_audit.model.anchors import Step

# Of the kinds that the holders on one path have, the first here counts.
Kind = Literal["owned", "returned", "released", "unknown", "stranded", "idle", "lost"]

MAX_BRANCHES = 8  # that a leak's path shows


class Ending(Struct, frozen=True, eq=False):
    """A block is `stranded` in a field or a global that nothing releases. `after` continues the path's steps.

    It is `idle` in such a field of some other object, which code outside the tree may be meant to free.
    """

    kind: Kind
    outcome: Outcome
    owner: str = ""
    release: Release | None = None
    after: tuple[Step, ...] = ()
    holder: Location = ()

    def steps(self, with_branches: bool = False) -> tuple[Step, ...]:
        events = self.outcome.state.events()
        branches = [event for event in events if event.is_branch]
        shown = branches[-MAX_BRANCHES:] if with_branches else []
        return (*dict.fromkeys(event.step for event in events if not event.is_branch or event in shown), *self.after)


def endings(analysis: Analysis, routine: Routine, outcomes: list[Outcome], family: str) -> list[Ending]:
    return [_Reading(analysis, routine, outcomes, family).of(outcome) for outcome in outcomes]


class _Reading:
    def __init__(self, analysis: Analysis, routine: Routine, outcomes: list[Outcome], family: str) -> None:
        self._analysis = analysis
        self._routine = routine
        self._outcomes = outcomes
        self._family = family

    def of(self, outcome: Outcome) -> Ending:
        state = outcome.state
        if state.phase != "live":
            return Ending("owned" if state.phase == "kept" else "released", outcome, state.owner, state.release)
        found = [self._held(outcome, at) for at in state.holders()] or [Ending("lost", outcome)]
        by_kind = {each.kind: each for each in reversed(found)}
        if "returned" in by_kind and "unknown" in by_kind:  # the caller may be only one of those who have it
            return Ending("returned", outcome, after=by_kind["unknown"].after)
        ending = next(by_kind[kind] for kind in get_args(Kind) if kind in by_kind)
        if ending.kind == "idle":
            return structs.replace(ending, kind="unknown")
        doubt = self._doubt(ending) if ending.kind in ("stranded", "lost") else None
        return Ending("unknown", outcome, after=(doubt,)) if doubt else ending

    def _doubt(self, ending: Ending) -> Step | None:
        state = ending.outcome.state
        last = state.trail.step if state.trail else Step(self._routine.path, self._routine.block.line)
        if not self._routine.reading.body.whole:
            return Step(self._routine.path, self._routine.block.line, "part of this function is not understood")
        if state.exposed and ending.kind == "lost":
            return Step(last.path, last.line, "code that was not read may have released it before this")
        # Unknown code did not take the block over if the function goes on to release it, further down.
        later = (each.state for each in self._outcomes if (done := each.state.release) and self._is_after(done, last))
        borrowed = {step for each in later for step in each.lent}
        return state.doubt or next((step for step in state.lent if step not in borrowed), None)

    @staticmethod
    def _is_after(release: Release, step: Step) -> bool:
        return release.path == step.path and release.line > step.line

    def _held(self, outcome: Outcome, at: Location) -> Ending:
        root, routine, held = at[0], self._routine, outcome.state.cells[at]
        assert isinstance(held, Held)
        if isinstance(root, ir.Declare) and root.static:
            return Ending("owned", outcome, f"the static variable {root.name}")
        is_outward = at[:1] == routine.result or root in routine.parameters
        is_plain = all(step in (TARGET, ELEMENT) for step in at[1:])
        if is_outward and (is_plain or TARGET not in at):
            return Ending("returned", outcome, holder=at)
        kept = keeping(self._analysis, at, held, self._family)
        if kept and kept.verdict == "released":
            return Ending("owned", outcome, kept.owner, kept.release, kept.steps, at)
        if is_outward and at[:1] == routine.result:
            return Ending("returned", outcome)
        if kept and kept.verdict == "never" and (root == THIS or isinstance(root, Variable)) and TARGET not in at[2:]:
            variable = next(variables_on(at))[0]
            step = Step(variable.path, variable.line, f"no other code releases `{kept.owner}`")
            return Ending("stranded", outcome, kept.owner, after=(step,), holder=at)
        why = f"no release of `{kept.owner}` was found" if kept else "it is stored where it cannot be followed"
        step = Step(routine.path, routine.block.end_line, why)
        is_idle = kept is not None and kept.verdict == "never"
        return Ending(
            "idle" if is_idle else "unknown",
            outcome,
            kept.owner if kept else "",
            after=(kept and kept.steps) or (step,),
        )
