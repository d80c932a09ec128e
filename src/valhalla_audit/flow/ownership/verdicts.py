"""Give an allocation site its verdict, and follow what it hands to its callers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.flow.cpython import REFERENCE, runs_once
from valhalla_audit.flow.outside import NEW
from valhalla_audit.flow.ownership import misuses, references
from valhalla_audit.flow.ownership.callers import callers_of
from valhalla_audit.flow.ownership.endings import Ending, endings
from valhalla_audit.flow.ownership.overwrites import displaces, second_call
from valhalla_audit.flow.ownership.query import Origin, query_from
from valhalla_audit.flow.ownership.sites import AllocationSite, pointer_of
from valhalla_audit.flow.ownership.state import TAKES, BlockState, Release
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import Kind, Reason, certainty, holding, rank, violation
from valhalla_audit.flow.paths.exploration import PathEnd
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.values import THIS
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin, disjoin
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import LEAKS, Allocation, Fate

MAX_WRAPPERS = 3  # levels of callers that are followed when a function hands the block on
MAX_HANDED = 8
MAX_CALLS_IN_DOUBT = 8  # calls that are followed of a wrapper whose own paths are in doubt
MAX_ALTERNATIVES = 3  # of the `#if` conditions under which one leak occurs; past this, the simplest is given
MAX_CROWDING = 100_000  # the sites of one function times its points, since each site is followed alone

LEAK = Kind("memory-leak", "error", "Memory, a reference or a handle is acquired and never released.")
LEAK_ON_PATH = Kind(
    "memory-leak-on-path", "warning", "Memory, a reference or a handle is released on some paths and lost on another."
)
OVERWRITE = Kind("memory-overwritten", "warning", "A member is allocated again while it still owns memory.")
WRONG_RELEASE = Kind("memory-wrong-release", "error", "Memory is released by a function of another family.")
KINDS = (LEAK, LEAK_ON_PATH, OVERWRITE, WRONG_RELEASE)


class Judgement(Struct):
    """An allocation site's row of the table, and the findings that go with it."""

    row: Allocation
    findings: list[Finding] = []


def judge(analysis: Analysis, site: AllocationSite) -> list[Judgement]:
    """The site's own judgement, then those of the calls through which its block is handed out."""
    return _Judge(analysis, site, Origin("allocation", site.allocator), MAX_WRAPPERS).run()


