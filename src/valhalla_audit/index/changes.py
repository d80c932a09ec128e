"""Which inputs (see `reads.py`) differ between two states of a tree."""

import posixpath
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Protocol

import msgspec
from msgspec.structs import astuple

from valhalla_audit.facts.cpp.schema import LONG, CppFacts, Enum, Fact, Span, Trait
from valhalla_audit.index.extraction import FileSummary
from valhalla_audit.index.reads import ANY_CYTHON, Input, bare_name
from valhalla_audit.source.selection import folders_above, is_compiled, is_cython, is_header, kind_of
from valhalla_audit.source.store import Store
from valhalla_audit.syntax.directives import ConditionLayout

State = Mapping[str, str]
"""For each path, the key of its facts; or else `NO_FACTS`, and whatever tells one version of it from another."""
NO_FACTS = "-"

_CPP = msgspec.msgpack.Decoder(CppFacts)
_CYTHON = msgspec.msgpack.Decoder(tuple[msgspec.Raw, msgspec.Raw, msgspec.Raw, CppFacts, msgspec.Raw])  # `PythonFacts`
_MAX_CHANGED_FILES = 1000  # with more, little would be saved
_WORTH_SIEVING = 2000  # bytes of inputs


class Change(msgspec.Struct, dict=True):
    """`moved` holds the C++ files whose lines may have other numbers, which no input covers."""

    inputs: set[int]
    moved: list[bytes]

    def touches(self, packed: bytes) -> bool:
        """Whether any of an array of inputs has changed. Most of a long one is ruled out by its low bits."""
        if len(packed) < _WORTH_SIEVING:
            return not self.inputs.isdisjoint(array("I", packed))
        import numpy as np

        inputs = np.frombuffer(packed, np.uint32)
        likely = np.frombuffer(self._sieve, bool).take(inputs & 0xFFFF)
        return not self.inputs.isdisjoint(inputs[likely].tolist())

    @cached_property
    def _sieve(self) -> bytearray:
        sieve = bytearray(0x10000)
        for each in self.inputs:
            sieve[each & 0xFFFF] = True
        return sieve


class _Version(msgspec.Struct):
    """What the cache knows of one content of a file. The default is that of a file which is not there."""

    keys: set[str] = set()
    words: set[str] = set()
    includes: list[str] = []
    cpp: CppFacts = msgspec.field(default_factory=lambda: CppFacts(ConditionLayout(), [], []))


class Lookups(Protocol):
    """Which files of the later state may include a path, offer a key, or have a word."""

    def includers(self, path: str) -> list[str]: ...
    def defining(self, key: str) -> list[str]: ...
    def mentioning(self, word: str) -> list[str]: ...


def change_between(before: State, after: State, store: Store, files: Lookups) -> Change | None:
    """None when the change is large, or the cache has lost what it would take to tell."""
    paths = {path for path, _ in before.items() ^ after.items()}
    if len(paths) > _MAX_CHANGED_FILES:
        return None
    found = {(Input.EVERYTHING, "")}
    seeing: list[str] = []
    for path in paths:
        is_cpp = is_compiled(path)
        was, now = (_version(store, path, state.get(path, NO_FACTS)) for state in (before, after))
        if was is None or now is None:
            return None
        is_shared = is_cpp and (is_header(path) or is_cython(path) or bool(files.includers(path)))
        found.update(_edited(path, was, now, is_shared))
        is_listed_anew = _standing(before, path) != _standing(after, path)
        if is_listed_anew:
            found.update(_listed(path, before, after))
        if is_cpp and (is_listed_anew or was.includes != now.includes or _opened(was.cpp) != _opened(now.cpp)):
            seeing.append(path)
    found.update(list(_vocabulary(found, paths, files)))
    seen = set(seeing)
    for path in seeing:
        fresh = [other for other in files.includers(path) if other not in seen]
        seeing += fresh
        seen.update(fresh)
    found.update((Input.INCLUDES, path) for path in seeing)
    found.update([(Input.INCLUDES, ANY_CYTHON)] if seeing or any(map(is_cython, paths)) else [])
    moved = [path.encode(errors="replace") for path in paths if is_compiled(path)]
    return Change({kind.of(subject) for kind, subject in found}, moved)


def included_name(name: str) -> str:
    """What the path of every file that an `#include` of this name may mean ends in, after a `/` and in lower case."""
    return posixpath.normpath(name).rpartition("../")[2].lower()


def signature(fact: Fact) -> list[object]:
    """All that a declaration says, apart from where it stands."""
    name, scope, _, _, traits, _, *fields = astuple(fact)
    if type(fact) is Enum:
        fields[-1] = [(member.name, member.value) for member in fact.members]
    return [name, scope, traits, *[(each.checksum, each.values) if type(each) is Span else each for each in fields]]


def cpp_facts(path: str, encoded: bytes) -> CppFacts:
    """Those of C++, or the C side of Cython's."""
    return _CYTHON.decode(encoded)[3] if is_cython(path) else _CPP.decode(encoded)


