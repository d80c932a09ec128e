"""Tells the findings that a change brings from those that it only moves."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import asdict, replace
from rapidfuzz import fuzz

from valhalla_audit.checks.fingerprints import normalised
from valhalla_audit.checks.waivers import conclude, read_waivers, split_by_base
from valhalla_audit.gate.outcome import Block
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.text import at
from valhalla_audit.pipeline.audit import findings_of
from valhalla_audit.pipeline.project import Project
from valhalla_audit.source.changes import Changes

_ALIKE = 75  # of 100


def violations(project: Project) -> list[Finding]:
    """The violated findings of a tree. They are found as an audit finds them, so both sides are judged alike."""
    found = findings_of(project.checked, project.surveyed)
    return [each for each in conclude(found, read_waivers(project.index, project.plan)) if each.verdict == "violated"]


def new_findings(
    found: list[Finding], changes: Changes, base: Project, head: Project, notes: list[str]
) -> Iterator[Block]:
    """A block for each confident violation in `found`, the working tree's, that the base lacks. Others are notes."""
    brought = _brought(found, changes, base, head)
    if not brought:
        return
    standing, _ = split_by_base(read_waivers(head.index, head.plan), read_waivers(base.index, base.plan))
    for finding in brought:
        place = ": ".join(filter(None, (at(finding.path, finding.line), finding.rule)))
        excuses_itself = finding.waiver and not any(waiver.matches(finding) for waiver in standing)
        counted = replace(finding, waiver="") if excuses_itself else finding
        if counted.confident:
            fix = (
                f'correct the code, or first merge a [[waiver]] with fingerprint = "{finding.fingerprint}" and a reason'
            )
            why = "; a waiver in the change itself does not count" if excuses_itself else ""
            yield Block(**asdict(counted), fix=fix + why)
        elif finding.waiver:
            notes.append(f"{place} is new, and waived: {finding.waiver}")
        else:
            notes.append(f"{place} is new, but too uncertain to block: {finding.message}")


def _brought(found: list[Finding], changes: Changes, base: Project, head: Project) -> list[Finding]:
    """The violations that the base lacks. Each of the base's accounts for at most one of the change's."""
    before = violations(base) if found else []
    # Of twins in one function, the one on an untouched line is the old one.
    after = sorted(found, key=lambda finding: changes.covers(finding.path, finding.line, finding.line))
    vanished = _surplus(before, after)

    def is_successor(finding: Finding, of: Finding) -> bool:
        """Renaming a file, a function or a variable leaves a finding what it was."""
        nearby = finding.path == of.path or finding.function == of.function or of.path in changes.lost
        return finding.rule == of.rule and nearby and fuzz.ratio(_text(head, finding), _text(base, of)) >= _ALIKE

    brought = []
    for finding in _surplus(after, before):
        if earlier := next((each for each in vanished if is_successor(finding, each)), None):
            vanished.remove(earlier)
        else:
            brought.append(finding)
    return sorted(brought, key=lambda finding: (finding.path, finding.line))


def _surplus(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    def identity(finding: Finding) -> tuple[str, ...]:
        return finding.rule, finding.path, finding.function, normalised(finding.subject)

    known = Counter(map(identity, others))
    surplus = []
    for finding in findings:
        known[identity(finding)] -= 1
        if known[identity(finding)] < 0:
            surplus.append(finding)
    return surplus


def _text(project: Project, finding: Finding) -> str:
    return normalised(project.snapshot.line(finding.path, finding.line)) if finding.line else finding.message