class _Judge:
    def __init__(self, analysis: Analysis, site: AllocationSite, origin: Origin, levels: int) -> None:
        self._analysis = analysis
        self._site = site
        self._origin = origin
        self._levels = levels
        self._findings: list[Finding] = []
        self._is_whole = True  # whether the last exploration followed every path
        self._row = Allocation(
            path=site.within.path,
            line=site.line,
            function=analysis.cpp.symbol(site.within).name,
            api=site.api,
            verdict="unknown",
            condition=site.reading.condition(site.nodes[0]),
            family=site.family,
            pointer=pointer_of(analysis, site, _out_parameter(origin)),
            size=site.size,
        )

    def run(self) -> list[Judgement]:
        site, analysis = self._site, self._analysis
        if isinstance(site.within, Variable) and not site.closure:
            return [Judgement(self._initialiser(site.within))]
        if row := self._at_a_glance() or references.at_a_glance(analysis, site, self._row):
            return [Judgement(row)]
        routine = analysis.routine(site.reading, site.closure)
        found = self._endings(routine)
        if not found:
            why = "no path from here to an exit was found" if found == [] else "there are too many paths to follow"
            why = why if site.reading.body.whole else "part of this function is not understood"
            return [Judgement(structs.replace(self._row, steps=(Step(self._row.path, site.line, why),)))]
        if any(each.kind == "lost" for each in found) and (row := references.stored_before(analysis, site, self._row)):
            return [Judgement(row)]
        self._check_releases(found)
        own = Judgement(self._verdict(found), self._findings)
        loans = (loan for each in found if each.kind == "returned" for loan in each.outcome.state.lent)
        if own.row.verdict == "returned" and (unread := next((each for each in loans if not each.unlisted), None)):
            own.row = _with_gap(own.row, unread.step)
        if not _handed(found, routine, site.family) or site.closure or not isinstance(site.within, Function):
            return [own]
        if not self._levels:
            return [_cut_short(own, "the wrappers below it are too many, or in doubt")]
        callers = callers_of(analysis, site.within, site.family, False)
        calls = callers.sites
        for gap in callers.gaps[-1:] if own.row.verdict == "returned" else ():
            own.row = _with_gap(own.row, gap)
        # Callers need to know which result goes with the block, and a coarse pass does not say.
        handed = _handed(self._explore(routine, coarse=False), routine, site.family) if calls else ()
        sure = tuple(each for each in handed if not each.state.doubt or len(calls) <= MAX_CALLS_IN_DOUBT)
        if not sure or not self._is_whole:
            return [_cut_short(own, "the paths that hand it out are in doubt") if handed or not self._is_whole else own]
        handed = sure
        origin = Origin("allocation", wrapper=routine, handed=handed[:MAX_HANDED])
        levels = 0 if all(each.state.doubt for each in handed) else self._levels - 1
        later = [_Judge(analysis, call, origin, levels).run() for call in calls]
        if own.row.verdict == "returned" and later:
            is_at_fault = any(each.end == "throw" for each in handed) or (not callers.gaps and len(calls) == 1)
            own.row = _as_its_callers(own.row, [each[0].row for each in later], is_at_fault)
        return [own, *(judgement for each in later for judgement in each)]

    def _at_a_glance(self) -> Allocation | None:
        """The verdict on `x.reset(new T)` and `shared_ptr<T>(new T)`, unless the block may be taken out again."""
        site, node = self._site, self._site.nodes[0]
        if (
            site.family != NEW
            or not isinstance(node, ir.New)
            or spells(self._analysis.cpp, site.within, any_of("release"))
        ):
            return None
        for call in site.reading.nodes:
            if isinstance(call, ir.Call) and call.arguments[:1] == (node,):
                callee = call.callee
                is_reset = isinstance(callee, ir.Member) and callee.name == "reset" and not callee.arrow
                of = site.reading.receiver(callee) if is_reset and isinstance(callee, ir.Member) else None
                of = site.reading.type(callee.spelled) if isinstance(callee, ir.Name) and not callee.local else of
                if of and self._analysis.outside.is_owner(of):
                    step = Step(self._row.path, call.line, f"a {of.name} {TAKES}")
                    return structs.replace(self._row, verdict="owned", owner=f"a {of.name}", steps=(step,))
        return None

    def _endings(self, routine: Routine) -> list[Ending] | None:
        """How the paths end; None if there are too many. A coarse pass will do if it accounts for the block on all."""
        is_crowded = self._site.crowd * len(routine.graph.points) > MAX_CROWDING
        if is_crowded and self._site.family not in self._analysis.outside.counted:
            return None
        found = self._explore(routine, coarse=True)
        if found and self._is_whole and all(self._is_accounted_for(each) for each in found):
            return found
        # A result that is thrown away at once is lost however the path came here.
        if found and not self._origin.wrapper and all(_is_discarded(each) for each in found):
            return found
        if is_crowded or (not self._is_whole and self._origin.wrapper):  # one wrapper can bring many such calls
            return None
        found = self._explore(routine, coarse=False)
        is_faulty = any(each.kind == "lost" or each.outcome.state.misuse for each in found)
        return found if self._is_whole or is_faulty else None

    def _is_accounted_for(self, ending: Ending) -> bool:
        is_fine = ending.kind in ("released", "owned", "returned") and not ending.outcome.state.misuse
        is_foreign = self._origin.wrapper and ending.release and ending.release.family != self._site.family
        return is_fine and not is_foreign and not misuses.shortfall(self._analysis, self._site, ending.outcome)

    def _explore(self, routine: Routine, coarse: bool) -> list[Ending]:
        """What came before a new reference, or a call of a wrapper, only tells which branches can be taken."""
        site = self._site
        query = query_from(self._analysis, site.family, site.nodes, self._origin, coarse)
        is_fresh = coarse and (query.counting or self._origin.wrapper) and not site.reading.lambdas
        paths = self._analysis.explore(
            routine, BlockState(), query, routine.points_with(site.nodes) if is_fresh else None
        )
        self._is_whole = paths.is_whole
        return [self._settled(each) for each in endings(self._analysis, routine, paths.outcomes, site.family)]

    def _initialiser(self, variable: Variable) -> Allocation:
        """A global's initialiser runs once. A field's runs for each object, in constructors that are not read."""
        name = self._row.function
        if variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC):
            is_owner = self._analysis.outside.is_owner(self._site.reading.type(variable.type))
            step = Step(variable.path, variable.line, f"it is the default value of the field `{name}`")
            return structs.replace(self._row, verdict="owned" if is_owner else "unknown", owner=name, steps=(step,))
        step = Step(variable.path, variable.line, f"it goes into `{name}`, which lasts as long as the process")
        return structs.replace(self._row, verdict="owned", owner=name, steps=(step,))

    def _settled(self, ending: Ending) -> Ending:
        """A global that is set only once holds its block for the life of the process, and that is no leak."""
        is_global = ending.kind == "stranded" and isinstance(ending.holder[0], Variable)
        if is_global and not displaces(self._analysis, self._site, ending):
            return Ending("owned", ending.outcome, ending.owner, after=ending.after)
        return ending

    def _verdict(self, found: Sequence[Ending]) -> Allocation:
        leaks = [each for each in found if each.kind in ("lost", "stranded")]
        good = [each for each in found if each.kind in ("returned", "owned", "released")]
        # The path that gets furthest is the usual one; the others are there for errors.
        usual = max(good, key=lambda each: (not each.outcome.state.abrupt, each.kind != "released"), default=None)
        if leaks:
            verdict: Fate = (
                "leak" if len(leaks) == len(found) and self._is_whole and not self._is_only_thrown else "leak-on-path"
            )
            leak = min(
                leaks,
                key=lambda each: (
                    rank(certainty(self._reasons(each, verdict, found))),
                    verdict == "leak" and each.outcome.state.abrupt,
                    _length(each),
                ),
            )
            self._report_leak(leak, leaks, verdict, self._reasons(leak, verdict, found))
            return self._concluded(verdict, usual or leak, leak.steps(with_branches=True))
        if suspect := min((each for each in found if each.suspect), key=_length, default=None):
            message = f"{self._what} is lost, unless `{suspect.suspect}` keeps or releases it"
            kind = LEAK if all(each.suspect for each in found) else LEAK_ON_PATH
            self._report(kind, {Reason.UNLISTED}, message, suspect.outcome.state.steps())
        if unknown := next((each for each in found if each.kind == "unknown"), None):
            return self._concluded("unknown", unknown, unknown.steps())
        assert usual is not None
        if usual.kind == "owned" and (again := second_call(self._analysis, self._site, usual)):
            steps = again.steps(with_branches=True)
            self._report(
                OVERWRITE, {Reason.LASTING}, f"`{usual.owner}` is allocated again while it still owns memory", steps
            )
            return self._concluded("leak-on-path", usual, steps)
        fate: Fate = "released" if usual.kind == "released" else "owned" if usual.kind == "owned" else "returned"
        return self._concluded(fate, usual, usual.steps())

    def _concluded(self, verdict: Fate, ending: Ending, steps: tuple[Step, ...]) -> Allocation:
        release = ending.release or Release("", 0, "", "")
        return structs.replace(
            self._row,
            verdict=verdict,
            release_path=release.path,
            release_line=release.line,
            release_api=release.api,
            owner=ending.owner,
            steps=steps,
        )

    def _reasons(self, leak: Ending, verdict: Fate, found: Sequence[Ending]) -> frozenset[Reason]:
        state, site = leak.outcome.state, self._site
        is_taken = site.allocator is not None and site.allocator.acquires is not None
        conditions = {
            Reason.RUNS_ONCE: isinstance(site.within, Function) and runs_once(self._analysis, site.within),
            Reason.LASTING: leak.kind == "stranded" and leak.holder[0] != THIS,
            Reason.EXCEPTION: self._is_only_thrown,
            Reason.KEPT_ALIVE: is_taken and all(each.kind in ("lost", "stranded") for each in found),
            # One test may decide both whether a wrapper allocates and whether its caller releases.
            Reason.WRAPPED: bool(self._origin.wrapper) and any(_is_passed_over(each, leak) for each in found),
            # Where a function runs to its end past a release that is under a condition, that may never fail.
            Reason.UNDER_CONDITION: verdict != "leak" and not state.abrupt,
        }
        return state.reasons | leak.reasons | holding(conditions)

    @property
    def _is_only_thrown(self) -> bool:
        """Whether the wrapper keeps the block itself, unless it throws first."""
        return bool(self._origin.handed) and all(each.end == "throw" for each in self._origin.handed)

    @property
    def _what(self) -> str:
        site, pointer = self._site, self._row.pointer
        if site.allocator and site.allocator.acquires is not None:
            return f"the reference that `{site.api}` takes to `{pointer}`"
        if site.family in self._analysis.outside.counted:
            return f"the new reference from `{site.api}`" + f" in `{pointer}`" * bool(pointer)
        return f"what `{site.api}` allocates" + f" for `{pointer}`" * bool(pointer)

    def _report_leak(self, leak: Ending, leaks: Sequence[Ending], verdict: Fate, reasons: frozenset[Reason]) -> None:
        steps, what = leak.steps(with_branches=True), self._what
        if leak.kind == "stranded":
            message = f"{what} is kept in `{leak.owner}`, which nothing releases"
        else:
            message = f"{what} is never released" if verdict == "leak" else f"{what} is lost at line {steps[-1].line}"
        alike = [each.outcome.state.condition for each in leaks if each.steps()[-1] == steps[-1]]
        either = disjoin(*alike) if len(set(alike)) <= MAX_ALTERNATIVES else min(alike, key=len)
        self._report(LEAK if verdict == "leak" else LEAK_ON_PATH, reasons, message, steps, either)

    def _check_releases(self, found: Sequence[Ending]) -> None:
        site = self._site
        is_mixed = any(each.release and each.release.family == site.family for each in found)
        wrong = _first(each for each in found if each.release and each.release.family != site.family)
        # A flag may choose the family both in a wrapper and at the release, and is not followed from one to the other.
        for ending in () if is_mixed and self._origin.wrapper else wrong:
            assert ending.release is not None
            message = f"what `{site.api}` allocates is released by `{ending.release.api}`, which is of another family"
            # A field may hold blocks of either family, at different times.
            conditions = {
                Reason.LASTING: ending.holder,
                Reason.UNDER_CONDITION: is_mixed,
                Reason.WRAPPED: self._origin.wrapper,
            }
            reasons = _reasons_of(ending.outcome.state) | holding(conditions)
            self._report(WRONG_RELEASE, reasons, message, ending.steps())
        for fault in misuses.faults(self._analysis, site, [each.outcome for each in found], self._what):
            self._report(fault.kind, fault.reasons, fault.message, fault.state.steps())

    def _report(
        self, kind: Kind, reasons: Iterable[Reason], message: str, steps: tuple[Step, ...], condition: str = ""
    ) -> None:
        row = self._row
        subject = f"{row.api} {row.pointer or spell(self._site.nodes[0], 3)}"
        at, condition = Step(row.path, row.line), conjoin(row.condition, condition)
        self._findings.append(violation(kind, reasons, message, at, steps, row.function, subject, condition))


