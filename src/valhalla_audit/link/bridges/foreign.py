"""ctypes and cffi, which call a shared library's functions by their C names."""

from collections.abc import Iterable, Iterator

from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.model.bindings import Binding
from valhalla_audit.source.selection import is_c

_MAX_MACRO_DEPTH = 3


def c_functions(cpp: CppResolver, name: str) -> list[Function]:
    """The definitions that a library would export under this name, unmangled."""
    named = [fact for fact in cpp.catalogue.named(name) if isinstance(fact, Function)] or cpp.made.anywhere(name)
    named = [each for each in named if not each.has(Trait.LOCAL)]
    exported = [each for each in named if each.has(Trait.EXTERN_C) or is_c(each.path) or _is_marked(cpp, each)]
    return list(dict.fromkeys(found for each in exported for found in cpp.definitions.of(each)))


def foreign_rows(cpp: CppResolver, calls: Iterable[tuple[str, str, str, int, str]]) -> Iterator[Binding]:
    """A binding for each function of the tree that Python calls through ctypes or cffi.

    Each of the `calls` is a Python name, a C name, a path, a line and a mechanism.
    """
    for python_name, name, path, line, mechanism in calls:
        for symbol in map(cpp.symbol, c_functions(cpp, name)):
            yield Binding(
                python_name, "function", symbol.name, mechanism, path, line, symbol.path, symbol.line, symbol.condition
            )


def _is_marked(cpp: CppResolver, function: Function) -> bool:
    """Whether a macro before its name, or one that opens a block above it, stands for `extern "C"`."""
    path = function.path
    words = (word for line in range(1, function.line + 1) for word in cpp.words_on(path, line) if word.isupper())
    is_continued = not cpp.index.snapshot.line(path, function.line - 1).rstrip().endswith((";", "}"))
    near = {word for line in (function.line - is_continued, function.line) for word in cpp.words_on(path, line)}
    return any(_means_c(cpp, word, function, word in near, 0) for word in dict.fromkeys(words))


def _means_c(cpp: CppResolver, word: str, function: Function, is_near: bool, depth: int) -> bool:
    for define in cpp.bodies.alternatives(word, function.path, function.line) if depth < _MAX_MACRO_DEPTH else ():
        if 'extern "C"' in define.body:
            return is_near or "{" in define.body
        if is_near and any(_means_c(cpp, inner, function, True, depth + 1) for inner in define.body.split()):
            return True
    return False
