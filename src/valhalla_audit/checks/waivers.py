"""Apply a project's waivers to its findings. A waived finding stays in the list, with the reason."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct, structs

from valhalla_audit.checks.fingerprints import fingerprinted, normalised
from valhalla_audit.checks.waiver_comments import waiver_comments
from valhalla_audit.index.index import Index
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.patterns import GLOB, GLOB_OF_END, Patterns
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.loader import PROJECT_FILE
from valhalla_audit.templates.plan import Plan
from valhalla_audit.templates.waivers import Waiver

UNUSED = "unused-waiver"
MALFORMED = "malformed-waiver"
RULES = {
    UNUSED: "A waiver matches no finding.",
    MALFORMED: "A waiver in a comment lacks its rule or its reason, so it waives nothing.",
}

_WRAPPING = re.compile(r"[\s(),\\]")  # what a formatter may add or drop
_path_matcher = cache(path_matcher)


class Written(Struct, frozen=True, kw_only=True):
    """A waiver where it was written. One in a comment `covers` the lines of one statement, which is `code`."""

    rule: str
    reason: str
    path: str
    line: int
    table: Waiver | None = None
    covers: tuple[int, int] = (0, 0)
    code: str = ""

    @property
    def identity(self) -> object:
        """What stays the same when lines move or are wrapped, or the reason is reworded."""
        if self.table:
            return structs.replace(self.table, reason="any")
        return self.path, self.rule, _WRAPPING.sub("", self.code), bool(self.reason)

    def matches(self, finding: Finding) -> bool:
        table = self.table
        if self.rule and finding.rule not in Patterns([self.rule], GLOB):
            return False
        if table is None:
            return finding.path == self.path and self.covers[0] <= finding.line <= self.covers[1]
        covers = _path_matcher((table.path,) if table.path else ())
        return (
            table.fingerprint.strip().lower() in ("", finding.fingerprint)
            and (not table.function or finding.function in Patterns([table.function], GLOB_OF_END))
            and (covers is None or covers(finding.path))
        )


def conclude(findings: Iterable[Finding], waivers: Sequence[Written]) -> list[Finding]:
    """All the findings of an audit, in order, with fingerprints and waivers, and one for each waiver that is idle."""
    valid = [waiver for waiver in waivers if waiver.table or (waiver.rule and waiver.reason)]
    used: set[Written] = set()
    concluded = []
    for finding in fingerprinted(findings):
        matching = [waiver for waiver in valid if waiver.matches(finding)]
        used.update(matching)
        concluded.append(_waived(finding, matching[0]) if matching else finding)
    return fingerprinted([*concluded, *(_idle(waiver) for waiver in waivers if waiver not in used)])


def read_waivers(index: Index, plan: Plan) -> list[Written]:
    """A tree's waivers: those in the plan, then those in comments."""
    snapshot = index.snapshot
    waivers = _placed(plan.settings.waiver, snapshot.text(PROJECT_FILE) if PROJECT_FILE in snapshot.others else b"")
    for path in sorted({path for word in ("waive", "Waive", "WAIVE") for path in index.mentioning(word)}):
        waivers += [
            Written(rule=rule, reason=c.reason, path=path, line=c.line, covers=c.covers, code=normalised(c.code))
            for c in waiver_comments(snapshot.text(path), snapshot.files[path].language == "cpp")
            for rule in c.rules or ("",)
        ]
    return waivers


def split_by_base(waivers: Iterable[Written], base: Iterable[Written]) -> tuple[list[Written], list[Written]]:
    """The waivers that an earlier revision already had, and those added since."""
    left = Counter(waiver.identity for waiver in base)
    kept: list[Written] = []
    added: list[Written] = []
    for waiver in waivers:
        left[waiver.identity] -= 1
        (kept if left[waiver.identity] >= 0 else added).append(waiver)
    return kept, added


def _placed(tables: Sequence[Waiver], settings: bytes) -> list[Written]:
    """A plan keeps no positions, so each table is looked for by its reason. One from another file has no place."""
    lines = dict(enumerate(settings.decode().split("\n"), 1))
    placed = []
    for table in tables:
        opening = re.split(r"""["'\\\n]""", table.reason.strip())[0]
        line = next((number for number, text in lines.items() if "reason" in text and opening in text), 0)
        lines.pop(line, None)
        path = PROJECT_FILE if line else ""
        placed.append(Written(rule=table.rule.strip(), reason=table.reason.strip(), path=path, line=line, table=table))
    return placed


def _waived(finding: Finding, waiver: Written) -> Finding:
    steps = (Step(waiver.path, waiver.line, f"waived: {waiver.reason}"),) if waiver.line else ()
    return structs.replace(finding, waiver=waiver.reason, steps=finding.steps + steps)


def _idle(waiver: Written) -> Finding:
    table = waiver.table
    keys = (table.rule, table.path, table.function, table.fingerprint) if table else (waiver.rule, waiver.code)
    if table or (waiver.rule and waiver.reason):
        covered = " ".join(filter(None, keys)) if table else f"{waiver.rule} on line {waiver.covers[0]}"
        rule, message = UNUSED, f"the waiver for {covered} matches no finding"
    else:
        rule, message = MALFORMED, "this waives nothing: write `valhalla: waive RULE -- reason`"
    return Finding(
        rule=rule,
        verdict="violated",
        severity="warning",
        # What a waiver matches depends on -D, -U and --exclude, so an idle one must not block a merge.
        confidence="medium",
        message=message,
        path=waiver.path,
        line=waiver.line,
        subject=" ".join(keys),
    )
