"""Give an allocation site its verdict, and follow what it hands to its callers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.callers import callers_of
from valhalla_audit.flow.ownership.endings import Ending, endings
from valhalla_audit.flow.ownership.exploration import Origin, Outcome, Quest
from valhalla_audit.flow.ownership.families import NEW
from valhalla_audit.flow.ownership.overwrites import displaces, second_call
from valhalla_audit.flow.ownership.routines import Routine
from valhalla_audit.flow.ownership.sites import Site, pointer_of
from valhalla_audit.flow.ownership.state import TAKES, Release, State
from valhalla_audit.flow.ownership.values import THIS
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin, disjoin
from valhalla_audit.model.findings import Certainty, Finding
from valhalla_audit.model.lifecycle import LEAKS, Allocation, Fate

MAX_WRAPPERS = 3  # deep, out to the callers that are handed the block
MAX_HANDED = 8
MAX_CROWDING = 100_000  # the sites of one function times its points, since each site is followed alone

LEAK = "memory-leak"
LEAK_ON_PATH = "memory-leak-on-path"
OVERWRITE = "memory-overwritten"
WRONG_RELEASE = "memory-wrong-release"
DOUBLE_RELEASE = "memory-double-release"
RULES = {
    LEAK: "Memory or a handle is allocated and never released.",
    LEAK_ON_PATH: "Memory or a handle is released on some paths and lost on another.",
    OVERWRITE: "A member is allocated again while it still owns memory.",
    WRONG_RELEASE: "Memory is released by a function of another family.",
    DOUBLE_RELEASE: "Memory is released twice on one path.",
}


class Judgement(Struct):
    row: Allocation
    findings: list[Finding] = []


def judge(analysis: Analysis, site: Site) -> list[Judgement]:
    """The site's own judgement, then those of the calls through which its block is handed out."""
    return _Judge(analysis, site, Origin(site.nodes), MAX_WRAPPERS).run()


