"""Keep each file's judgements between runs, so that after a change only those that rest on it are made again."""

from __future__ import annotations

import hashlib

import msgspec
from msgspec import Struct

from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Fact, Function, Trait, Variable
from valhalla_audit.flow.ownership.effort import is_large
from valhalla_audit.flow.ownership.sources import Basis
from valhalla_audit.flow.ownership.verdicts import Judgement
from valhalla_audit.index.changes import signature, version
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.index import Index
from valhalla_audit.index.latest import Latest
from valhalla_audit.link.cpp.includes import is_header
from valhalla_audit.templates.plan import Plan


class Entry(Struct):
    """What the sites of one file gave."""

    basis: Basis
    judgements: list[Judgement]


class Ledger(Struct):
    """A file's `shape` is a digest of what name lookup in other files can see of it. If one changes, all is redone."""

    contents: dict[str, str] = {}
    shapes: dict[str, str] = {}
    words: list[str] = []  # that allocate
    entries: dict[str, Entry] = {}


def load(index: Index, plan: Plan) -> tuple[Ledger, list[str] | None]:
    """The entries that still hold, and the files that need judging again; None when all do."""
    data = _latest(index, plan).load() if index.derived.trusting else None
    old = msgspec.msgpack.decode(data, type=Ledger) if data else Ledger()
    contents = {path: key for path, key in index.content_keys.items() if index.snapshot.files[path].language == "cpp"}
    changed = {path for path, _ in contents.items() ^ old.contents.items()}
    shapes = {path: _shape(index, path) if path in changed else old.shapes[path] for path in contents}
    is_alike = bool(data) and all(shapes.get(path, "") == old.shapes.get(path, "") for path in changed)
    change = _change(index, changed, old.contents) if is_alike else None
    if change is None:
        return Ledger(contents, shapes), None
    entries = {
        path: entry
        for path, entry in old.entries.items()
        if path not in changed and changed.isdisjoint(entry.basis.files)
        if change.words.isdisjoint(entry.basis.words) and change.keys.isdisjoint(entry.basis.keys)
    }
    stale = (changed | (old.entries.keys() - entries.keys())) & contents.keys()
    return Ledger(contents, shapes, old.words, entries), sorted(stale)


def _change(index: Index, changed: set[str], before: dict[str, str]) -> Basis | None:
    """A file that declares or includes something else may give a new meaning to any word in it."""
    change = Basis()
    for path in changed:
        was, now = (version(index.store, each.get(path, ""), True) for each in (before, index.content_keys))
        if not was or not now:
            return None
        change.words |= was.words ^ now.words if was.declarations == now.declarations else was.words | now.words
        if was.declarations != now.declarations and path in index.content_keys:
            change.keys.update(map(key_of, index.cpp(path).declared()))
    return change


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
    for fact in seen:
        is_deduced = isinstance(fact, Function) and "auto" in fact.returns
        span = fact.value if isinstance(fact, Variable) else getattr(fact, "body" if is_deduced else "span", None)
        text = index.snapshot.text(path)[span.start : span.end] if span else b""
        parts.append((signature(fact), text, facts.layout.condition_at(fact.line)))
    if is_included:
        parts.append(index.includes(path))
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:16] if parts else ""
