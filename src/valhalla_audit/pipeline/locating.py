"""Run the three locators on one name: the source, the built libraries, and the history."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.locate.binary import Binary, BinarySymbol
from valhalla_audit.locate.blame import Blame, blame
from valhalla_audit.locate.grep import Query, cpp_definitions, python_definitions
from valhalla_audit.locate.overloads import symbols_of
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.mounts import prefix_of, split_path
from valhalla_audit.model.text import shortened
from valhalla_audit.pipeline.project import Project

MAX_BLAMED = 20
_BLAME_SECONDS = 10
_EXCERPT_WIDTH = 200
_FIRST = ("python", "binding", "registration", "function", "class")


class Hit(Struct, frozen=True):
    """A place that defines, binds or registers a name. A symbol that only a binary has is a hit with no place.

    `target` is the native function of a binding, or the kernel of a registration.
    """

    kind: str
    name: str
    path: str
    line: int
    target: str = ""
    condition: str = ""
    excerpt: str = ""
    blame: Blame | None = None
    symbols: tuple[BinarySymbol, ...] = ()


def locate(project: Project, name: str, binaries: Sequence[Binary] = (), with_blame: bool = True) -> list[Hit]:
    """The hits of each tree in turn, then the symbols that only the binaries have."""
    tree, inner = split_path(name, project.mounts)
    trees = {tree: project.mounts[tree]} if tree else {"": project, **project.mounts}
    hits = [
        structs.replace(hit, path=prefix_of(each) + hit.path)
        for each in trees
        for hit in _in_tree(trees[each], inner, binaries, with_blame)
    ]
    shown = {symbol for hit in hits for symbol in hit.symbols}
    others = [symbol for binary in binaries for symbol in binary.find(name) if symbol not in shown]
    hits += [Hit("symbol", symbol.name, "", 0, symbols=(symbol,)) for symbol in others]
    if not hits:
        raise project.linker.unknown(name)
    return hits


def _in_tree(project: Project, name: str, binaries: Sequence[Binary], with_blame: bool) -> list[Hit]:
    snapshot, linker = project.snapshot, project.linker
    found = {(hit.kind == "binding" and hit.name, hit.path, hit.line): hit for hit in _in_source(linker, name)}
    hits = sorted(found.values(), key=lambda hit: (_rank(hit), linker.cpp.nearness.area(hit.path), hit.path, hit.line))
    places = [Place(hit.path, hit.line) for hit in hits[:MAX_BLAMED]]
    blamed = blame(snapshot, places, _BLAME_SECONDS) if with_blame else {}
    natives = [hit.target if hit.kind in ("binding", "registration") else hit.name for hit in hits]
    rows = linker.bindings() if binaries else []
    symbols = [binary.find_all(filter(None, natives)) for binary in binaries]
    return [
        structs.replace(
            hit,
            excerpt=shortened(snapshot.line(hit.path, hit.line).strip(), _EXCERPT_WIDTH),
            blame=blamed.get(Place(hit.path, hit.line)),
            symbols=_own(hit, native, [each for known in symbols for each in known.get(native, ())], rows, linker),
        )
        for hit, native in zip(hits, natives, strict=True)
    ]


def _own(
    hit: Hit, name: str, symbols: list[BinarySymbol], rows: list[Binding], linker: Linker
) -> tuple[BinarySymbol, ...]:
    """Of the symbols that bear a hit's native name, those that are not another overload's."""
    if hit.kind == "python" or not symbols:
        return ()
    places = {(hit.path, hit.line)}
    if hit.kind == "binding":
        here = (row for row in rows if row.python_name == hit.name and (row.binding_path, row.binding_line) in places)
        places = {(row.native_path, row.native_line) for row in here}
    named = (each.fact for each in cpp_definitions(linker.index, Query(f"::{name}")))
    overloads = [fact for fact in named if isinstance(fact, Function)]
    own = [function for function in overloads if (function.path, function.line) in places]
    # A declaration and its definition may spell a type differently, so neither is the other's rival.
    same = {*own, *(each for function in own for each in linker.cpp.definitions.of(function))}
    same |= {each for each in overloads if not each.body and same.intersection(linker.cpp.definitions.of(each))}
    return tuple(symbols_of(same, overloads, symbols) if own else symbols)


def _rank(hit: Hit) -> int:
    return _FIRST.index(hit.kind) if hit.kind in _FIRST else len(_FIRST) + (hit.kind == "declaration")


def _in_source(linker: Linker, name: str) -> Iterator[Hit]:
    query, catalogue = Query(name), linker.cpp.catalogue
    for each in cpp_definitions(linker.index, query):
        condition = catalogue.condition(each.path, each.line)
        if catalogue.configuration.allows(condition):
            yield Hit(each.kind, each.name, each.path, each.line, condition=condition)
    if "::" not in name:
        for place in python_definitions(linker.index, query):
            frame = linker.python.at(place.path, place.line)
            if frame and query.matches(frame.symbol.name):
                yield Hit("python", frame.symbol.name, place.path, place.line)
    # A public name need not be where it is defined, and `path:line` is no name at all.
    meant = [] if query.is_pattern or name.isidentifier() or "::" in name else [f.symbol for f in linker.frames(name)]
    glue = {(symbol.path, symbol.line) for symbol in meant if symbol.role == "glue"}
    for symbol in meant:
        kind = {"python": "python", "registry": "registration", "glue": ""}.get(symbol.role, "function")
        yield from [Hit(kind, symbol.name, symbol.path, symbol.line, condition=symbol.condition)] * bool(kind)
    for row in linker.bindings():
        if (row.binding_path, row.binding_line) in glue or _binds(query, row):
            yield Hit("binding", row.python_name, row.binding_path, row.binding_line, row.native_symbol, row.condition)
    for entry in operator_mapping(linker.registries):
        if query.matches(entry.operator) or (entry.kernel and query.matches(entry.kernel)):
            label = f"{entry.operator} ({entry.backend or entry.registry})"
            yield Hit("registration", label, entry.path, entry.line, entry.kernel, entry.condition)


def _binds(query: Query, row: Binding) -> bool:
    return query.matches(row.python_name) or (row.kind != "constant" and query.matches(row.native_symbol))
