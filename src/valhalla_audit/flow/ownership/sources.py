"""The searches of the whole tree that the analysis makes, with a record of what each answer rests on."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec import Struct

from valhalla_audit.facts.cpp.schema import Fact, Function, Trait
from valhalla_audit.link.cpp.bodies import Body
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import outer_scope
from valhalla_audit.source.selection import is_header

T = TypeVar("T")

FEW_FILES = 24  # that mention a name; with more, those that do not also mention its namespace mean another


class Basis(Struct):
    """An answer stands until one of these files changes, or any gains or loses these words or defines these keys."""

    files: set[str] = set()
    words: set[str] = set()
    keys: set[str] = set()
    any_name: bool = False  # it may rest on a name that a macro builds, and so no file has
    any_file: bool = False  # it comes of a search that kept no record

    def add(self, other: Basis) -> None:
        self.files |= other.files
        self.words |= other.words
        self.keys |= other.keys
        self.any_name |= other.any_name
        self.any_file |= other.any_file


class Sources:
    def __init__(self, cpp: CppResolver) -> None:
        self._cpp = cpp
        self._basis = Basis()
        self._memo: dict[Hashable, tuple[Any, Basis]] = {}

    def recording(self, compute: Callable[[], T]) -> tuple[T, Basis]:
        outer, self._basis = self._basis, Basis()
        try:
            return compute(), self._basis
        finally:
            self._basis = outer

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = self.recording(compute)
        value: T = self._memo[key][0]
        self._basis.add(self._memo[key][1])
        return value

    def read(self, path: str) -> None:
        self._basis.files.add(path)

    def read_anything(self) -> None:
        self._basis.any_file = True

    def follow(self, body: Body) -> None:
        self._basis.files.add(body.path)
        self._basis.any_name |= body.builds_names

    def define(self, word: str, fact: Fact) -> None:
        """The answer rests on a declaration, and on any file that may define it."""
        self._basis.files.add(fact.path)
        if not is_private(fact):
            scope = outer_scope(fact)
            keys = [f"{scope[-1]}::{word}"] if scope else []
            for key in keys if fact.has(Trait.MEMBER) else [*keys, word]:
                self._basis.keys.add(key)
                self._basis.files.update(self._cpp.index.defining(key))

    def lack(self, word: str) -> None:
        """The answer rests on there being no definition of something by this name."""
        self._basis.words.add(word)

    def files_using(self, fact: Fact) -> list[str]:
        """The files that may refer to a declaration."""
        paths = [fact.path]
        if not is_private(fact):
            self._basis.words.add(fact.name)
            paths = self._cpp.catalogue.mentioning(fact.name)
        if len(paths) > FEW_FILES and fact.scope and not fact.has(Trait.MEMBER) and not getattr(fact, "qualifier", ()):
            self._basis.words.add(fact.scope[-1])
            in_namespace = set(self._cpp.catalogue.mentioning(fact.scope[-1]))
            paths = [path for path in paths if path in in_namespace]
        return paths

    def users(self, fact: Fact, most_files: int) -> list[Function] | None:
        """The functions that mention a declaration's name; None when too many files do."""
        paths = self.files_using(fact)
        return None if len(paths) > most_files else self.mentioning(paths, fact.name)

    def mentioning(self, paths: list[str], word: str) -> list[Function]:
        self._basis.files.update(paths)
        pattern = re.compile(rb"%s\b" % re.escape(word.encode()))
        return [each for path in paths for each in self._cpp.catalogue.definitions(path) if self.has(each, pattern)]

    def has(self, function: Function, pattern: re.Pattern[bytes]) -> bool:
        """A quick test on the text of a body, before any macro is expanded."""
        span = function.body
        return bool(span and pattern.search(self._cpp.index.snapshot.text(function.path), span.start, span.end))


def is_private(fact: Fact) -> bool:
    return fact.has(Trait.LOCAL) and not is_header(fact.path)