def _with_gap(row: Allocation, gap: Step) -> Allocation:
    unlisted = structs.replace(gap, note=f"some callers may have no row: {gap.note}")
    return structs.replace(row, steps=(*row.steps, unlisted))


def _cut_short(own: Judgement, why: str) -> Judgement:
    row = own.row
    return structs.replace(own, row=_with_gap(row, Step(row.path, row.line, why))) if row.verdict == "returned" else own


def _as_its_callers(row: Allocation, callers: Sequence[Allocation], is_at_fault: bool) -> Allocation:
    """A function that has one caller, or throws after storing the pointer, shares in its callers' leak."""
    first = callers[0]
    if is_at_fault and all(each.verdict in LEAKS for each in callers):
        verdict: Fate = "leak" if all(each.verdict == "leak" for each in callers) else "leak-on-path"
        row = structs.replace(row, verdict=verdict, steps=first.steps)
    releasing = next((each for each in callers if each.release_line), first)
    return structs.replace(
        row,
        release_path=releasing.release_path,
        release_line=releasing.release_line,
        release_api=releasing.release_api,
        owner=releasing.owner or releasing.function,
    )


def _is_discarded(ending: Ending) -> bool:
    last = ending.outcome.state.trail
    return ending.kind == "lost" and last is not None and last.kind == "discard" and last.line == ending.steps()[0].line


