"""What `audit` says when it is done."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from valhalla_audit.model.bindings import count_bindings
from valhalla_audit.model.coverage import unread_native
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.mounts import Mounted, prefix_of
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import at, counted
from valhalla_audit.pack.reach_words import api_shares, kernel_share, some_of, without_chain
from valhalla_audit.pack.sarif import urgency
from valhalla_audit.source.selection import LEFT_OUT, path_matcher
from valhalla_audit.templates.loader import BASE
from valhalla_audit.templates.plan import Plan

_RULES_SHOWN = 8
_NO_BINDINGS = "0 by pybind11, nanobind, Boost.Python, the C API, Cython, SWIG, ctypes or cffi"


def summary(result: Result, plan: Plan, source: Path, output: Path, mounts: Sequence[Path] = ()) -> Iterator[str]:
    revision, reach = result.revision, result.reach
    at = f" at {revision.commit[:12]}" if revision.commit else " (no git commit)"
    changed = f", with {counted(len(revision.differing), 'file')} differing from it" if revision.differing else ""
    yield f"Audited {source}{at}{changed}"
    violated = [finding for finding in result.findings if finding.verdict == "violated" and not finding.waiver]
    rows = {
        "files": _files(result),
        "mounted": ", ".join(_mounted(result, each) for each in result.mounts),
        "not read": unread_native(result.coverage, result.bindings),
        "templates": ", ".join(name for name in plan.templates if name != BASE),
        "bindings": f"{count_bindings(result.bindings):,}" if result.bindings else _NO_BINDINGS,
        "operators": f"{len({each.operator for each in result.operators}):,}" if result.operators else "",
        "reach": api_shares(reach) if reach else "left out by --quick: only the chains were traced",
        "": kernel_share(reach) if reach and reach.kernels else "",
        "chains": _chains(result),
        "allocations": f"{len(result.lifecycle.allocations):,}",
        "findings": f"{len(violated):,}"
        + f" ({sum(each.confident for each in violated):,} confident)" * bool(violated),
    }
    yield from (f"  {label:<12}{text}" for label, text in rows.items() if text)
    yield from _by_rule(violated, plan)
    yield f"Wrote {output}" + (f"; open {output / 'report.html'}" if output.is_dir() else "")
    trees = [word for each in mounts for word in ("--with", str(each))]
    yield f"Next: {shlex.join(['valhalla', 'verify', str(output), '--source', str(source), *trees])}"


def _by_rule(violated: Sequence[Finding], plan: Plan) -> Iterator[str]:
    """Each rule with its count and its most serious finding. The project's own code comes before any other."""
    aside = path_matcher((*plan.settings.vendored, *plan.settings.secondary))

    def is_aside(finding: Finding) -> bool:
        return not LEFT_OUT.isdisjoint(finding.path.split("/")[:-1]) or bool(aside and aside(finding.path))

    rules: dict[str, list[Finding]] = {}
    for finding in sorted(violated, key=lambda each: (is_aside(each), urgency(each))):
        rules.setdefault(finding.rule, []).append(finding)
    for rule, found in list(rules.items())[:_RULES_SHOWN]:
        first, confident = found[0], sum(each.confident for each in found)
        yield f"    {rule}: {len(found):,}" + f" ({confident:,} confident)" * bool(confident)
        if first.confident:
            reached = f"; reached from {some_of(first.apis[:1], first.api_count)}" if first.apis else ""
            yield f"      {at(first.path, first.line)}: {rule}: {first.message}{reached}"
    if len(rules) > _RULES_SHOWN:
        yield f"    and {counted(len(rules) - _RULES_SHOWN, 'more rule')}"


def _mounted(result: Result, tree: Mounted) -> str:
    at = f" at {tree.revision.commit[:12]}" if tree.revision.commit else ""
    names = {each.name for each in result.crossings if each.target_path.startswith(prefix_of(tree.name))}
    return f"{tree.name}{at}" + f" (calls of {counted(len(names), 'name')} go on there)" * bool(result.reach)


def _files(result: Result) -> str:
    files = Counter(row.status for row in result.coverage)
    said = f"{files['parsed']:,} parsed, {files['partial']:,} in part, {files['skipped']:,} skipped"
    reasons = Counter(row.reason for row in result.coverage if row.status == "skipped")
    if reasons.keys() == {"left out by default"}:
        return f"{said} as tests or third-party code (--include GLOB)"
    if reasons:
        return f"{said} (evidence/coverage.csv says why)"
    return said


def _chains(result: Result) -> str:
    if not result.chains:
        return "none: name one with --entry NAME"
    return f"{len(result.chains):,}" + f"; {without_chain(result)} (--entry NAME)" * bool(result.untraced)
