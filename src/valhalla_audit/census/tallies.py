"""What each file adds to the census, remembered between runs by its content."""

import contextlib
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from valhalla_audit.census import binaries
from valhalla_audit.census.languages import HEADER, count_lines, language_of, script_language
from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import CppFacts, Function, Trait
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.index import Index
from valhalla_audit.index.latest import Latest
from valhalla_audit.model.encoding import is_binary, to_text
from valhalla_audit.source.digests import blob_id
from valhalla_audit.source.selection import suffix_of
from valhalla_audit.source.snapshot import Snapshot, Tree
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.syntax.directives import ConditionLayout
from valhalla_audit.templates.schema import Template

_WORTH_REMEMBERING = 200
_UNPARSED_NATIVE = frozenset({"Assembly", "Objective-C", "Objective-C++", "Fortran 90"})
_WORD = re.compile(r"[A-Za-z_]\w*")
_MACRO_ARGUMENTS = re.compile(rb"\n[A-Z][A-Z0-9_]+\(([^;{}\n]*)")
_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)")
_HEAD_OF_DEFINITION = re.compile(rb"\b(\w+)\s*\([^;{}()]*\)[\w\s\\]*[{:]")


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """One file's counts. Lists of names are kept as lines of one string, which loads many times faster."""

    language: str = ""
    code: int = 0
    comment: int = 0
    blank: int = 0
    binary: str = ""  # the format and size of compiled code
    declared: str = ""  # the keys of a header's functions that it does not define itself
    defined: str = ""  # the keys of those that it does
    hinted: str = ""  # words in macros and in code that was not parsed, any of which may name a definition


def released(snapshot: Snapshot) -> Tree:
    """The tree from which files outside the audit are read: the commit if any, as a pack records no edit to them."""
    return snapshot.committed or snapshot.tree


def tally_files(index: Index, settings: Template, paths: list[str]) -> dict[str, Tally]:
    """The tally of each of the paths that is in a known language or is compiled code."""
    snapshot, tree = index.snapshot, released(index.snapshot)
    latest = Latest(index.store, snapshot, f"census {analysis_digest()} {settings.macro}".encode())
    known = msgspec.msgpack.decode(data, type=dict[str, Tally]) if (data := latest.load()) else {}
    kept: dict[str, Tally] = {}
    tallies: dict[str, Tally] = {}
    for path in paths:
        language = language_of(path)
        if not language and suffix_of(path) and not binaries.is_named_as_binary(path):
            continue
        file = snapshot.files.get(path)
        content = file.digest[:24] if file else tree.stamp(path)
        key = f"{content}{language or suffix_of(path)}"
        tally = known.get(key) if content is not None else None
        if tally is None:
            tally = _audited(index, path, language) if file else _other(snapshot, path, language)
        if tally and content is not None:
            kept[key] = tally
        if tally is None and binaries.is_named_as_binary(path):
            tally = Tally(binary="too large to read, or missing from this clone")
        if tally and (tally.language or tally.binary):
            tallies[path] = tally
    if len(kept) >= _WORTH_REMEMBERING and not kept.keys() <= known.keys():
        latest.save(msgspec.msgpack.encode(kept))
    return tallies


def prototypes(facts: CppFacts) -> Iterator[Function]:
    """The declarations that promise a definition somewhere."""
    for function in facts.functions:
        is_named = function.name.lstrip("~").isidentifier() and not function.name.startswith("operator")
        if not function.body and not function.traits & (Trait.PURE | Trait.DEFAULTED) and is_named:
            yield function


def _audited(index: Index, path: str, language: str) -> Tally:
    text = index.snapshot.text(path)
    if index.snapshot.files[path].language != "cpp":
        return Tally(language, *count_lines(text, language))
    lines = text.split(b"\n") if (gaps := index.gaps(path)) else []
    pieces = [b" ".join(lines[gap.line - 1 : gap.end_line] if gap.line else lines) for gap in gaps]
    pieces += _MACRO_ARGUMENTS.findall(text)
    for name, body in _DEFINE.findall(text):
        pieces += (name, *_HEAD_OF_DEFINITION.findall(body))
    hinted = set(_WORD.findall(b" ".join(pieces).decode()))
    # What a source file defines is known from the index's keys, without loading its facts.
    facts = index.cpp_once(path) if language == HEADER else CppFacts(ConditionLayout(), [], [])
    defined = {key_of(function) for function in facts.functions if _defines(function)}
    declared = set(map(key_of, prototypes(facts))) - defined
    names = ("\n".join(sorted(each)) for each in (declared, defined, hinted))
    return Tally(language, *count_lines(text, language), "", *names)


def _defines(function: Function) -> bool:
    return function.body is not None or function.has(Trait.DEFAULTED)


def released_bytes(snapshot: Snapshot, path: str) -> bytes:
    """A file of the released tree. The copy on disk is many times quicker to read than git's, where it will do."""
    tree = released(snapshot)
    if tree is not snapshot.tree and path in snapshot.tree:
        with contextlib.suppress(UnreadableError):
            raw = snapshot.tree.raw(path)
            if b"\r" not in raw and blob_id(raw, tree.commit) == tree.stamp(path):
                return raw
    return tree.raw(path)


def _other(snapshot: Snapshot, path: str, language: str) -> Tally | None:
    """The tally of a file outside the audit; None when it cannot be read."""
    try:
        raw = released_bytes(snapshot, path)
    except UnreadableError:
        return None
    if not language and (kind := binaries.binary_format(path, raw)):
        return Tally(binary=f"{kind}, {len(raw):,} bytes")
    language = language or script_language(raw)
    if not language or is_binary(raw):
        return Tally()
    text = to_text(raw)
    hinted = set(_WORD.findall(text.decode())) if language in _UNPARSED_NATIVE else set()
    return Tally(language, *count_lines(text, language), hinted="\n".join(sorted(hinted)))
