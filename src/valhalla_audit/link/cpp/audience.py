"""The files in which a name can refer to a given declaration. This narrows a search for its users."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from valhalla_audit.facts.cpp.schema import Class, Fact, Function, Trait, Variable
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Read
from valhalla_audit.link.cpp.definitions import spelled_signature
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.words import Holder, any_of, file_spells
from valhalla_audit.source.selection import is_header

_WORTH_LISTING = 150  # files


def is_private(fact: Fact) -> bool:
    """Whether a declaration has internal linkage and stands in a source file, so that other files cannot name it."""
    return fact.has(Trait.LOCAL) and not is_header(fact.path)


class Audience:
    """The set of files that can refer to one function or variable: ask `path in audience`.

    For a member, `classes` are the classes through which it may be named, its own first.
    """

    def __init__(self, cpp: Program, declared: Holder, classes: tuple[Class, ...]) -> None:
        self._cpp = cpp
        self._declared = declared
        self._classes = classes
        shared = [cls.name for cls in classes if is_header(cls.path)]
        self._class_names = any_of(*shared)
        self._naming = {path for name in shared for path in cpp.catalogue.mentioning(name)}
        others = [] if classes or is_private(declared) else cpp.catalogue.named(declared.name)
        others = [each for each in others if each.scope == declared.scope]
        self._prototypes = {each.path for each in others if isinstance(each, Function) and not each.body}
        self._namesakes: dict[str, list[Fact]] = defaultdict(list)
        for each in others:
            if each.path != declared.path and not is_header(each.path):
                self._namesakes[each.path].append(each)

    def __contains__(self, path: str) -> bool:
        """A file need not include the declaration: a header may rely on its includer, any file on a generated one."""
        cpp, sees = self._cpp, self._cpp.includes.sees
        if not self._classes:
            if is_private(self._declared):
                return sees(path, self._declared.path)
            return not any(map(self._is_rival, self._namesakes.get(path, ())))
        for cls in self._classes:
            if sees(path, cls.path) or (is_header(path) and path in cpp.includes.direct(cls.path)):
                return True
        return path in self._naming and file_spells(cpp, path, self._class_names)

    def listed(self) -> list[str] | None:
        """The files as a list; None if they are many. A list spares a search from depending on a common word."""
        cpp = self._cpp
        if not (self._classes or is_private(self._declared)) or len(self._naming) > _WORTH_LISTING:
            return None
        found = set(self._naming)
        for path in [cls.path for cls in self._classes] or [self._declared.path]:
            if (seeing := _seeing(cpp, path)) is None:
                return None
            found.update(seeing, cpp.includes.direct(path))
        return [path for path in sorted(found) if path in self]

    def _is_rival(self, other: Fact) -> bool:
        """Whether another source file has a definition of its own, which is then what it means by the name."""
        declared = self._declared
        if isinstance(other, Function) and isinstance(declared, Function):
            if not other.body or self._cpp.catalogue.condition(other.path, other.line):
                return False
            if other.parameters == declared.parameters or spelled_signature(other) == spelled_signature(declared):
                return True
            sees = partial(self._cpp.includes.sees, other.path)
            return not is_header(declared.path) and not any(map(sees, (declared.path, *self._prototypes)))
        return isinstance(other, Variable) and other.has(Trait.LOCAL)


@memoised("fact", None)
def _seeing(cpp: Program, path: str) -> list[str] | None:
    """The files that include `path`, directly or not; None if they are many.

    None records no inputs for the cache, since it only chooses the slower search.
    """
    found, inputs = cpp.index.reads.apart(lambda: _includers(cpp, path))
    if found is not None:
        cpp.index.reads.current.add(Read(tuple(inputs)))
    return found


def _includers(cpp: Program, path: str) -> list[str] | None:
    found = [path]
    for header in found:
        fresh = [each for each in cpp.index.includers(header) if each not in found]
        if len(found) + len(fresh) > _WORTH_LISTING:
            return None
        found += [each for each in fresh if header in cpp.includes.direct(each)]
    return found
