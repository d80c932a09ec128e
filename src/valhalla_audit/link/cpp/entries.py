"""The frames that a C++ name stands for as an entry, and the frames that may call a function."""

from collections import defaultdict
from collections.abc import Iterator

from valhalla_audit.facts.cpp.schema import Class, Function, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type, class_type
from valhalla_audit.link.frames import Fixed, Frame, Hop
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.chain import Symbol


def entries(cpp: CppResolver, name: str) -> list[Frame]:
    """Each function or class that the name, or its end, matches. A method may be named through a derived class."""
    query = Query(name)
    facts = cpp.catalogue.active([each.fact for each in cpp_definitions(cpp.index, query) if each.fact])
    classes = [fact for fact in facts if isinstance(fact, Class) and not fact.has(Trait.SPECIALISED)]
    functions = [each for fact in facts if isinstance(fact, Function) for each in cpp.definitions.of(fact)]
    if classes:
        functions = [each for each in functions if (owner := cpp.names.owner(each)) is None or owner.last != each.name]
    found: list[Frame] = [*(_class_entry(cpp, cls) for cls in classes), *map(cpp.frame, dict.fromkeys(functions))]
    if not found and len(query.parts) > 1:
        owners = (each.fact for each in cpp_definitions(cpp.index, Query("::".join(query.parts[:-1]))))
        for owner in (class_type(fact) for fact in owners if isinstance(fact, Class)):
            inherited = cpp.names.member(owner, query.last).functions
            found += [cpp.frame(each, owner) for method in inherited for each in cpp.definitions.of(method)]
    return found


def _class_entry(cpp: CppResolver, cls: Class) -> Frame:
    """Building an instance, and calling it."""
    of = Type(class_type(cls).name, "class", cls, exact=True)
    hops = [
        Hop(
            cpp.frame(each, of),
            "construct" if name == cls.name else "protocol",
            "possible",
            cls.path,
            cls.line,
            cls.name,
        )
        for name in (cls.name, "operator()")
        for declared in cpp.names.member(of, name).functions
        for each in cpp.definitions.of(declared)
    ]
    return Fixed(cpp.symbol(cls), tuple(hops))


def callers(cpp: CppResolver, symbol: Symbol) -> Iterator[Frame]:
    """The functions that may reach a symbol in one hop: those whose text has its name, or a macro or table that has."""
    word = type_name(symbol.name).last.name.lstrip("~")
    if not word.isidentifier():
        return
    owner = symbol.name.rpartition("::")[0].rpartition("::")[2]
    words, seen = [word], set()
    for word in words:
        paths = cpp.catalogue.mentioning(word)
        named = set(cpp.catalogue.mentioning(owner)) if owner and len(paths) > 20 else set()
        by_rank = defaultdict(list)
        for path in paths:
            by_rank[(path != symbol.path, path not in named)].append(path)
        for path in (path for rank in sorted(by_rank) for path in by_rank[rank]):
            facts = cpp.index.cpp(path)
            for function in cpp.catalogue.definitions(path):
                if function not in seen and cpp.bodies.mentions(function, word):
                    seen.add(function)
                    yield cpp.frame(function)
            if len(words) < 16:
                holders = [each.name for each in facts.defines if word in each.body]
                holders += [each.name for each in facts.variables if cpp.bodies.mentions(each, word)]
                words += [name for name in dict.fromkeys(holders) if name not in words]
