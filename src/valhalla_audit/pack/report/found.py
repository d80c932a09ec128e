"""What the overview says of the findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

from valhalla_audit.model.findings import Finding
from valhalla_audit.model.text import at, counted, shortened
from valhalla_audit.pack.page.content import Card, Grid, Section, Tone
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.page.words import ViewLink, Word, Words, with_code

_NAMED = 4
_WIDTH = 200
_COLUMNS: dict[str, dict[str, str | tuple[str, ...]]] = {
    "Confident": {"verdict": "violated", "confidence": "high"},
    "Less sure": {"verdict": "violated", "confidence": ("medium", "low")},
    "Unknown": {"verdict": "unknown"},
    "Waived": {"verdict": "waived"},
}


def verdict(findings: PageTable, has_gaps: bool) -> tuple[Words, Tone]:
    violated, unknown, waived = (findings.where(verdict=each) for each in ("violated", "unknown", "waived"))
    confident = findings.where(**_COLUMNS["Confident"])
    left: Words = ["; ", unknown.counted("check"), " left unknown"] if unknown else []
    if violated:
        found = [violated.counted("violation"), " found, ", confident.said("with high confidence"), *left]
        return found, "bad" if confident else "unsure"
    apart: Words = [", apart from ", waived.said("waived")] if waived else []
    return ["No violation found in what was read", *apart, *left], "unsure" if unknown or has_gaps else "good"


def worst(findings: PageTable) -> Section | None:
    """Confident ones come first. Each rule has its turn, so that one rule does not take every place."""
    rows, turns = cast(Sequence[Finding], findings.rows), Counter[str]()
    ranks = []
    for number, row in enumerate(rows):
        if row.verdict == "violated" and not row.waiver:
            turns[row.rule] += 1
            ranks.append((not row.confident, turns[row.rule], number))
    cards = [_card(rows[number], findings.address_of(number)) for *_, number in sorted(ranks)[:_NAMED]]
    return Section("The worst findings", cards=cards) if cards else None


def _card(finding: Finding, address: str) -> Card:
    reached = f"reached from {counted(finding.api_count, 'public API')}" * bool(finding.api_count)
    doubt = f"{finding.confidence} confidence" * (not finding.confident)
    detail = " · ".join(filter(None, (finding.rule, at(finding.path.rpartition("/")[2], finding.line), doubt, reached)))
    return Card(
        address, "bad" if finding.confident else "unsure", with_code(shortened(finding.message, _WIDTH)), detail
    )


def by_rule(findings: PageTable) -> Section:
    headings = [heading for heading, filters in _COLUMNS.items() if findings.where(**filters)]
    live = (rule for rule, each in zip(*map(findings.values, ("rule", "verdict")), strict=True) if each != "holds")
    rows = [list(_rule_row(findings, rule, headings)) for rule, _ in Counter(live).most_common()]
    held = findings.where(verdict="holds")
    lines: list[Words] = (
        [[held.counted("check"), " held."]] if held else [] if rows else [["No rule reported anything."]]
    )
    return Section("Findings by rule", grid=Grid(("Rule", *headings), rows) if rows else None, lines=lines)


def _rule_row(findings: PageTable, rule: str, headings: Sequence[str]) -> Iterator[Word]:
    yield ViewLink(rule, findings.where(rule=rule).address)
    for heading in headings:
        selection = findings.where(rule=rule, **_COLUMNS[heading])
        yield selection.said() if selection else ""