def _version(store: Store, path: str, content_key: str) -> _Version | None:
    if content_key.startswith(NO_FACTS):
        return _Version()
    encoded, words, facts = (store.get(part + content_key) for part in "swf")
    if not encoded or not words or not facts:
        return None
    summary = msgspec.msgpack.decode(encoded, type=FileSummary)
    found = _Version(set(summary.keys), set(words.decode(errors="replace").split()), summary.includes)
    if is_compiled(path):
        found.cpp = cpp_facts(path, facts)
    return found


def _standing(state: State, path: str) -> str:
    """Whether a file is absent, read as code, or else how it is listed."""
    key = state.get(path, "")
    return key[:2] if key.startswith(NO_FACTS) else str(bool(key))


def _edited(path: str, was: _Version, now: _Version, is_shared: bool) -> Iterator[tuple[Input, str]]:
    yield Input.TEXT, path
    if _unplaced(was.cpp) != _unplaced(now.cpp):
        yield Input.DECLARATIONS, path
        before, after = _by_key(was.cpp), _by_key(now.cpp)
        for key in (key for key in before | after if before.get(key) != after.get(key)):
            yield from ((kind, key) for kind in (Input.DECLARED, Input.SHARED)[: 1 + is_shared])
    for name in {*was.includes} ^ {*now.includes}:
        yield Input.INCLUDERS, included_name(name[1:]).rpartition("/")[2]
    yield from ((Input.OFFERED, key) for key in was.keys ^ now.keys)
    yield from ((Input.MENTIONED, word) for word in was.words ^ now.words)


def _vocabulary(edited: set[tuple[Input, str]], paths: set[str], files: Lookups) -> Iterator[tuple[Input, str]]:
    """The tree as a whole may have gained or lost a key or a word only if no file but the changed `paths` has it."""
    for key in (key for kind, key in edited if kind is Input.OFFERED and paths.issuperset(files.defining(key))):
        yield from ((Input.KEYS, key[:length]) for length in range(len(key) + 1))
    if any(kind is Input.MENTIONED and paths.issuperset(files.mentioning(word)) for kind, word in edited):
        yield Input.MENTIONED, ""


def _listed(path: str, before: State, after: State) -> Iterator[tuple[Input, str]]:
    kind = kind_of(path)
    yield Input.LISTED, kind
    yield Input.NAMED, bare_name(path)
    if kind in ("python", "stub"):
        yield Input.FOLDER, posixpath.dirname(path)
        if bare_name(path) == "__init__":
            yield Input.FOLDER, posixpath.dirname(posixpath.dirname(path))
            yield Input.NAMED, bare_name(f"{posixpath.dirname(path)}.py")
        for folder in (*folders_above(path), ""):
            if _has_python(before, folder) != _has_python(after, folder):
                yield Input.NAMED, bare_name(f"{folder}.py")


def _has_python(state: State, folder: str) -> bool:
    start = folder and f"{folder}/"
    inside = (path for path in state if path.startswith(start) and not state[path].startswith(NO_FACTS))
    return any(kind_of(path) in ("python", "stub") for path in inside)


def _opened(facts: CppFacts) -> list[object]:
    return [(each.scope, each.target) for each in facts.directives]


def _by_key(facts: CppFacts) -> dict[str, list[object]]:
    from valhalla_audit.facts.cpp.extract import given_keys, key_of
    from valhalla_audit.facts.cpp.spelling import type_name

    condition_at = facts.layout.condition_at
    found: dict[str, list[object]] = defaultdict(list)
    for each in facts.defines:
        found[f"#{each.name}"].append((each.parameters, each.body, condition_at(each.line)))
    places: list[tuple[str, Fact]] = [(f"use:{use.name}", use) for use in facts.uses]
    places += [(key, use) for use in facts.uses for key in given_keys(use)]
    places += [(f"base:{type_name(base).last.name}", cls) for cls in facts.classes for base in cls.bases]
    for fact in facts.declared():
        names = [fact.name, *(member.name for member in fact.members)] if type(fact) is Enum else [fact.name]
        keys: Iterable[str] = [f"{fact.scope[-1]}::{name}" for name in names] if fact.has(Trait.MEMBER) else names[1:]
        places += [(key, fact) for key in {key_of(fact), *keys}]
    for key, fact in places:
        found[key].append((signature(fact), condition_at(fact.line), min(fact.end_line - fact.line, LONG)))
    return found


def _unplaced(facts: CppFacts) -> bytes:
    """The same for two files that differ only inside bodies, in comments, and in how long their long stretches are."""
    declared = [*facts.declared(), *facts.uses, *facts.directives]
    lines = [line for each in declared for line in (each.line, each.end_line)]
    lines += [line for each in facts.defines for line in (each.line, each.end_line)]
    lines += [member.line for enum in facts.enums for member in enum.members] + facts.layout.lines
    ordered = sorted(set(lines))
    distances = (min(after - before, LONG) for before, after in pairwise(ordered))
    places = dict(zip(ordered, accumulate(distances, initial=0), strict=False))
    defines = [(each.name, each.parameters, each.body) for each in facts.defines]
    said = [signature(fact) for fact in declared]
    includes = [(each.name, each.angled) for each in facts.includes]
    return msgspec.msgpack.encode([said, defines, includes, facts.layout.conditions, [places[n] for n in lines]])
