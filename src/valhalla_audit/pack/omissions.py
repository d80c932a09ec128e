"""What a pack leaves out or waives, in sentences that its receiver is always shown."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.mounts import prefix_of, split_path
from valhalla_audit.model.text import at, counted, shortened
from valhalla_audit.pack.manifest import Terms
from valhalla_audit.templates.departures import altered_sections
from valhalla_audit.templates.plan import Plan

_NAMED = 10
_WIDTH = 160
_SAID = frozenset({"exclude", "vendored", "waiver", "numerics.paths"})


def omissions(
    terms: Terms, coverage: Sequence[Coverage], findings: Sequence[Finding], is_own: bool = True
) -> Iterator[str]:
    """A plan that this analyser wrote `is_own`, and can be compared with its templates."""
    for reading in (terms.reading, *terms.mounts):
        own = [row for row in coverage if split_path(row.path, [each.name for each in terms.mounts])[0] == reading.name]
        try:
            said = list(_of_plan(msgspec.convert(reading.plan, Plan), own, is_own))
        except (msgspec.ValidationError, RecursionError):
            said = ["this release cannot read the plan, so what it leaves out is not known: see manifest.json"]
        yield from (f"in {prefix_of(reading.name)}, " * bool(reading.name) + each for each in said)
    waived = [each for each in findings if each.waiver]
    for each in waived[:_NAMED]:
        yield f"waived: {each.rule} at {at(each.path, each.line)}, because: {shortened(each.waiver, _WIDTH)}"
    if len(waived) > _NAMED:
        yield f"waived: {counted(len(waived) - _NAMED, 'more finding')}, each with its reason in findings.json"


def _of_plan(plan: Plan, coverage: Sequence[Coverage], is_own: bool) -> Iterator[str]:
    settings = plan.settings
    excluded = [row.path for row in coverage if row.reason == "excluded"]
    if settings.exclude or excluded:
        files = f"{counted(len(excluded), 'file')}{': ' * bool(excluded)}{_some(excluded)}"
        yield f"the plan excludes {_some(settings.exclude)}, which leaves out {files}"
    if by_default := [row.path for row in coverage if row.reason == "left out by default"]:
        yield f"left out by default, as tests or third-party code: {counted(len(by_default), 'file')}"
    if settings.vendored:
        yield f"the plan takes these for vendored code: {_some(settings.vendored)}"
    if settings.numerics.paths:
        yield f"the plan checks numerics only in {_some(settings.numerics.paths)}"
    if macros := [*(f"-D {each}" for each in plan.defines), *(f"-U {each}" for each in plan.undefines)]:
        yield f"the plan leaves out the code that these rule out: {_some(macros)}"
    if altered := [each for each in altered_sections(plan) if each not in _SAID] if is_own else []:
        yield f"the plan alters what the built-in templates say of {_some(altered)}"


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _NAMED:,} more" * (len(listed) > _NAMED)
    return ", ".join(shortened(each, _WIDTH) for each in listed[:_NAMED]) + more
