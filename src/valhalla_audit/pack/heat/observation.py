"""The heat map's page, table and summary."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.foldings import foldings_of
from valhalla_audit.pack.heat.matching import Match, match
from valhalla_audit.pack.heat.timings import Profile, Timing
from valhalla_audit.pack.links import links_of
from valhalla_audit.pack.observations import Observation
from valhalla_audit.pack.page.content import Figure, Grid, Heat, Page, Section
from valhalla_audit.pack.page.html import to_html
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.page.words import Verbatim, ViewLink
from valhalla_audit.pack.tables import struct_table

Status = Literal["drawn", "not traced", "unmatched"]

_MEANINGS: dict[Status, str] = {
    "drawn": "drawn on a chain",
    "not traced": "registered in the source, but on no traced chain",
    "unmatched": "not matched to the source",
}
_CAUTION = "An operator's time covers all its uses in the run, and does not show which entry called it."
_LISTED = 8
_WORTH_SHOWING = 0.05  # of the hottest


class _Row(Struct, frozen=True, kw_only=True):
    """A row of `heat_map.csv`. `own_percent` is among the rows of its kind and process."""

    name: str
    kind: str
    status: Status
    calls: int
    total_ms: float
    own_ms: float
    own_percent: float
    side: str
    process: str
    path: str
    line: int
    entries: str


def heat_map(profile: Profile, context: ViewContext) -> Observation:
    chains = context.result.chains
    matches = match(profile, context.result)
    rows = list(_rows(matches, chains))
    table = PageTable(
        title="Timings",
        about="Everything in the profile. Own time leaves out what ran nested within.",
        rows=rows,
        columns=("name", "status", "calls", "total_ms", "own_ms", "own_percent", "path"),
        filters=("status", "kind"),
    )
    tally = {status: table.where(status=status) for status in _MEANINGS}
    page = Page(
        title="Heat map",
        first_tab="Summary",
        headline=[
            table.where().counted("thing"),
            f" timed in {profile.file_name}: ",
            tally["drawn"].said(_MEANINGS["drawn"]),
        ],
        tone="good" if tally["drawn"] else "unsure",
        sections=[
            *(_section(status, table, rows) for status in _MEANINGS if tally[status]),
            Section("What was read", lines=[[profile.reading], ["SHA-256 ", Verbatim(profile.digest)], [_CAUTION]]),
        ],
        figures=_figures(matches, context),
        tables=[table],
        scope="This page has only what was timed, and the chains that it is drawn on. The report has the rest.",
    )
    counts = ", ".join(f"{tally[status].count:,} {status}" for status in _MEANINGS)
    files = {
        "heat_map.html": to_html(page, links_of(context), context.text),
        "heat_map.csv": struct_table(_Row, rows),
    }
    return Observation("Heat map", f"{profile.file_name}: {counts}", files)


def _rows(matches: list[Match], chains: list[Chain]) -> Iterator[_Row]:
    wholes: dict[tuple[str, str], float] = defaultdict(float)
    for each in matches:
        wholes[each.timing.kind, each.timing.process] += each.timing.own
    for each in matches:
        timing = each.timing
        places = [(node.path, node.line) for _, node in each.nodes] or [
            (row.path, row.line) for row in each.registrations
        ]
        path, line = places[0] if places else ("", 0)
        yield _Row(
            name=timing.name,
            kind=timing.kind,
            status="drawn" if each.nodes else "not traced" if each.registrations else "unmatched",
            calls=timing.calls,
            total_ms=round(timing.total / 1e3, 6),
            own_ms=round(timing.own / 1e3, 6),
            own_percent=round(100 * timing.own / (wholes[timing.kind, timing.process] or 1), 2),
            side=timing.side,
            process=timing.process,
            path=path,
            line=line,
            entries=" ".join(dict.fromkeys(chains[position].entry for position, _ in each.nodes)),
        )


def _section(status: Status, table: PageTable, rows: list[_Row]) -> Section:
    first = [number for number, row in enumerate(rows) if row.status == status][:_LISTED]
    timed = [
        (ViewLink(shortened(rows[number].name, 80), table.address_of(number)), _duration(rows[number].total_ms * 1e3))
        for number in first
    ]
    whole = table.where(status=status).said("in all")
    return Section(_MEANINGS[status].capitalize(), grid=Grid(("Name", "Time"), timed), lines=[[whole]])


def _figures(matches: list[Match], context: ViewContext) -> list[Figure]:
    """The chains that have any heat, the hottest first. All share one scale."""
    hottest = max((each.timing.total for each in matches if each.nodes), default=0) or 1
    heats: dict[int, dict[str, Heat]] = {}
    for each in matches:
        for position, node in each.nodes:
            heats.setdefault(position, {}).setdefault(node.id, _heat(each.timing, hottest))
    foldings = foldings_of(context)
    return [
        Figure(foldings[position].to(keep=[node for node in heat if heat[node].level >= _WORTH_SHOWING]), heat)
        for position, heat in heats.items()
    ]


def _heat(timing: Timing, hottest: float) -> Heat:
    detail = f"{timing.name}: {_duration(timing.total)} in {counted(timing.calls, 'call')} from anywhere in the run"
    if timing.own < timing.total:
        detail += f", of which {_duration(timing.own)} its own"
    if timing.kind == "operator" and not timing.side:
        detail += ". The profile does not say which back end ran it"
    return Heat(round(timing.total / hottest, 3), _duration(timing.total), detail)


def _duration(microseconds: float) -> str:
    unit, size = ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("µs", 1)
    return f"{microseconds / size:,.1f} {unit}"
