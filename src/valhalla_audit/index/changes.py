"""The questions that can be put to an index, and which of them an edit gives other answers to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import msgspec
from msgspec.structs import astuple

from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import LONG, CppFacts, Enum, Fact, Span
from valhalla_audit.index.extraction import Summary
from valhalla_audit.source.store import Store
from valhalla_audit.syntax.directives import Layout


class Part:
    """What may be read of a file's facts, apart from the declarations with one name or key. Each has its conditions."""

    ALL = ""
    CONDITIONS = "#if"
    DEFINES = "#define"
    CLASSES = "#classes"
    ALIASES = "#aliases"
    USES = "#uses"
    DIRECTIVES = "#directives"


class Reads(msgspec.Struct):
    """`everything` stands for any question that cannot be listed."""

    files: set[str] = set()  # whose text was read
    declarations: set[tuple[str, str]] = set()  # each a C++ file, and the part of its facts that was read
    includes: set[str] = set()
    keys: set[str] = set()
    prefixes: set[str] = set()  # of keys
    words: set[str] = set()
    everything: bool = False
    values: dict[str, str] = {}  # the gist of each remembered value, by name

    def meets(self, change: "Reads") -> bool:
        prefixes = tuple(self.prefixes)
        return (
            self.everything
            or bool(self.files & change.files or self.declarations & change.declarations)
            or bool(self.includes & change.includes or self.keys & change.keys or self.words & change.words)
            or any(key.startswith(prefixes) for key in change.keys)
        )


class Version(msgspec.Struct):
    """What the cache knows of one content of a file. The default is that of a file which is not there."""

    keys: set[str] = set()
    words: set[str] = set()
    includes: list[str] = []
    declarations: bytes = b""
    cpp: CppFacts = msgspec.field(default_factory=lambda: CppFacts(Layout(), [], []))


def version(store: Store, content_key: str, is_cpp: bool) -> Version | None:
    """None when the cache has lost it. An empty key stands for no file."""
    if not content_key:
        return Version()
    encoded, words, facts = (store.get(part + content_key) for part in "swf")
    if not encoded or not words or not facts:
        return None
    summary = msgspec.msgpack.decode(encoded, type=Summary)
    found = Version(set(summary.keys), set(words.decode(errors="replace").split()), summary.includes, facts)
    if is_cpp:
        found.cpp = msgspec.msgpack.decode(facts, type=CppFacts)
        found.declarations = _unplaced(found.cpp)
    return found


def difference(edits: Iterable[tuple[str, Version, Version]]) -> Reads:
    change = Reads()
    for path, was, now in edits:
        change.files.add(path)
        if was.declarations != now.declarations:
            before, after = _parts(was.cpp), _parts(now.cpp)
            parts = (part for part in before | after if before.get(part) != after.get(part))
            change.declarations.update((path, part) for part in (Part.ALL, *parts))
        change.includes.update([path] * (was.includes != now.includes))
        change.keys |= was.keys ^ now.keys
        change.words |= was.words ^ now.words
    return change


def signature(fact: Fact) -> list[object]:
    """All that a declaration says, apart from where it stands."""
    name, scope, _, _, traits, _, *fields = astuple(fact)
    if type(fact) is Enum:
        fields[-1] = [(member.name, member.value) for member in fact.members]
    return [name, scope, traits, *[each.checksum if type(each) is Span else each for each in fields]]


def _parts(facts: CppFacts) -> dict[str, list[object]]:
    condition_at = facts.layout.condition_at
    parts: dict[str, list[object]] = defaultdict(list)
    parts[Part.CONDITIONS] += facts.layout.conditions
    parts[Part.DEFINES] += [(each.name, each.parameters, each.body, condition_at(each.line)) for each in facts.defines]
    listed: dict[str, Sequence[Fact]] = {
        Part.CLASSES: facts.classes, Part.ALIASES: facts.aliases, Part.USES: facts.uses,
        Part.DIRECTIVES: facts.directives,
    }  # fmt: skip
    places = [(part, fact) for part in listed for fact in listed[part]]
    places += [(name, fact) for fact in facts.declared() for name in {fact.name, key_of(fact)}]
    places += [(member.name, enum) for enum in facts.enums for member in enum.members]
    for part, fact in places:
        parts[part].append((signature(fact), condition_at(fact.line), min(fact.end_line - fact.line, LONG)))
    return parts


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
