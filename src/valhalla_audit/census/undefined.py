"""Functions that a header declares and that no audited file defines. Overloads count as one function."""

from collections import Counter
from collections.abc import Iterator, Mapping

from valhalla_audit.census.languages import COMPILED, HEADER
from valhalla_audit.census.tallies import Tally, prototypes
from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.index.index import Index
from valhalla_audit.model.condition import satisfiable
from valhalla_audit.source.selection import folders_above


def undefined_functions(index: Index, tallies: Mapping[str, Tally]) -> list[Function]:
    """Each undefined function's first declaration in each header.

    A name that a macro or unparsed code may define is left out.
    """
    missing = set("\n".join(tally.declared for tally in tallies.values()).split())
    missing.difference_update("\n".join(tally.defined for tally in tallies.values()).split())
    hinted = set("\n".join(tally.hinted for tally in tallies.values()).split())
    missing = {key for key in missing if key.rpartition(":")[2].lstrip("~") not in hinted}
    missing = {key for key in missing if not _is_in_a_source(index, tallies, key)}
    found: list[Function] = []
    for path, tally in tallies.items():
        wanted = missing.intersection(tally.declared.split())
        for function in prototypes(index.cpp(path)) if wanted else ():
            if key_of(function) in wanted and satisfiable(index.cpp(path).layout.condition_at(function.line)):
                wanted.remove(key_of(function))
                # `void a::f() {}` defines a function of the namespace `a`.
                if not (function.scope and index.defining(f"{function.scope[-1]}::{function.name}")):
                    found.append(function)
    return found


def _is_in_a_source(index: Index, tallies: Mapping[str, Tally], key: str) -> bool:
    files = index.snapshot.files
    return any(files[path].language == "cpp" and tallies[path].language != HEADER for path in index.defining(key))


def headers_only(tallies: Mapping[str, Tally], undefined: list[Function]) -> Iterator[tuple[str, int, int]]:
    """Each outermost folder with no source file, most of whose declared functions are undefined; with both counts."""
    missing = Counter(folder for function in undefined for folder in folders_above(function.path))
    built = {path.rpartition("/")[0] + "/" for path, tally in tallies.items() if tally.language in COMPILED}
    bare = missing.keys() - {folder for each in built for folder in folders_above(each)}
    declared: Counter[str] = Counter()
    starts = tuple(f"{folder}/" for folder in bare)
    for path, tally in tallies.items():
        if tally.declared and path.startswith(starts):
            declared.update(dict.fromkeys(folders_above(path), tally.declared.count("\n") + 1))
    chosen = {folder for folder in bare if 2 * missing[folder] > declared[folder]}
    for folder in sorted(chosen):
        if chosen.isdisjoint(folders_above(folder)):
            yield folder, missing[folder], declared[folder]
