"""The tables of `report.html`."""

from valhalla_audit.model.lifecycle import LEAKS
from valhalla_audit.model.result import Result
from valhalla_audit.pack.page.content import Table
from valhalla_audit.pack.sarif import urgency

_ALWAYS_SHOWN = ("Findings", "Bindings", "Lifecycle", "Coverage")


def report_tables(result: Result) -> list[Table]:
    """A table that only a template can fill is left out when it is empty."""
    tables = [*_conclusions(result), *_inventories(result)]
    return [table for table in tables if table.rows or table.title in _ALWAYS_SHOWN]


def _conclusions(result: Result) -> list[Table]:
    allocations = result.lifecycle.allocations
    return [
        Table(
            title="Findings",
            about="What the rules concluded, violations first. Choose a row for its steps.",
            rows=sorted(result.findings, key=urgency),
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


def _inventories(result: Result) -> list[Table]:
    return [
        Table(
            title="Bindings",
            about="The Python names that native code provides.",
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
            rows=result.stability.casts,
            columns=("function", "source", "target", "rounding", "path"),
            filters=("target", "rounding"),
        ),
        Table(
            title="Coverage",
            about="The files that were skipped, or parsed only in part.",
            rows=sorted((row for row in result.coverage if row.status != "parsed"), key=lambda row: row.status),
            columns=("path", "status", "reason"),
            filters=("status",),
        ),
    ]
