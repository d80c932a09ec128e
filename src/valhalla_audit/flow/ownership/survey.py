"""Judge every allocation site of a tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec import structs

from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.sites import allocating_words, sites_in
from valhalla_audit.flow.ownership.verdicts import Judgement, judge
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.templates.plan import Plan

_WORST_FIRST = ("leak", "leak-on-path", "unknown", "returned", "owned", "released")


def survey(cpp: CppResolver, plan: Plan) -> list[Judgement]:
    """In order of place."""
    analysis, index = Analysis(cpp, plan.settings), cpp.index
    mentioned: dict[str, list[str]] = defaultdict(list)
    for word in allocating_words(analysis):
        for path in cpp.catalogue.mentioning(word):
            mentioned[path].append(word)
    # A unit's name has its words, so that it is another unit when one of the file's macros starts to allocate.
    units = {f"{path}\n{' '.join(words)}": (path, words) for path, words in sorted(mentioned.items())}
    judged = index.derived.each(
        "allocations", list[Judgement], list(units), lambda unit: _judge_file(analysis, *units[unit])
    )
    return _merged(each for judgements in judged.values() for each in judgements)


def _judge_file(analysis: Analysis, path: str, words: list[str]) -> list[Judgement]:
    return [judgement for site in sites_in(analysis, path, words) for judgement in judge(analysis, site)]


def _merged(judgements: Iterable[Judgement]) -> list[Judgement]:
    """A call of a function with several allocations inside is judged once for each; the worst verdict stands."""
    found: dict[tuple[str, int, str, str, str, str], Judgement] = {}
    for each in sorted(judgements, key=lambda each: _WORST_FIRST.index(each.row.verdict)):
        row = each.row
        key = (row.path, row.line, row.function, row.api, row.pointer, row.size)
        kept = found.get(key, each)
        fresh = [new for new in each.findings if all(new.rule != old.rule for old in kept.findings)]
        found[key] = structs.replace(kept, findings=kept.findings + fresh)
    return [found[key] for key in sorted(found)]
