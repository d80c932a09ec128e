"""Keep each file's judgements between runs, so that after a change only those that rest on it are made again."""

from __future__ import annotations

import hashlib
import re

import msgspec
from msgspec import Struct

from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Fact, Function, Trait, Variable
from valhalla_audit.flow.ownership.effort import is_large
from valhalla_audit.flow.ownership.sources import Basis
from valhalla_audit.flow.ownership.verdicts import Judgement
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.index import Index
from valhalla_audit.index.latest import Latest
from valhalla_audit.link.cpp.includes import is_header
from valhalla_audit.templates.plan import Plan

_WORD = re.compile(r"\w+")
_POSITIONS = frozenset({"line", "end_line", "path", "body", "value", "span", "function", "members"})


class Entry(Struct):
    """What the sites of one file gave."""

    basis: Basis
    judgements: list[Judgement]


class Ledger(Struct):
    """A file's `shape` is a digest of what name lookup in other files can see of it. If one changes, all is redone."""

    digests: dict[str, str] = {}
    shapes: dict[str, str] = {}
    words: list[str] = []  # that allocate
    entries: dict[str, Entry] = {}


def words_in(index: Index, path: str) -> set[str]:
    return set(_WORD.findall(index.snapshot.text(path).decode()))


def load(index: Index, plan: Plan) -> tuple[Ledger, list[str] | None]:
    """The entries that still hold, and the files that need judging again; None when all do."""
    data = _latest(index, plan).load() if index.derived.trusting else None
    old = msgspec.msgpack.decode(data, type=Ledger) if data else Ledger()
    digests = {path: file.digest for path, file in index.snapshot.files.items() if file.language == "cpp"}
    changed = {path for path in digests.keys() | old.digests.keys() if digests.get(path) != old.digests.get(path)}
    shapes = {path: _shape(index, path) if path in changed else old.shapes[path] for path in digests}
    if not data or any(shapes.get(path, "") != old.shapes.get(path, "") for path in changed):
        return Ledger(digests, shapes), None
    words = {word for path in changed & digests.keys() for word in words_in(index, path)}
    keys = {key_of(fact) for path in changed & digests.keys() for fact in index.cpp(path).declared()}
    entries = {
        path: entry
        for path, entry in old.entries.items()
        if path not in changed and changed.isdisjoint(entry.basis.files)
        if words.isdisjoint(entry.basis.words) and keys.isdisjoint(entry.basis.keys)
    }
    stale = (changed | (old.entries.keys() - entries.keys())) & digests.keys()
    return Ledger(digests, shapes, old.words, entries), sorted(stale)


def save(index: Index, plan: Plan, ledger: Ledger) -> None:
    _latest(index, plan).save(msgspec.msgpack.encode(ledger))


def _latest(index: Index, plan: Plan) -> Latest:
    settings = msgspec.structs.replace(plan.settings, entries=(), waiver=())
    terms = ["ledger", analysis_digest(), is_large(index), settings, plan.defines, plan.undefines]
    return Latest(index.store, index.snapshot, msgspec.msgpack.encode(terms))


def _shape(index: Index, path: str) -> str:
    """Empty for a source file that offers others only functions, which each entry's basis keeps track of."""
    facts, is_included = index.cpp(path), is_header(path)
    seen: list[Fact] = [*facts.classes, *facts.aliases, *facts.enums]
    seen += [each for each in facts.variables if is_included or not each.has(Trait.LOCAL)]
    if is_included:
        seen += [*facts.functions, *facts.uses, *facts.directives]
    parts: list[object] = [
        (each.name, each.parameters, each.body, facts.layout.condition_at(each.line)) for each in facts.defines
    ]
    parts += [[(member.name, member.value) for member in each.members] for each in facts.enums]
    for fact in seen:
        is_deduced = isinstance(fact, Function) and "auto" in fact.returns
        span = fact.value if isinstance(fact, Variable) else getattr(fact, "body" if is_deduced else "span", None)
        text = index.snapshot.text(path)[span.start : span.end] if span else b""
        fields = [getattr(fact, name) for name in fact.__struct_fields__ if name not in _POSITIONS]
        parts.append((fields, text, facts.layout.condition_at(fact.line)))
    if is_included:
        parts.append(index.includes(path))
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:16] if parts else ""
