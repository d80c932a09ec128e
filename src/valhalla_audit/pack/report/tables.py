"""The tables of `report.html`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import count_unheld
from valhalla_audit.model.claims import ClaimRow
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import LEAKS
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.result import Result
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.report.support import support_table
from valhalla_audit.pack.sarif import urgency

OWN_TREE = "audited"
_ALWAYS_SHOWN = ("Findings", "Bindings", "Lifecycle", "Files")
_WORST_FIRST = ("partial", "skipped", "parsed")


class _Claim(Struct, frozen=True):
    claim: str
    text: str
    verdict: str
    anchors: int
    rules: tuple[Step, ...]


class _Count(Struct, frozen=True):
    kind: str
    scope: str
    language: str
    name: str
    files: int | None
    code: int | None
    comment: int | None
    blank: int | None
    note: str


class _OverflowStep(Struct, frozen=True):
    stage: str
    name: str
    role: str
    note: str
    path: str = ""
    line: int = 0
    reached_from_path: str = ""
    reached_from_line: int = 0


def report_tables(context: ViewContext) -> dict[str, PageTable]:
    """By id, in the order of their tabs. Those without rows are here too, so that they can be counted."""
    result = context.result
    tables = [
        _findings(result),
        *_reach(result.reach or Reach()),
        _operators(result),
        support_table(context),
        _bindings(result),
        _files(result),
        *(replace(each, is_minor=True) for each in (*_conclusions(result), *_inventories(result), *_gaps(context))),
    ]
    return {table.id: table for table in tables}


def has_tab(table: PageTable) -> bool:
    """A table that only a template can fill is left out when it is empty."""
    return bool(table.rows) or table.title in _ALWAYS_SHOWN


def _findings(result: Result) -> PageTable:
    rows = sorted(result.findings, key=lambda finding: (*urgency(finding), -finding.api_count))
    return PageTable(
        title="Findings",
        about="What the rules concluded: confident violations first, and of those the ones that most APIs reach.",
        rows=rows,
        columns=("rule", "message", "path", "verdict", "confidence"),
        computed={
            "verdict": ["waived" if row.waiver else row.verdict for row in rows],
            "without_waiver": [row.verdict if row.waiver else "" for row in rows],
            "api_count": _api_counts(rows, result),
        },
        filters=("verdict", "confidence", "rule", "severity"),
        names=("rule", "function", "fingerprint"),
        key="fingerprint",
        links={"apis": "apis"},
    )


def _api_counts(rows: Sequence[Finding | NarrowingCast], result: Result) -> list[int | None]:
    """A 0 would claim that no API reaches a row that nobody traced."""
    return [row.api_count if result.reach and row.line else None for row in rows]


def _reach(reach: Reach) -> list[PageTable]:
    return [
        PageTable(
            title="APIs",
            about="What each public API reaches. Choose one for its path to each kernel, operator and binding.",
            rows=reach.apis,
            columns=("python_name", "status", "kernels", "backends", "stops", "path"),
            without=("operators", "bindings"),  # most of the table's size, and the page finds them along the paths
            filters=("status", "backends"),
            names=("python_name", "aliases"),
        ),
        PageTable(
            title="Kernels",
            about="How many public APIs reach each kernel, or why none is known to. Choose one for those APIs.",
            rows=reach.kernels,
            columns=("kernel", "backend", "apis", "nearest_api", "reason", "path"),
            computed={"reached": ["yes" if row.apis else "no" for row in reach.kernels]},
            filters=("reached", "backend", "dtypes", "reason"),
            links={"nearest_api": "apis"},
        ),
    ]


def _operators(result: Result) -> PageTable:
    return PageTable(
        title="Operators",
        about="Each registration of an operator, with its back end and kernel.",
        rows=result.operators,
        columns=("operator", "purpose", "backend", "kernel", "path"),
        computed={"no_kernel_on": [tuple(row.no_kernel_on.split()) for row in result.operators]},
        filters=("purpose", "backend", "no_kernel_on", "duplicate"),
        links={"kernel": "kernels", "operator": "support"},
    )


def _bindings(result: Result) -> PageTable:
    return PageTable(
        title="Bindings",
        about="The Python names that native code provides. One whose function several files define has a row for each.",
        rows=result.bindings,
        columns=("python_name", "kind", "native_symbol", "binding_path"),
        computed={"in_a_module": ["not seen" if count_unheld([row]) else "yes" for row in result.bindings]},
        filters=("kind", "mechanism", "in_a_module"),
        names=("python_name", "native_symbol"),
        links={"python_name": "apis"},
    )


def _files(result: Result) -> PageTable:
    trees = {OWN_TREE: result.coverage, **{prefix_of(each.name): each.coverage for each in result.mounts}}
    rows = [(row, tree) for tree, coverage in trees.items() for row in coverage]
    rows.sort(key=lambda pair: _WORST_FIRST.index(pair[0].status))
    return PageTable(
        title="Files",
        about="Every file of code, those not wholly read first. `--include` brings in what is left out by default.",
        rows=[row for row, _ in rows],
        columns=("path", "status", "reason"),
        computed={"tree": [tree for _, tree in rows]} if result.mounts else {},
        filters=("status", "tree") if result.mounts else ("status",),
    )


def _conclusions(result: Result) -> list[PageTable]:
    allocations = result.lifecycle.allocations
    return [
        PageTable(
            title="Claims",
            about="Statements in words. Choose one for the rules behind it.",
            rows=list(_claims(result)),
            columns=("claim", "text", "verdict", "anchors"),
            filters=("verdict",),
        ),
        PageTable(
            title="Requirements",
            about="Where each requirement lives in the code. That does not say that it is met.",
            rows=result.requirements,
            columns=("requirement", "text", "status", "python_name", "native_symbol"),
            filters=("status",),
            links={"python_name": "apis"},
        ),
        PageTable(
            title="Lifecycle",
            about="The allocations, leaks first, and what becomes of each. Choose a row for its steps.",
            rows=sorted(allocations, key=lambda row: (row.verdict not in LEAKS, row.verdict != "unknown")),
            columns=("function", "api", "verdict", "path"),
            filters=("verdict", "family"),
        ),
        PageTable(
            title="Lifetimes",
            about="How each subject is created, allocates and releases. Choose a row for its steps.",
            rows=result.lifecycle.episodes,
            columns=("subject", "stage", "start", "end"),
            filters=("stage",),
        ),
    ]


def _claims(result: Result) -> Iterator[_Claim]:
    by_claim: dict[str, list[ClaimRow]] = defaultdict(list)
    for row in result.claims:
        by_claim[row.claim].append(row)
    for claim, rows in by_claim.items():
        rules = tuple(Step(row.path, row.line, f"`{row.rule}`, {row.rule_verdict}: {row.message}") for row in rows)
        yield _Claim(claim, rows[0].text, rows[0].verdict, rows[0].anchors, rules)


def _inventories(result: Result) -> list[PageTable]:
    return [
        PageTable(
            title="Options",
            about="The options that the code declares, and where each is first read.",
            rows=result.options,
            columns=("name", "type", "default", "path", "read_path"),
            filters=("table",),
        ),
        PageTable(
            title="Casts",
            about="The conversions to a 16-bit format, as read from the source.",
            rows=result.stability.casts,
            computed={"api_count": _api_counts(result.stability.casts, result)},
            links={"apis": "apis"},
            columns=("function", "source", "target", "rounding", "path"),
            filters=("target", "rounding"),
        ),
        PageTable(
            title="Overflow",
            about="Loss scaling and the detection of overflow, stage by stage, as read from the source.",
            rows=list(_overflow_steps(result)),
            columns=("stage", "name", "role", "note", "path"),
            names=("name",),
            filters=("role",),
        ),
        PageTable(
            title="Census",
            about="The whole tree's lines and binaries. `evidence/census.csv` also lists its undefined functions.",
            rows=[
                _Count(
                    row.kind, row.scope, row.language, row.path, row.files, row.code, row.comment, row.blank, row.note
                )
                for row in result.census
                if row.kind != "undefined"
            ],
            columns=("kind", "scope", "language", "name", "files", "code", "comment"),
            names=("name",),
            filters=("kind", "scope"),
        ),
    ]


def _gaps(context: ViewContext) -> list[PageTable]:
    stops = {(stop.path, stop.line, stop.name): stop for chain in context.result.chains for stop in chain.stops}
    return [
        PageTable(
            title="Stops",
            about="The calls in the traced chains that were not followed, and why.",
            rows=list(stops.values()),
            columns=("name", "reason", "detail", "path"),
            without=("source",),
            filters=("reason",),
        ),
        PageTable(
            title="Unwitnessed",
            about="The edges and nodes that rest on the analyser, since their excerpts alone do not prove them.",
            rows=context.unwitnessed,
            columns=("reason", "path"),
        ),
    ]


def _overflow_steps(result: Result) -> Iterator[_OverflowStep]:
    for trail in result.stability.overflow:
        for step in trail.steps:
            places = step.path, step.line, step.from_path, step.from_line
            yield _OverflowStep(trail.text, step.name, step.role, step.note, *places)
        if trail.gap:
            yield _OverflowStep(trail.text, trail.entry, "gap", trail.gap)
