"""The tables of `report.html`."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import LEAKS
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.result import Result
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.pack.page.content import Table
from valhalla_audit.pack.reach_words import some_of
from valhalla_audit.pack.sarif import urgency

_ALWAYS_SHOWN = ("Findings", "Bindings", "Lifecycle", "Coverage")
_LIST_CHARACTERS = 1_200_000  # in one column of the APIs, shared evenly among its rows

Reached = TypeVar("Reached", Finding, NarrowingCast)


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


def report_tables(result: Result) -> list[Table]:
    """A table that only a template can fill is left out when it is empty."""
    tables = [*_conclusions(result), *_reach(result.reach or Reach()), *_inventories(result)]
    return [table for table in tables if table.rows or table.title in _ALWAYS_SHOWN]


def _conclusions(result: Result) -> list[Table]:
    allocations = result.lifecycle.allocations
    return [
        Table(
            title="Findings",
            about="What the rules concluded, violations first. Choose a row for its steps.",
            rows=_with_apis(sorted(result.findings, key=urgency)),
            without=("api_count",),
            columns=("rule", "verdict", "confidence", "message", "path"),
            filters=("verdict", "confidence", "rule"),
        ),
        Table(
            title="Claims",
            about="Statements in words, with a row for each rule behind them.",
            rows=result.claims,
            columns=("claim", "text", "verdict", "rule", "rule_verdict", "path"),
            filters=("verdict", "rule_verdict"),
        ),
        Table(
            title="Requirements",
            about="Where each requirement lives in the code. That does not say that it is met.",
            rows=result.requirements,
            columns=("requirement", "text", "status", "python_name", "native_symbol"),
            filters=("status",),
        ),
        Table(
            title="Lifecycle",
            about="The allocations, leaks first, and what becomes of each. Choose a row for its steps.",
            rows=sorted(allocations, key=lambda row: (row.verdict not in LEAKS, row.verdict != "unknown")),
            columns=("function", "api", "verdict", "path"),
            filters=("verdict", "family"),
        ),
        Table(
            title="Lifetimes",
            about="How each subject is created, allocates and releases. Choose a row for its steps.",
            rows=result.lifecycle.episodes,
            columns=("subject", "stage", "start", "end"),
            filters=("stage",),
        ),
    ]


def _with_apis(rows: Iterable[Reached]) -> list[Reached]:
    """The count joins the names: alone, a 0 would claim that no API reaches a row that nobody traced."""
    return [replace(row, apis=(some_of(row.apis, row.api_count),)) if row.apis else row for row in rows]


def _reach(reach: Reach) -> list[Table]:
    width = _LIST_CHARACTERS // max(len(reach.apis), 1)

    def fitted(names: tuple[str, ...]) -> tuple[str, ...]:
        kept = bisect_right(list(accumulate(map(len, names[:width]))), width) or 1
        return names if kept >= len(names) else (some_of(names[:kept], len(names)),)

    return [
        Table(
            title="APIs",
            about="What each public API reaches. Long lists are shortened here; evidence/api_reach.csv has more.",
            rows=[
                replace(
                    row, aliases=fitted(row.aliases), operators=fitted(row.operators), bindings=fitted(row.bindings)
                )
                for row in reach.apis
            ],
            columns=("python_name", "status", "kernels", "stops", "path"),
            filters=("status", "backends") if any(row.backends for row in reach.apis) else ("status",),
        ),
        Table(
            title="Kernels",
            about="How many public APIs reach each kernel, or why none is known to.",
            rows=reach.kernels,
            columns=("kernel", "backend", "apis", "nearest_api", "reason", "path"),
            filters=("backend",),
        ),
    ]


def _inventories(result: Result) -> list[Table]:
    return [
        Table(
            title="Bindings",
            about="The Python names that native code provides through pybind11, nanobind, the C API, ctypes or cffi.",
            rows=result.bindings,
            columns=("python_name", "kind", "native_symbol", "binding_path"),
            filters=("kind", "mechanism"),
        ),
        Table(
            title="Operators",
            about="Each operator in a registry, with its back end and kernel.",
            rows=result.operators,
            columns=("operator", "purpose", "backend", "kernel", "path"),
            filters=("purpose", "backend", "no_kernel_on", "duplicate"),
        ),
        Table(
            title="Options",
            about="The options that the code declares, and where each is first read.",
            rows=result.options,
            columns=("name", "type", "default", "path", "read_path"),
            filters=("table",),
        ),
        Table(
            title="Casts",
            about="The conversions to a 16-bit format, as read from the source.",
            rows=_with_apis(result.stability.casts),
            without=("api_count",),
            columns=("function", "source", "target", "rounding", "path"),
            filters=("target", "rounding"),
        ),
        Table(
            title="Overflow",
            about="Loss scaling and the detection of overflow, stage by stage, as read from the source.",
            rows=list(_overflow_steps(result)),
            columns=("stage", "name", "role", "note", "path"),
            filters=("role",),
        ),
        Table(
            title="Census",
            about="The whole tree's lines and binaries. evidence/census.csv also lists its undefined functions.",
            rows=[
                _Count(
                    row.kind, row.scope, row.language, row.path, row.files, row.code, row.comment, row.blank, row.note
                )
                for row in result.census
                if row.kind != "undefined"
            ],
            columns=("kind", "scope", "language", "name", "files", "code", "comment"),
            filters=("kind", "scope"),
        ),
        Table(
            title="Coverage",
            about="The files that were skipped, or parsed only in part. --include brings in those left out by default.",
            rows=sorted((row for row in result.coverage if row.status != "parsed"), key=lambda row: row.status),
            columns=("path", "status", "reason"),
            filters=("status",),
        ),
    ]


def _overflow_steps(result: Result) -> Iterator[_OverflowStep]:
    for trail in result.stability.overflow:
        for step in trail.steps:
            places = step.path, step.line, step.from_path, step.from_line
            yield _OverflowStep(trail.text, step.name, step.role, step.note, *places)
        if trail.gap:
            yield _OverflowStep(trail.text, trail.entry, "gap", trail.gap)
