"""Follow the paths of a tree's functions: a verdict for every allocation site, and the other bugs that paths show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow import nullness
from valhalla_audit.flow.cpython import OBJECT
from valhalla_audit.flow.gil import entries as gil
from valhalla_audit.flow.gil.locks import Locks
from valhalla_audit.flow.outside import NEW
from valhalla_audit.flow.ownership import misuses, verdicts
from valhalla_audit.flow.ownership.sites import sites_in
from valhalla_audit.flow.ownership.verdicts import Judgement, judge
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import rank
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.words import any_of, holders_in, macros_in, spells
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.findings import Finding
from valhalla_audit.source.selection import is_c, is_cython
from valhalla_audit.templates.plan import Plan

RULES = {
    kind.rule: kind.text
    for kind in (*verdicts.KINDS, *misuses.KINDS, nullness.NULL_DEREFERENCE, gil.NOT_HELD, gil.NOT_RESTORED)
}

_WORST_FIRST = ("leak", "leak-on-path", "unknown", "returned", "owned", "released")


class Survey(Struct):
    """The verdicts on allocation sites, and the `findings` that belong to no such site."""

    judgements: list[Judgement] = []
    findings: list[Finding] = []


def survey(cpp: CppResolver, plan: Plan) -> Survey:
    """Judge every allocation site of a tree and check its paths. The results are in order of path and line."""
    analysis = Analysis(cpp, plan.settings)
    outside, wrappers = analysis.outside, _lock_wrappers(Locks(analysis, {}))
    locks = Locks(analysis, wrappers)
    releasers = (name for name, tables in outside.releasers.named.items() if not tables[0][1].later)
    words = {NEW, "delete", OBJECT, *outside.allocators.named, *releasers, *locks.words}
    # A unit's name has its words, so that it is another unit when one of the file's macros starts to allocate.
    moving = " ".join(f"{name}{change:+}" for name, change in wrappers.items())
    units = {f"{path}\n{' '.join(found)}\n{moving}": (path, found) for path, found in _mentions(cpp, words).items()}
    done = cpp.index.derived.each("allocations", Survey, list(units), lambda unit: _judge_file(locks, *units[unit]))
    followed = cpp.index.snapshot.followed  # read only for the calls that lead into them
    judgements = _merged(each for file in done.values() for each in file.judgements if each.row.path not in followed)
    return _distinct(
        judgements, (each for file in done.values() for each in file.findings if each.path not in followed)
    )


def _mentions(cpp: CppResolver, words: set[str]) -> dict[str, list[str]]:
    """The files that have some of the words, or macros that use them, each with those that it has."""

    def macros(path: str, word: str) -> list[str]:
        return [define.name for define in macros_in(cpp, path, word)]

    mentioned: dict[str, list[str]] = defaultdict(list)
    fresh = words
    while fresh:
        here: dict[str, list[str]] = defaultdict(list)
        for word in sorted(fresh):
            for path in cpp.catalogue.mentioning(word):
                here[path].append(word)
                mentioned[path].append(word)
        units = ["\n".join((path, *found)) for path, found in here.items()]
        found = cpp.index.derived.each(
            "allocating macros",
            list[str],
            units,
            lambda unit: [name for word in unit.split("\n")[1:] for name in macros(unit.split("\n")[0], word)],
        )
        fresh = {name for names in found.values() for name in names} - words
        words = words | fresh
    return dict(sorted(mentioned.items()))


def _lock_wrappers(locks: Locks) -> Mapping[str, int]:
    """The tree's functions that exist to take Python's lock or to give it up, by name."""
    cpp = locks.analysis.cpp

    def wrappers(unit: str) -> list[tuple[str, int]]:
        path, *words = unit.split("\n")
        functions = (each for each in holders_in(cpp, path, any_of(*words)) if isinstance(each, Function))
        named = (each for each in functions if each.name.isidentifier())
        return [(each.name, change) for each in named if (change := gil.moves_lock(locks, each))]

    units = ["\n".join((path, *words)) for path, words in _mentions(cpp, set(locks.changes)).items()]
    found = cpp.index.derived.each("lock wrappers", list[tuple[str, int]], units, wrappers)
    return dict(sorted(each for file in found.values() for each in file))


def _judge_file(locks: Locks, path: str, words: list[str]) -> Survey:
    """Check the functions of one file that spell one of `words`.

    In C, and beside Python's objects, every function is checked, since helpers do the allocating.
    """
    analysis, found = locks.analysis, Survey()
    cpp = analysis.cpp
    holders = holders_in(cpp, path, any_of(*words))
    if is_c(path) or OBJECT in words:
        holders = list(dict.fromkeys((*holders, *cpp.catalogue.definitions(path))))
    uses_python = any(map(locks.may_use_python, cpp.index.cpp(path).functions[:1]))
    for holder in holders:
        found.judgements += (each for site in sites_in(analysis, holder) for each in judge(analysis, site))
        if isinstance(holder, Function) and not is_cython(path):  # Cython adds its own tests, and counts by itself
            found.findings += misuses.check(analysis, holder)
            found.findings += nullness.check(analysis, holder)
    if (uses_python or not locks.words.isdisjoint(words)) and not is_cython(path):
        pattern = any_of(*words, *analysis.outside.gil.threads)
        for function in (each for each in cpp.catalogue.definitions(path) if spells(cpp, each, pattern)):
            found.findings += gil.check(locks, function)
        found.findings += gil.check_callbacks(locks, path) if not locks.words.isdisjoint(words) else ()
    return found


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


def _distinct(judgements: list[Judgement], others: Iterable[Finding]) -> Survey:
    """One bad release or use may be met from several allocations, and from each release before it. The surest stays."""
    rules = {kind.rule for kind in misuses.KINDS}
    of_sites = [finding for each in judgements for finding in each.findings if finding.rule in rules]
    others = sorted(others, key=lambda each: (each.path, each.line, each.message))
    surest: dict[tuple[object, ...], Finding] = {}
    for finding in sorted((*of_sites, *others), key=lambda each: rank(each.confidence)):
        last = finding.steps[-1] if finding.steps else Step(finding.path, 0)
        surest.setdefault((finding.rule, finding.verdict, finding.function, last), finding)
    kept = set(surest.values())
    for each in judgements:
        each.findings = [finding for finding in each.findings if finding.rule not in rules or finding in kept]
    return Survey(judgements, [finding for finding in dict.fromkeys(others) if finding in kept])