def _is_passed_over(other: Ending, leak: Ending) -> bool:
    """Whether the early exit that loses the block releases it on another path."""
    if other.kind != "released" or not other.outcome.state.abrupt:
        return False
    here, there = other.outcome.state.events()[-1], leak.outcome.state.events()[-1]
    return (here.path, here.line) == (there.path, there.line)


def _handed(found: Sequence[Ending], routine: Routine, family: str) -> tuple[PathEnd[BlockState], ...]:
    """The paths on which the caller alone has the block. A call that gives a new reference is a site already."""
    returned = [each for each in found if each.kind == "returned" and each.holder]
    returned = [each for each in returned if family != REFERENCE or each.holder[:1] != routine.result]
    return tuple(each.outcome for each in returned if all(loan.unlisted for loan in each.outcome.state.lent))


def _out_parameter(origin: Origin) -> int | None:
    roots = (at[0] for each in origin.handed for at in each.state.holders())
    return next((root.parameter for root in roots if isinstance(root, ir.Declare)), None)


def _reasons_of(state: BlockState) -> frozenset[Reason]:
    return state.reasons | holding({Reason.NOT_UNDERSTOOD: state.doubt})


def _first(found: Iterator[Ending]) -> list[Ending]:
    return sorted(found, key=lambda each: (len(_reasons_of(each.outcome.state)), _length(each)))[:1]


def _length(ending: Ending) -> int:
    return len(ending.outcome.state.events())
