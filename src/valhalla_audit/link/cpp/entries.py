"""The frames that a C++ name stands for as an entry, and the frames that may call a function."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from posixpath import dirname

from valhalla_audit.facts.cpp.schema import Class, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import MAX_OVERRIDERS
from valhalla_audit.link.cpp.types import Type, class_type
from valhalla_audit.link.frames import Fixed, Frame, Hop
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.chain import Symbol
from valhalla_audit.source.selection import is_header

_FEW_FILES = 20
_MAX_WORDS = 16  # the name, and the macros and tables that have it
_WORD = re.compile(r"\w+")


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
    is_common = len(cpp.catalogue.mentioning(word)) > _FEW_FILES
    can_name = _audience(cpp, symbol) if is_common else _anywhere
    words, seen = {word: can_name}, set()
    pending = [word]
    for word in pending:
        paths = cpp.catalogue.mentioning(word)
        named = set(cpp.catalogue.mentioning(owner)) if owner and len(paths) > _FEW_FILES else set()
        has_word = partial(_has_word, cpp, re.compile(rb"%s\b(?<!\w%s)" % (word.encode(), word.encode())))
        for path in sorted(paths, key=lambda path: (path != symbol.path, path not in named)):
            is_within = words[word](path)
            for function in filter(has_word, cpp.catalogue.definitions(path)) if is_within else ():
                if function not in seen:
                    seen.add(function)
                    yield cpp.frame(function)
            if len(words) < _MAX_WORDS and (is_within or is_header(path)):
                facts = cpp.index.cpp(path)
                macros = {each.name: words[word] for each in facts.defines if word in _WORD.findall(each.body)}
                tables = {each.name: _anywhere for each in facts.variables if is_within and has_word(each)}
                pending += [name for name in macros | tables if name not in words]
                words = macros | tables | words


def _has_word(cpp: CppResolver, word: re.Pattern[bytes], fact: Function | Variable) -> bool:
    span = fact.body if isinstance(fact, Function) else fact.value
    return bool(span and word.search(cpp.index.snapshot.text(fact.path), span.start, span.end))


def _anywhere(path: str) -> bool:
    return True


def _audience(cpp: CppResolver, symbol: Symbol) -> Callable[[str], bool]:
    """Whether a file can name a function. For a method, it must know a class through which a call comes to it."""
    function = cpp.function_at(symbol.path, symbol.line) if symbol.path in cpp.index.snapshot.files else None
    if function is None or function.line != symbol.line:
        return _anywhere
    owner = cpp.names.owner(function)
    if owner is None or owner.cls is None:
        is_private = function.has(Trait.LOCAL) and not is_header(function.path)
        return partial(cpp.includes.sees, other=function.path) if is_private else _anywhere
    if function.name.lstrip("~") == owner.cls.name:
        return _anywhere
    method, area = cpp.definitions.declaration(function), cpp.nearness.area(owner.cls.path)
    classes = [owner.cls, *cpp.definitions.heirs(owner.cls)]
    for base in cpp.names.lineage(owner)[1:] if cpp.definitions.is_virtual(method) else ():
        if base.cls and cpp.names.member(base, method.name).functions:
            rivals = cpp.definitions.overriders(base.cls, method)
            if sum(cpp.nearness.area(each.path) == area for each in rivals) <= MAX_OVERRIDERS:
                classes.append(base.cls)
    naming = {path for each in classes for path in cpp.catalogue.mentioning(each.name)}
    seen_from = cpp.includes.among(sorted({each.path for each in classes}))
    headers = sorted(filter(is_header, naming))
    announced_to = cpp.includes.among([path for path in headers if not seen_from(path)])
    folders = set(map(dirname, headers))  # a header may count on what its includer took from beside it

    def can_name(path: str) -> bool:
        is_beside = is_header(path) and dirname(path) in folders
        return path in naming or is_beside or bool(seen_from(path) or announced_to(path))

    return can_name
