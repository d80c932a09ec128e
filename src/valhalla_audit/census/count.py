"""Take the census of a tree, the folders that an audit leaves out included."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from valhalla_audit.census.tallies import Tally, released, tally_files
from valhalla_audit.census.undefined import headers_only, undefined_functions
from valhalla_audit.index.index import Index
from valhalla_audit.model.census import CensusRow, Kind, Scope
from valhalla_audit.source.selection import LEFT_OUT, TESTS, FileSelection, path_matcher
from valhalla_audit.templates.schema import Template

LONG_FILE = 2000
FOLDER_DEPTH = 2
ALL_LANGUAGES = "all"

_COUNTED: dict[Scope, str] = {
    "all": "every file in a known language",
    "own": "without tests, vendored code and exclusions",
    "tests": f"folders named {' or '.join(sorted(TESTS))}",
    "vendored": f"folders named {', '.join(sorted(LEFT_OUT - TESTS))}, and those that the plan calls vendored",
    "excluded": "what the plan excludes",
}


def take_census(index: Index, settings: Template) -> list[CensusRow]:
    snapshot, tree = index.snapshot, released(index.snapshot)
    # Audited code is counted as it stands, so a committed file of that kind which is gone does not count.
    gone = set(snapshot.revision.differing).difference(snapshot.tree.paths)
    paths = sorted((set(tree.paths) - tree.gaps.keys() - gone).union(snapshot.files))
    scopes = _scopes(paths, settings)
    tallies = tally_files(index, settings, list(scopes))
    rows = list(_line_counts(tallies, scopes))
    for path, tally in tallies.items():
        if tally.code + tally.comment + tally.blank > LONG_FILE:
            rows.append(_sum("long-file", scopes[path], tally.language, path, [tally]))
    rows += [
        CensusRow(kind="binary", scope=scopes[path], path=path, files=1, note=tally.binary)
        for path, tally in tallies.items()
        if tally.binary
    ]
    undefined = undefined_functions(index, tallies)
    for folder, missing, declared in headers_only(tallies, undefined):
        scope = next(scopes[each.path] for each in undefined if each.path.startswith(f"{folder}/"))
        note = f"no source file, and no definition of {missing:,} of the {declared:,} functions declared"
        rows.append(CensusRow(kind="headers-only", scope=scope, path=folder, note=note))
    for each in undefined:
        name = "::".join((*each.scope, *each.qualifier, each.name))
        rows.append(CensusRow(kind="undefined", scope=scopes[each.path], path=each.path, line=each.line, name=name))
    return rows


def _scopes(paths: Sequence[str], settings: Template) -> dict[str, Scope]:
    selection = FileSelection(paths, (), settings.exclude)
    vendored = path_matcher(settings.vendored)

    @cache
    def by_name(folder: str) -> Scope:
        names = set(folder.split("/"))
        return "vendored" if names & LEFT_OUT - TESTS else "tests" if names & TESTS else "own"

    scopes: dict[str, Scope] = {}
    for path in paths:
        reason = selection.reason_to_skip(path)
        if reason == "virtual environment":
            continue
        scope = "vendored" if vendored and vendored(path) else by_name(path.rpartition("/")[0])
        scopes[path] = "excluded" if scope == "own" and reason == "excluded" else scope
    return scopes


def _line_counts(tallies: Mapping[str, Tally], scopes: Mapping[str, Scope]) -> Iterator[CensusRow]:
    folders: dict[tuple[str, Scope, str], list[Tally]] = defaultdict(list)
    for path, tally in tallies.items():
        if tally.language:
            folders["/".join(path.split("/")[:-1][:FOLDER_DEPTH]) or ".", scopes[path], tally.language].append(tally)
    for scope, counted in _COUNTED.items():
        totals: dict[str, list[Tally]] = defaultdict(list)
        for (_, of, language), members in folders.items():
            if scope in (of, "all"):
                totals[ALL_LANGUAGES] += members
                totals[language] += members
        rows = [_sum("total", scope, language, "", members, counted) for language, members in totals.items()]
        yield from sorted(rows, key=lambda row: (row.language != ALL_LANGUAGES, -(row.code or 0), row.language))
    for (folder, scope, language), members in sorted(folders.items(), key=lambda item: item[0]):
        yield _sum("folder", scope, language, folder, members)


def _sum(kind: Kind, scope: Scope, language: str, path: str, tallies: Sequence[Tally], note: str = "") -> CensusRow:
    return CensusRow(
        kind=kind,
        scope=scope,
        language=language,
        path=path,
        files=len(tallies),
        code=sum(tally.code for tally in tallies),
        comment=sum(tally.comment for tally in tallies),
        blank=sum(tally.blank for tally in tallies),
        note=note,
    )
