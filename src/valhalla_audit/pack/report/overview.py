"""The report's first screen. Each count is a `Selection` of a table, and so opens the rows that it counts."""

from collections.abc import Iterable, Iterator, Mapping

from valhalla_audit.model.bindings import count_bindings
from valhalla_audit.model.coverage import NOT_ANALYSED, unread_native
from valhalla_audit.model.mounts import prefix_of
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.content import Bar, Section, Share, Tone
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.page.words import Verbatim, ViewLink, Words, listed, with_code
from valhalla_audit.pack.reach_words import QUICK, api_shares, kernel_share, share, without_chain
from valhalla_audit.pack.report.found import by_rule, worst
from valhalla_audit.pack.report.tables import OWN_TREE

Tables = Mapping[str, PageTable]

_NAMED = 5
_STATUSES: dict[str, tuple[Tone, str]] = {
    "kernel": ("good", "reach a kernel"),
    "native": ("calm", "reach native code, but no kernel"),
    "python": ("plain", "stay in Python"),
    "unknown": ("unsure", "may reach native code, by a call that was not followed"),
}
_REACHED: dict[str, tuple[Tone, str]] = {
    "yes": ("good", "are reached from a public API"),
    "no": ("unsure", "have no known path from one"),
}


def sections(context: ViewContext, tables: Tables, links: Links) -> list[Section]:
    result, omissions = context.result, context.omissions or ["It excludes and waives nothing."]
    every = [
        worst(tables["findings"]),
        _reached(result, tables),
        by_rule(tables["findings"]),
        Section("What was not read or followed", lines=list(_not_read(result, tables)) or [["No gap is known."]]),
        Section("What else was found", lines=list(_inventory(result, tables))),
        Section("What the plan leaves out", lines=[[each] for each in omissions]),
        Section("What was audited", lines=list(_audited(context, tables["files"], links))),
        Section("How to re-check it", lines=list(_recheck(context))),
    ]
    return [section for section in every if section]


def _reached(result: Result, tables: Tables) -> Section:
    reach, apis, kernels = result.reach or Reach(), tables["apis"], tables["kernels"]
    bars = []
    if reach.apis:
        bars.append(
            Bar(["Of ", apis.where().counted("public API")], api_shares(reach), _shares(apis, "status", _STATUSES))
        )
    if reach.kernels:
        shares = _shares(kernels, "reached", _REACHED)
        bars.append(Bar(["Of ", kernels.where().counted("kernel")], kernel_share(reach), shares))
    lines: list[Words] = []
    if result.reach is None:
        lines.append([f"The pack was {QUICK}."])
        if result.untraced:
            lines.append([f"Beyond the chains, {without_chain(result)}. Draw any with ", Verbatim("--entry NAME")])
    elif lacking := [noun for noun, rows in (("public API", reach.apis), ("kernel", reach.kernels)) if not rows]:
        lines.append([f"No {' and no '.join(lacking)} was found."])
    return Section("How much was reached", bars=bars, lines=lines)


def _shares(table: PageTable, field: str, meanings: Mapping[str, tuple[Tone, str]]) -> list[Share]:
    return [
        Share(part.count, tone, ViewLink(share(part.count, len(table.rows)), part.address), meaning)
        for value, (tone, meaning) in meanings.items()
        if (part := table.where(**{field: value}))
    ]


def _not_read(result: Result, tables: Tables) -> Iterator[Words]:
    files = tables["files"]
    for tree in (OWN_TREE, *(prefix_of(each.name) for each in result.mounts)):
        within = _within(result, tree)
        where: Words = [] if tree == OWN_TREE else ["In ", Verbatim(tree), ", "]
        if partial := files.where(status="partial", **within):
            yield [*where, partial.counted("file"), " parsed only in part"]
        reasons = files.tally("reason", status="skipped", **within)
        named = [reason for reason in reasons if tree != OWN_TREE or not reason.endswith(NOT_ANALYSED)]
        yield from ([*where, reasons[reason].counted("file"), f" skipped: {reason}"] for reason in named[:_NAMED])
        if rarer := tuple(named[_NAMED:]):
            yield [*where, files.where(status="skipped", reason=rarer, **within).counted("file"), " skipped otherwise"]
    if unread := unread_native(result.coverage, ()):
        languages = tuple(sorted({row.reason for row in result.coverage if row.reason.endswith(NOT_ANALYSED)}))
        yield [ViewLink(unread, files.where(reason=languages, **_within(result, OWN_TREE)).address)]
    if unheld := unread_native((), result.bindings):
        yield [f"{unheld}, with ", tables["bindings"].where(in_a_module="not seen").counted("binding")]
    if tables["stops"].rows:
        yield _tally(tables["stops"], "reason", "call", " in the traced chains not followed")
    if cut := [(number, chain.entry) for number, chain in enumerate(result.chains, 1) if chain.truncated]:
        yield ["Cut at the search's limit: ", *listed(ViewLink(entry, f"#chains/{number}") for number, entry in cut)]
    if unproven := tables["unwitnessed"].where():
        yield [unproven.counted("edge"), " that the excerpts alone do not prove"]


