"""`report.html`: the verdict first, then the evidence behind it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal
from urllib.parse import urlsplit

from valhalla_audit.model.coverage import unread_native
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.foldings import foldings_of
from valhalla_audit.pack.layout import UNWITNESSED
from valhalla_audit.pack.links import Links, links_of
from valhalla_audit.pack.page.content import Figure, Item, Page, Section
from valhalla_audit.pack.page.html import to_html
from valhalla_audit.pack.reach_words import QUICK, api_shares, kernel_share, without_chain
from valhalla_audit.pack.report_tables import report_tables

_NAMED = 5
_NOTHING_LEFT_OUT = "It excludes and waives nothing."


def files(context: Context) -> Iterator[tuple[str, bytes]]:
    result = context.result
    links = links_of(context)
    headline, tone = _verdict(result)
    page = Page(
        title=f"Audit of {name}" if (name := _project(context, links)) else "Audit",
        first_tab="Verdict",
        headline=headline,
        tone=tone,
        sections=[
            Section("What was audited", list(_audited(context))),
            Section("What was found", list(_found(result))),
            Section("What was not covered", list(_not_covered(context)) or [Item("No gap is known.")]),
            Section("What the plan leaves out", [Item(each) for each in context.omissions or [_NOTHING_LEFT_OUT]]),
            Section("How to re-check it", list(_recheck(context))),
        ],
        figures=[Figure(folding.to()) for folding in foldings_of(context)],
        tables=report_tables(result),
    )
    yield "report.html", to_html(page, links, context.excerpt)


def _project(context: Context, links: Links) -> str:
    """The folder's own name will not do: it varies by machine."""
    if links.root:
        return urlsplit(context.plan.link_base).path.strip("/").removesuffix(".git")
    result = context.result
    names = [chain.entry for chain in result.chains if "." in chain.entry and ":" not in chain.entry]
    packages = Counter(name.partition(".")[0] for name in names or (row.python_name for row in result.bindings))
    return packages.most_common(1)[0][0] if packages else ""


def _verdict(result: Result) -> tuple[str, Literal["good", "bad", "unsure"]]:
    live = [finding for finding in result.findings if not finding.waiver]
    verdicts = Counter(finding.verdict for finding in live)
    confident = sum(finding.confident for finding in live)
    unknown = f"; {counted(verdicts['unknown'], 'check')} left unknown" if verdicts["unknown"] else ""
    if verdicts["violated"]:
        found = f"{counted(verdicts['violated'], 'violation')} found, {confident:,} with high confidence{unknown}"
        return found, "bad" if confident else "unsure"
    waived = len(result.findings) - len(live)
    apart = f", apart from {waived:,} waived" if waived else ""
    gaps = unknown or any(row.status == "partial" for row in result.coverage)
    return f"No violation found in what was read{apart}{unknown}", "unsure" if gaps else "good"


def _audited(context: Context) -> Iterator[Item]:
    revision, plan = context.result.revision, context.plan
    yield Item("Commit", revision.commit) if revision.commit else Item("A folder that stands on no commit.")
    if revision.prefix:
        yield Item("The folder", revision.prefix)
    if revision.differing:
        yield Item(f"With {counted(len(revision.differing), 'file')} not as committed:", _some(revision.differing))
    read = sum(row.status != "skipped" for row in context.result.coverage)
    yield Item(f"{counted(read, 'file')} read. Nothing was built or run.")
    if plan.defines or plan.undefines:
        options = [*(f"-D {name}" for name in plan.defines), *(f"-U {name}" for name in plan.undefines)]
        yield Item("Only the configurations with", " ".join(options))
    else:
        yield Item("Every #if configuration at once.")
    if plan.templates:
        yield Item("Templates", ", ".join(plan.templates))


def _found(result: Result) -> Iterator[Item]:
    verdicts = ("waived" if finding.waiver else finding.verdict.replace("holds", "held") for finding in result.findings)
    yield Item(_tally(verdicts, "finding"), tab="findings")
    if result.reach and result.reach.apis:
        yield Item(api_shares(result.reach), tab="apis")
    if result.reach and result.reach.kernels:
        yield Item(kernel_share(result.reach), tab="kernels")
    native = sum(any(node.role in ("cpp", "kernel") for node in chain.nodes) for chain in result.chains)
    kernels = sum(any(node.role == "kernel" for node in chain.nodes) for chain in result.chains)
    reach = f": {native} into native code" + (f", {kernels} as far as a kernel" if kernels else "")
    yield Item(counted(len(result.chains), "chain") + (reach if result.chains else ""), tab="chains")
    yield Item(f"{counted(len(result.bindings), 'binding')} from Python to native code", tab="bindings")
    if result.operators:
        backends = (f"for {row.backend or 'any back end'}" for row in result.operators)
        yield Item(_tally(backends, "operator registration"), tab="operators")
    if result.requirements:
        yield Item(_tally((row.status for row in result.requirements), "requirement row"), tab="requirements")
    if result.claims:
        yield Item(_tally({row.claim: row.verdict for row in result.claims}.values(), "claim"), tab="claims")
    if allocations := result.lifecycle.allocations:
        yield Item(_tally((row.verdict for row in allocations), "allocation"), tab="lifecycle")


def _not_covered(context: Context) -> Iterator[Item]:
    result = context.result
    files = Counter(row.status for row in result.coverage)
    if files["partial"]:
        yield Item(f"{counted(files['partial'], 'file')} parsed only in part", tab="coverage")
    if files["skipped"]:
        yield Item(f"{counted(files['skipped'], 'file')} skipped", tab="coverage")
    if unread := unread_native(result.coverage, result.bindings):
        yield Item(unread, tab="coverage")
    stops = {(stop.path, stop.line, stop.name): stop.reason for chain in result.chains for stop in chain.stops}
    if stops:
        yield Item(_tally(stops.values(), "call", " not followed"), tab="chains")
    if truncated := [chain.entry for chain in result.chains if chain.truncated]:
        yield Item(f"{counted(len(truncated), 'chain')} cut at the search's limit:", _some(truncated))
    if unproven := len(context.unwitnessed):
        yield Item(f"{counted(unproven, 'edge')} that the excerpts alone do not prove, in", UNWITNESSED)
    if result.reach is None:
        yield Item(f"The pack was {QUICK}.")
    else:
        if unknown := sum(row.status == "unknown" for row in result.reach.apis):
            yield Item(f"{counted(unknown, 'public API')} that may reach native code unseen", tab="apis")
        if unreached := sum(not row.apis for row in result.reach.kernels):
            yield Item(f"{counted(unreached, 'kernel')} with no known path from a public API", tab="kernels")
    if result.untraced:
        yield Item(f"Beyond the chains, {without_chain(result)}; draw any with", "--entry NAME")


def _recheck(context: Context) -> Iterator[Item]:
    yield Item("In the pack's folder, check its files and edges:", "valhalla verify .")
    yield Item("With your own copy of the source, derive it all again:", "valhalla verify . --source SOURCE")
    yield Item("Compare it with a real run:", "valhalla replay . -- COMMAND")
    yield Item(f"Made by Valhalla {context.terms.version}, analyser", context.terms.analyser[:12])


def _tally(words: Iterable[str], noun: str, state: str = "") -> str:
    """`5 findings: 3 violated, 2 unknown`."""
    tally = Counter(words)
    parts = ", ".join(f"{number:,} {word}" for word, number in tally.most_common())
    return counted(tally.total(), noun) + state + (f": {parts}" if parts else "")


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_NAMED]) + (", …" if len(listed) > _NAMED else "")
