"""What the end of one path means for the block."""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.flow.ownership.holders import destroyer, keeping, variables_on
from valhalla_audit.flow.ownership.state import KEPT, LIVE, BlockState, Release
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.exploration import PathEnd
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.values import ELEMENT, TARGET, THIS, Held, Location
from valhalla_audit.model.anchors import Step

# Of the kinds that the holders on one path have, the first here counts.
Kind = Literal["owned", "returned", "released", "unknown", "stranded", "idle", "lost"]


class Ending(Struct, frozen=True, eq=False):
    """The fate of the block at the end of one path.

    A block is `stranded` in a field or a global that nothing releases. `after` continues the path's steps.

    It is `idle` in such a field of some other object, which code outside the tree may be meant to free.
    """

    kind: Kind
    outcome: PathEnd[BlockState]
    owner: str = ""
    release: Release | None = None
    after: tuple[Step, ...] = ()
    holder: Location = ()
    reasons: frozenset[Reason] = frozenset()  # besides those of the path
    suspect: str = ""  # for `unknown`: the unlisted function that has it, or else it is lost

    def steps(self, with_branches: bool = False) -> tuple[Step, ...]:
        return (*(each for each in self.outcome.state.steps(with_branches) if each not in self.after), *self.after)


def endings(analysis: Analysis, routine: Routine, outcomes: list[PathEnd[BlockState]], family: str) -> list[Ending]:
    return [_Reading(analysis, routine, outcomes, family).of(outcome) for outcome in outcomes]


class _Reading:
    def __init__(self, analysis: Analysis, routine: Routine, outcomes: list[PathEnd[BlockState]], family: str) -> None:
        self._analysis = analysis
        self._routine = routine
        self._outcomes = outcomes
        self._family = family
        self._is_counted = family in analysis.outside.counted

    def of(self, outcome: PathEnd[BlockState]) -> Ending:
        state = outcome.state
        if state.phase != LIVE:
            return Ending(
                "owned" if state.phase == KEPT or state.owner else "released", outcome, state.owner, state.release
            )
        held = state.holders()
        if state.count > 1 and held == [self._routine.result] and state.cells[held[0]] is Held.BLOCK:
            step = Step(self._routine.path, self._last(state).line, f"one of its {state.count} references is returned")
            return self._unless_in_doubt(Ending("lost", outcome, after=(step,)))
        found = [self._held(outcome, at) for at in held] or [Ending("lost", outcome)]
        by_kind = {each.kind: each for each in reversed(found)}
        if "returned" in by_kind and (other := by_kind.get("unknown") or by_kind.get("idle")):
            return Ending("returned", outcome, after=other.after)  # the caller may be only one of those who have it
        ending = next(by_kind[kind] for kind in get_args(Kind) if kind in by_kind)
        if ending.kind == "idle":
            return structs.replace(ending, kind="unknown")
        return self._unless_in_doubt(ending) if ending.kind in ("stranded", "lost") else ending

    def _last(self, state: BlockState) -> Step:
        return state.trail.step if state.trail else Step(self._routine.path, self._routine.block.line)

    def _unless_in_doubt(self, ending: Ending) -> Ending:
        state = ending.outcome.state
        last, doubt = self._last(state), state.doubt
        if not self._routine.reading.body.whole:
            doubt = Step(self._routine.path, self._routine.block.line, "part of this function is not understood")
        elif all(each.line == last.line for each in state.events()) and self._routine.has_rival_macro(last.line):
            doubt = Step(last.path, last.line, "a macro here has another meaning in some builds")
        elif state.exposed and ending.kind == "lost":
            doubt = Step(last.path, last.line, "code that was not read may have released it before this")
        if doubt or not state.lent:
            return Ending("unknown", ending.outcome, after=(doubt,)) if doubt else ending
        # Unknown code hardly took the block over if the function goes on to release it, further down.
        releasing = [each.state for each in self._outcomes if each.state.release]
        borrowed = {
            loan for each in releasing if each.release and self._is_after(each.release, last) for loan in each.lent
        }
        if not (open_ := [loan for loan in state.lent if loan not in borrowed]):
            return structs.replace(ending, reasons=frozenset({Reason.NOT_UNDERSTOOD}))
        # A function that releases it when such a call has one result means the call to take it over otherwise.
        is_suspect = all(loan.unlisted and not any(loan in each.lent for each in releasing) for loan in open_)
        suspect = open_[0].unlisted if is_suspect and ending.kind == "lost" else ""
        return Ending("unknown", ending.outcome, after=(open_[0].step,), suspect=suspect)

    @staticmethod
    def _is_after(release: Release, step: Step) -> bool:
        return release.path == step.path and release.line > step.line

    def _held(self, outcome: PathEnd[BlockState], at: Location) -> Ending:
        root, routine, held = at[0], self._routine, outcome.state.cells[at]
        assert isinstance(held, Held)
        if isinstance(root, ir.Declare) and root.static:
            return Ending("owned", outcome, f"the static variable {root.name}")
        if self._is_counted and isinstance(root, Variable):
            return Ending("owned", outcome, self._analysis.cpp.symbol(root).name)
        is_outward = at[:1] == routine.result or root in routine.parameters
        is_plain = all(step in (TARGET, ELEMENT) for step in at[1:])
        if is_outward and (is_plain or TARGET not in at):
            return Ending("returned", outcome, holder=at)
        kept = keeping(self._analysis, at, held, self._family)
        if kept and kept.verdict == "released":
            return Ending("owned", outcome, kept.owner, kept.release, kept.steps, at)
        is_forgotten = kept and kept.verdict == "never" and root != THIS and held is Held.BLOCK and TARGET in at
        if kept and is_forgotten and (end := destroyer(self._analysis, at)):
            return Ending("stranded", outcome, kept.owner, after=(end,), holder=at)
        if is_outward and at[:1] == routine.result:
            return Ending("returned", outcome)
        if kept and kept.verdict == "never" and (root == THIS or isinstance(root, Variable)) and TARGET not in at[2:]:
            variable = next(variables_on(at))[0]
            step = Step(variable.path, variable.line, f"no other code releases `{kept.owner}`")
            after = (step, end) if root == THIS and (end := destroyer(self._analysis, at)) else (step,)
            return Ending("stranded", outcome, kept.owner, after=after, holder=at)
        why = f"no release of `{kept.owner}` was found" if kept else "it is stored where it cannot be followed"
        step = Step(routine.path, routine.block.end_line, why)
        is_idle = kept is not None and kept.verdict == "never"
        return Ending(
            "idle" if is_idle else "unknown",
            outcome,
            kept.owner if kept else "",
            after=(kept and kept.steps) or (step,),
        )