def _inventory(result: Result, tables: Tables) -> Iterator[Words]:
    yield [ViewLink(counted(len(result.chains), "chain"), "#chains"), " traced call by call"]
    bindings, distinct = tables["bindings"].where(), count_bindings(result.bindings)
    if distinct == bindings.count:
        yield [bindings.counted("binding"), " from Python to native code"]
    else:
        yield [f"{counted(distinct, 'binding')} from Python to native code, in ", bindings.counted("row")]
    if result.operators:
        yield _tally(tables["operators"], "purpose", "operator registration")
    support = tables["support"]
    if support.rows:
        lacking = [each.said(f"on {backend}") for backend, each in support.tally("no_kernel_on").items() if backend]
        yield [support.where().counted("operator"), "; without a kernel: " * bool(lacking), *listed(lacking)]
    for name, field, noun in (
        ("requirements", "status", "requirement row"),
        ("claims", "verdict", "claim"),
        ("lifecycle", "verdict", "allocation"),
    ):
        if tables[name].rows:
            yield _tally(tables[name], field, noun)


def _audited(context: ViewContext, files: PageTable, links: Links) -> Iterator[Words]:
    revision, plan = context.result.revision, context.plan
    yield ["Commit ", Verbatim(revision.commit)] if revision.commit else ["A folder that stands on no commit."]
    if revision.prefix:
        yield ["The folder ", Verbatim(revision.prefix)]
    if revision.differing:
        yield [
            f"With {counted(len(revision.differing), 'file')} not as committed: ",
            Verbatim(_some(revision.differing)),
        ]
    for each in context.result.mounts:
        commit: Words = [" at ", Verbatim(each.revision.commit)] if each.revision.commit else []
        yield ["Calls are followed into ", Verbatim(prefix_of(each.name)), *commit]
    read = files.where(status=("parsed", "partial"), **_within(context.result, OWN_TREE))
    yield [read.counted("file"), " read. Nothing was built or run."]
    if plan.defines or plan.undefines:
        options = [*(f"-D {name}" for name in plan.defines), *(f"-U {name}" for name in plan.undefines)]
        yield ["Only the configurations with ", Verbatim(" ".join(options))]
    else:
        yield with_code("Every `#if` configuration at once.")
    if plan.templates:
        yield ["Templates ", Verbatim(", ".join(plan.templates))]
    if reason := links.why_none():
        yield with_code(f"Excerpts have no links to the source, because {reason}.")


def _within(result: Result, tree: str) -> dict[str, str]:
    """The filter for one tree's files."""
    return {"tree": tree} if result.mounts else {}


def _recheck(context: ViewContext) -> Iterator[Words]:
    yield with_code("In the pack's folder, check its files and edges: `valhalla verify .`")
    yield with_code("With your own copy of the source, derive it all again: `valhalla verify . --source SOURCE`")
    yield with_code("Compare it with a real run: `valhalla replay . -- COMMAND`")
    yield [f"Made by Valhalla {context.terms.version}, analyser ", Verbatim(context.terms.analyser[:12])]


def _tally(table: PageTable, field: str, noun: str, state: str = "") -> Words:
    """`5 allocations: 3 released, 2 unknown`."""
    parts = listed(each.said(value) for value, each in table.tally(field).items())
    return [table.where().counted(noun), f"{state}: ", *parts]


def _some(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:_NAMED]) + (", …" if len(every) > _NAMED else "")