class _Judge:
    def __init__(self, analysis: Analysis, site: Site, origin: Origin, levels: int) -> None:
        self._analysis = analysis
        self._site = site
        self._origin = origin
        self._levels = levels
        self._findings: list[Finding] = []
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
        if row := self._at_a_glance():
            return [Judgement(row)]
        routine = analysis.routine(site.reading, site.closure)
        found = self._endings(routine) if site.crowd * len(routine.graph.points) <= MAX_CROWDING else None
        if not found:
            why = "no path from here to an exit was found" if found == [] else "there are too many paths to follow"
            return [Judgement(structs.replace(self._row, steps=(Step(self._row.path, site.line, why),)))]
        self._check_releases(found)
        own = Judgement(self._verdict(found), self._findings)
        if not _handed(found) or not self._levels or site.closure or not isinstance(site.within, Function):
            return [own]
        callers = callers_of(analysis, site.within, site.family, False)
        calls = callers.sites
        for gap in callers.gaps[-1:] if own.row.verdict == "returned" else ():
            unlisted = structs.replace(gap, note=f"some callers may have no row: {gap.note}")
            own.row = structs.replace(own.row, steps=(*own.row.steps, unlisted))
        # Callers need to know which result goes with the block, and a coarse pass does not say.
        handed = _handed(self._explore(routine, coarse=False) or ()) if calls else ()
        if not handed:
            return [own]
        origins = [Origin(call.nodes, routine, handed[:MAX_HANDED]) for call in calls]
        later = [_Judge(analysis, *each, self._levels - 1).run() for each in zip(calls, origins, strict=True)]
        if own.row.verdict == "returned" and later:
            is_at_fault = any(each.end == "throw" for each in handed) or (not callers.gaps and len(calls) == 1)
            own.row = _as_its_callers(own.row, [each[0].row for each in later], is_at_fault)
        return [own, *(judgement for each in later for judgement in each)]

    def _at_a_glance(self) -> Allocation | None:
        """`x.reset(new T)` and `shared_ptr<T>(new T)` need no paths, unless something may take the block out again."""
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
                if of and self._analysis.families.is_owner(of):
                    step = Step(self._row.path, call.line, f"a {of.name} {TAKES}")
                    return structs.replace(self._row, verdict="owned", owner=f"a {of.name}", steps=(step,))
        return None

    def _endings(self, routine: Routine) -> list[Ending] | None:
        """Where every branch leaves the block accounted for, there is no need to ask which branches can be taken."""
        found = None if self._origin.wrapper else self._explore(routine, coarse=True)
        if found and all(_is_accounted_for(each) for each in found):
            return found
        return self._explore(routine, coarse=False)

    def _explore(self, routine: Routine, coarse: bool) -> list[Ending] | None:
        family = self._site.family
        outcomes = self._analysis.explore(routine, State(), Quest(family, self._origin, coarse=coarse))
        if outcomes is None:
            return None
        return [self._settled(each) for each in endings(self._analysis, routine, outcomes, family)]

    def _initialiser(self, variable: Variable) -> Allocation:
        """A global's initialiser runs once. A field's runs for each object, in constructors that are not read."""
        name = self._row.function
        if variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC):
            is_owner = self._analysis.families.is_owner(self._site.reading.type(variable.type))
            step = Step(variable.path, variable.line, f"it is the default value of the field `{name}`")
            return structs.replace(self._row, verdict="owned" if is_owner else "unknown", owner=name, steps=(step,))
        step = Step(variable.path, variable.line, f"it goes into `{name}`, which lasts as long as the process")
        return structs.replace(self._row, verdict="owned", owner=name, steps=(step,))

    def _settled(self, ending: Ending) -> Ending:
        """A global that is set only once holds its block for the life of the process, and that is no leak."""
        is_global = ending.kind == "stranded" and ending.holder[0] != THIS
        if is_global and not displaces(self._analysis, self._site, ending):
            return Ending("owned", ending.outcome, ending.owner, after=ending.after)
        return ending

    def _verdict(self, found: Sequence[Ending]) -> Allocation:
        leaks = [each for each in found if each.kind in ("lost", "stranded")]
        good = [each for each in found if each.kind in ("returned", "owned", "released")]
        # The path that gets furthest is the usual one; the others are there for errors.
        usual = max(good, key=lambda each: (not each.outcome.state.abrupt, each.kind != "released"), default=None)
        if leaks:
            verdict: Fate = "leak" if len(leaks) == len(found) else "leak-on-path"
            leak = min(
                leaks,
                key=lambda each: (
                    self._confidence(each, verdict, found) != "high",
                    verdict == "leak" and each.outcome.state.abrupt,
                    _length(each),
                ),
            )
            self._report_leak(leak, leaks, verdict, self._confidence(leak, verdict, found))
            return self._concluded(verdict, usual or leak, leak.steps(with_branches=True))
        if unknown := next((each for each in found if each.kind == "unknown"), None):
            return self._concluded("unknown", unknown, unknown.steps())
        assert usual is not None
        if usual.kind == "owned" and (again := second_call(self._analysis, self._site, usual)):
            steps = again.steps(with_branches=True)
            self._report(OVERWRITE, "medium", f"`{usual.owner}` is allocated again while it still owns memory", steps)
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

    def _confidence(self, leak: Ending, verdict: Fate, found: Sequence[Ending]) -> Certainty:
        state = leak.outcome.state
        if self._row.function == "main":  # the process ends with it
            return "low"
        if state.weak or (leak.kind == "stranded" and leak.holder[0] != THIS):
            return "medium"
        # One test may decide both whether a wrapper allocates and whether its caller releases.
        if self._origin.wrapper and any(_is_passed_over(each, leak) for each in found):
            return "medium"
        # Where a function runs to its end past a release that is under a condition, the condition may never fail.
        return "high" if verdict == "leak" or state.abrupt else "medium"

    def _report_leak(self, leak: Ending, leaks: Sequence[Ending], verdict: Fate, sure: Certainty) -> None:
        steps = leak.steps(with_branches=True)
        what = f"what `{self._site.api}` allocates" + (f" for `{self._row.pointer}`" if self._row.pointer else "")
        if leak.kind == "stranded":
            message = f"{what} is kept in `{leak.owner}`, which nothing releases"
        else:
            message = f"{what} is never released" if verdict == "leak" else f"{what} is lost at line {steps[-1].line}"
        alike = [each.outcome.state.condition for each in leaks if each.steps()[-1] == steps[-1]]
        rule = LEAK if verdict == "leak" else LEAK_ON_PATH
        self._report(rule, sure, message, steps, disjoin(*alike))

    def _check_releases(self, found: Sequence[Ending]) -> None:
        site = self._site
        is_mixed = any(each.release and each.release.family == site.family for each in found)
        wrong = _first(each for each in found if each.release and each.release.family != site.family)
        # A flag may choose the family both in a wrapper and at the release, and is not followed from one to the other.
        for ending in () if is_mixed and self._origin.wrapper else wrong:
            assert ending.release is not None
            message = f"what `{site.api}` allocates is released by `{ending.release.api}`, which is of another family"
            # A field may hold blocks of either family, at different times.
            is_unsure = ending.holder or is_mixed or self._origin.wrapper
            self._report(WRONG_RELEASE, "medium" if is_unsure else _certainty(ending), message, ending.steps())
        for ending in _first(each for each in found if each.outcome.state.again):
            message = f"what `{site.api}` allocates is released twice"
            self._report(DOUBLE_RELEASE, _certainty(ending), message, ending.steps(with_branches=True))

    def _report(self, rule: str, sure: Certainty, message: str, steps: tuple[Step, ...], condition: str = "") -> None:
        row = self._row
        self._findings.append(
            Finding(
                rule=rule,
                verdict="violated",
                severity="warning" if rule in (LEAK_ON_PATH, OVERWRITE) else "error",
                confidence=sure,
                message=message,
                path=row.path,
                line=row.line,
                steps=steps,
                function=row.function,
                subject=f"{row.api} {row.pointer or spell(self._site.nodes[0], 3)}",
                condition=conjoin(row.condition, condition),
            )
        )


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


def _is_passed_over(other: Ending, leak: Ending) -> bool:
    """Whether the early exit that loses the block releases it on another path."""
    if other.kind != "released" or not other.outcome.state.abrupt:
        return False
    here, there = other.outcome.state.events()[-1], leak.outcome.state.events()[-1]
    return (here.path, here.line) == (there.path, there.line)


def _is_accounted_for(ending: Ending) -> bool:
    return ending.kind in ("released", "owned", "returned") and not ending.outcome.state.again


def _handed(found: Sequence[Ending]) -> tuple[Outcome, ...]:
    return tuple(each.outcome for each in found if each.kind == "returned" and each.holder)


def _out_parameter(origin: Origin) -> int | None:
    roots = (at[0] for each in origin.handed for at in each.state.holders())
    return next((root.parameter for root in roots if isinstance(root, ir.Declare)), None)


def _certainty(ending: Ending) -> Certainty:
    state = ending.outcome.state
    return "medium" if state.doubt or state.weak else "high"


def _first(found: Iterator[Ending]) -> list[Ending]:
    return sorted(found, key=lambda each: (_certainty(each) != "high", _length(each)))[:1]


def _length(ending: Ending) -> int:
    return len(ending.outcome.state.events())
