"""`report.html`: the verdict first, then the evidence behind it."""

from collections import Counter
from collections.abc import Iterator
from urllib.parse import urlsplit

from valhalla_audit.model.coverage import NOT_ANALYSED
from valhalla_audit.model.reach import Paths
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.foldings import foldings_of
from valhalla_audit.pack.links import Links, links_of
from valhalla_audit.pack.page.content import Figure, Page
from valhalla_audit.pack.page.html import to_html
from valhalla_audit.pack.reach_words import QUICK
from valhalla_audit.pack.report.found import verdict
from valhalla_audit.pack.report.overview import sections
from valhalla_audit.pack.report.tables import has_tab, report_tables

_SCOPE = "The report lists the public APIs, operators, bindings and kernels, but not every function."


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    result, links, tables = context.result, links_of(context), report_tables(context)
    has_gaps = any(row.status == "partial" or row.reason.endswith(NOT_ANALYSED) for row in result.coverage)
    headline, tone = verdict(tables["findings"], has_gaps)
    page = Page(
        title=f"Audit of {name}" if (name := _project(context, links)) else "Audit",
        first_tab="Verdict",
        headline=headline,
        tone=tone,
        sections=sections(context, tables, links),
        figures=[Figure(folding.to()) for folding in foldings_of(context)],
        tables=[table for table in tables.values() if has_tab(table)],
        scope=_SCOPE if result.reach else f"The pack was {QUICK}.",
        paths=result.reach.paths if result.reach else Paths(),
        options=[word for name in context.mounts for word in ("--with", f"PATH/TO/{name}")],
    )
    yield "report.html", to_html(page, links, context.text)


def _project(context: ViewContext, links: Links) -> str:
    """The folder's own name will not do: it varies by machine."""
    if links.root:
        return urlsplit(context.plan.link_base).path.strip("/").removesuffix(".git")
    result = context.result
    names = [chain.entry for chain in result.chains if "." in chain.entry and ":" not in chain.entry]
    packages = Counter(name.partition(".")[0] for name in names or (row.python_name for row in result.bindings))
    return packages.most_common(1)[0][0] if packages else ""
