"""Keep each file's judgements between runs, so that after a change only those that rest on it are made again.

One set of resolvers serves every file, so which declarations a judgement used is not known. But code can only come to
a declaration by its name, or by that of another declaration which mentions it. So when declarations change, the files
that have their names count as changed; and where the effect may go further than that, everything is judged again.
"""

from __future__ import annotations

import re

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Class, CppFacts, Enum, Fact, Function, MacroUse, Span, Trait
from valhalla_audit.flow.ownership.effort import is_large
from valhalla_audit.flow.ownership.sources import Basis
from valhalla_audit.flow.ownership.verdicts import Judgement
from valhalla_audit.index.changes import _unplaced, signature
from valhalla_audit.index.changes import _version as version
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.index import Index
from valhalla_audit.index.latest import Latest
from valhalla_audit.index.postings import is_unread
from valhalla_audit.link.registries.patterns import Paths
from valhalla_audit.source.selection import is_header
from valhalla_audit.syntax.directives import Define
from valhalla_audit.templates.plan import Plan

_MOST_FILES = 500  # that changed, or have a name that did; with more, little would be saved
_WORD = re.compile(r"\w+")

_Offer = dict[bytes, Fact | Define]  # what name lookup in other files can see of one, by all that each says


class Entry(Struct):
    """What the sites of one file gave."""

    basis: Basis
    judgements: list[Judgement]


class Ledger(Struct):
    contents: dict[str, str] = {}  # the content key of each C++ file
    words: list[str] = []  # that allocate
    entries: dict[str, Entry] = {}


def load(index: Index, plan: Plan) -> tuple[Ledger, list[str] | None]:
    """The entries that still hold, and the files that need judging again; None when all do."""
    data = _latest(index, plan).load() if index.derived.trusting else None
    old = msgspec.msgpack.decode(data, type=Ledger) if data else None
    contents = {path: key for path, key in index.content_keys.items() if index.snapshot.files[path].language == "cpp"}
    if not index.is_whole():  # a file that could not be read counts as absent, since the next run may read it
        contents = {path: key for path, key in contents.items() if not is_unread(index.gaps(path))}
    change = _change(index, old, contents) if old else None
    if old is None or change is None:
        return Ledger(contents), None
    entries = {
        path: entry
        for path, entry in old.entries.items()
        if path not in change.files and change.files.isdisjoint(entry.basis.files)
        if change.words.isdisjoint(entry.basis.words) and change.keys.isdisjoint(entry.basis.keys)
        if not (change.any_name and entry.basis.any_name) and not (change.files and entry.basis.any_file)
    }
    stale = (change.files | (old.entries.keys() - entries.keys())) & contents.keys()
    return Ledger(contents, old.words, entries), sorted(stale)


def save(index: Index, plan: Plan, ledger: Ledger) -> None:
    _latest(index, plan).save(msgspec.msgpack.encode(ledger))


def _latest(index: Index, plan: Plan) -> Latest:
    settings = msgspec.structs.replace(plan.settings, entries=(), waiver=())
    # A schema gives the types of the results of generated functions.
    listed = [path for path in index.snapshot.others if path[-2:].lower() == "ml"] if settings.schema else []
    schemas = Paths([each.path for each in settings.schema])
    data = [index.snapshot.digest(path) for path in listed if path in schemas]
    terms = ["ledger", analysis_digest(), is_large(index), settings, plan.defines, plan.undefines, data]
    return Latest(index.store, index.snapshot, msgspec.msgpack.encode(terms))


def _change(index: Index, old: Ledger, contents: dict[str, str]) -> Basis | None:
    """None when there is no telling what the edits affect."""
    index.extract()
    change = Basis({path for path, _ in contents.items() ^ old.contents.items()})
    altered: _Offer = {}
    for path in change.files:
        was, now = (version(index.store, each.get(path, "-"), True) for each in (old.contents, contents))
        if not was or not now or len(change.files) > _MOST_FILES:
            return None
        if is_header(path) and (was.includes != now.includes or (path in contents) != (path in old.contents)):
            return None
        # A file that declares or includes something else may give a new meaning to any word in it.
        change.words |= was.words ^ now.words if _unplaced(was.cpp) == _unplaced(now.cpp) else was.words | now.words
        if _unplaced(was.cpp) != _unplaced(now.cpp):
            change.keys.update(map(key_of, now.cpp.declared()))
            before, after = _offer(path, was.cpp), _offer(path, now.cpp)
            is_reordered = [said for said in before if said in after] != [said for said in after if said in before]
            if is_reordered or (not is_header(path) and _is_included(index, path)):
                return None
            altered |= {said: each for said, each in (before | after).items() if (said in before) != (said in after)}
    if not all(_is_only_named(each, old.words) for each in altered.values()):
        return None
    names = {each.name for each in altered.values()}
    names.update(member.name for each in altered.values() if isinstance(each, Enum) for member in each.members)
    users = {path for name in names for path in index.mentioning(name) if path in contents}
    if len(users) > _MOST_FILES or any(_passes_on(index, path, names, altered) for path in users):
        return None
    change.files |= users
    change.any_name = bool(altered)
    return change


def _is_included(index: Index, path: str) -> bool:
    """Whether another file may include a source file, and so see all that it declares."""
    name = path.rpartition("/")[2]
    naming = set.intersection(*(set(index.mentioning(word)) for word in _WORD.findall(name) if word.isascii()))
    return any(each[1:].rpartition("/")[2] == name for other in naming for each in index.includes(other))


def _offer(path: str, facts: CppFacts) -> _Offer:
    """Of a source file's functions, only those that may override: each entry's basis keeps track of the others."""
    seen: list[Fact] = [*facts.classes, *facts.aliases, *facts.enums]
    seen += [each for each in facts.variables if is_header(path) or not each.has(Trait.LOCAL)]
    if is_header(path):
        seen += [*facts.functions, *facts.uses, *facts.directives]
    else:
        heirs = {each.name for each in facts.classes if each.bases}
        seen += [each for each in facts.functions if each.has(Trait.MEMBER) and each.scope[-1] in heirs]
    said: dict[Fact | Define, object] = {each: (each.name, each.parameters, each.body) for each in facts.defines}
    said |= {each: signature(replace(each, length=0) if type(each) is Function else each) for each in seen}
    return {msgspec.msgpack.encode([path, facts.layout.condition_at(each.line), said[each]]): each for each in said}


def _is_only_named(declared: Fact | Define, allocating: list[str]) -> bool:
    """Not so an operator, a destructor, a using-directive, what a macro declares, or a class that a base leads to."""
    if isinstance(declared, Define):
        return set(allocating).isdisjoint([declared.name, *_WORD.findall(declared.body)])
    is_implied = isinstance(declared, MacroUse) or (isinstance(declared, Class) and bool(declared.bases))
    return declared.name.isidentifier() and not is_implied


def _passes_on(index: Index, path: str, names: set[str], altered: _Offer) -> bool:
    """Whether a declaration that is as it was mentions one of the names."""
    offer, text = _offer(path, index.cpp(path)), index.snapshot.text(path)
    for each in (offer[said] for said in offer.keys() - altered.keys()):
        fields = (each.body,) if isinstance(each, Define) else astuple(each)[len(Fact.__struct_fields__) :]
        values = [text[span.start : span.end].decode() for span in fields if isinstance(span, Span) and span.checksum]
        if not names.isdisjoint(_WORD.findall(" ".join([repr(fields), *values]))):
            return True
    return False
