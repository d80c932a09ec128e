"""What `audit` says when it is done."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted
from valhalla_audit.templates.loader import BASE
from valhalla_audit.templates.plan import Plan


def summary(result: Result, plan: Plan, source: Path, output: Path) -> Iterator[str]:
    revision = result.revision
    at = f" at {revision.commit[:12]}" if revision.commit else " (no git commit)"
    changed = f", with {counted(len(revision.differing), 'file')} differing from it" if revision.differing else ""
    yield f"Audited {source}{at}{changed}"
    files = Counter(row.status for row in result.coverage)
    untraced = (
        f"; {result.untraced:,} more public callables reach native code (--entry NAME)" if result.untraced else ""
    )
    violated = [finding for finding in result.findings if finding.verdict == "violated" and not finding.waiver]
    rows = {
        "files": f"{files['parsed']:,} parsed, {files['partial']:,} in part, {files['skipped']:,} skipped",
        "templates": ", ".join(name for name in plan.templates if name != BASE),
        "bindings": f"{len(result.bindings):,}",
        "operators": f"{len({each.operator for each in result.operators}):,}" if result.operators else "",
        "chains": f"{len(result.chains):,}{untraced}" if result.chains else "none: name one with --entry NAME",
        "allocations": f"{len(result.lifecycle.allocations):,}",
        "findings": f"{len(violated):,}"
        + f" ({sum(each.confident for each in violated):,} confident)" * bool(violated),
    }
    yield from (f"  {label:<12}{text}" for label, text in rows.items() if text)
    yield f"Wrote {output}" + (f"; open {output / 'report.html'}" if output.is_dir() else "")
    yield f"Next: valhalla verify {shlex.quote(str(output))} --source {shlex.quote(str(source))}"
