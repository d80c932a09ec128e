"""Judge every allocation site of a tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from valhalla_audit.flow.analysis import Analysis
from valhalla_audit.flow.sites import allocating_words, sites_in
from valhalla_audit.flow.verdicts import Judgement, judge
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.templates.plan import Plan

_WORST_FIRST = ("leak", "leak-on-path", "unknown", "returned", "owned", "released")


def survey(cpp: CppResolver, plan: Plan, only: str = "") -> list[Judgement]:
    """In order of place."""
    analysis = Analysis(cpp, plan.settings)
    mentioned = defaultdict(list)
    for word in allocating_words(analysis):
        for path in cpp.catalogue.mentioning(word):
            mentioned[path].append(word)
    return _merged(
        judgement
        for path in sorted(mentioned)
        if only in path
        for site in sites_in(analysis, path, mentioned[path])
        for judgement in judge(analysis, site)
    )


def _merged(judgements: Iterable[Judgement]) -> list[Judgement]:
    """A call of a function with several allocations inside is judged once for each; the worst verdict stands."""
    found: dict[tuple[object, ...], Judgement] = {}
    for each in sorted(judgements, key=lambda each: _WORST_FIRST.index(each.row.verdict)):
        row = each.row
        kept = found.setdefault((row.path, row.line, row.function, row.api, row.pointer, row.size), each)
        kept.findings += [new for new in each.findings if all(new.rule != old.rule for old in kept.findings)]
    return [found[key] for key in sorted(found)]
