"""From changed lines of Python to the functions that hold them, or that use the names which they bind."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Literal

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, leaves, statements
from valhalla_audit.graph.arrays import Ints
from valhalla_audit.impact.importers import importers_of
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.link.python.scopes import STAR
from valhalla_audit.model.anchors import Step

_ATTRIBUTE = r"(?<={}\.{{}})"  # takes its owner first, and then the name
_BARE = r"(?<!\.{})"
_NO_MODULE = r"(?![\w.]*[ \t]+import\b)"
_Kind = Literal["global", "import", "attribute"]  # an attribute is that of a class or an object
_Bound = tuple[str, _Kind]


class PythonChanges:
    """Adds seeds for Python. A name is followed by its spelling and imports, so its users are only `possible`."""

    def __init__(self, seeds: Seeds, mentions: TextMentions) -> None:
        self._seeds = seeds
        self._mentions = mentions
        self._index = seeds.graph.linker.index
        self._followed: set[tuple[str, _Bound]] = set()
        self._as_attributes: set[str] = set()
        self._importers = cache(partial(importers_of, seeds.graph.linker))
        self._body = cache(lambda path: seeds.graph.linker.index.python(path).body)  # kept, so that its `id` holds
        self._starts: dict[int, list[tuple[int, py.Statement]]] = {}

    def add_lines(self, path: str, spans: Sequence[tuple[int, int]]) -> None:
        seeds, code = self._seeds, self._mentions.code(path).split(b"\n")
        for first, last in spans:
            written = [n for n in range(first, last + 1) if b"".join(code[n - 1 : n]).strip()]
            for start, end in [(n, n) for n in written] if first <= last else [(first, last)]:
                frames, statement, in_class = self._at(path, start, end)
                seeds.add_code(frames)
                for bound in _binds(statement, in_class) if statement else ():
                    self.follow(path, bound, f"{path}: {bound[0]}")
                if isinstance(statement, py.Evaluate | py.If | py.Loop | py.Try | py.With | py.Delete):
                    seeds.gaps.append(Step(path, start, "this runs when the module is imported, and is not followed"))

    def add_removed(self, path: str, before: py.PythonFacts) -> None:
        now = self._index.python(path).body if path in self._index.snapshot.files else []
        for bound in sorted(set(_all_bound(before.body, False)) - set(_all_bound(now, False))):
            self.follow(path, bound, f"{path}: {bound[0]}")

    def follow(self, origin: str, first: _Bound, cause: str) -> None:
        pending = [(origin, first)]
        self._seeds.named.setdefault(cause, set())
        for home, bound in pending:
            if (home, bound) in self._followed:
                continue
            self._followed.add((home, bound))
            name, kind = bound
            for path, line in self._uses(home, name, kind):
                frames, statement, in_class = self._at(path, line, line)
                self._seeds.add_users(cause, frames, False)
                if isinstance(statement, py.Assign | py.Augment):
                    pending += ((path, each) for each in _binds(statement, in_class))
            for path, taking in () if kind == "attribute" else self._imports(home, name):
                pending += ((path, each) for each in _binds(taking, False))

    def _uses(self, home: str, name: str, kind: _Kind) -> Iterator[tuple[str, int]]:
        """The lines that may use a name, but for those of files that import it at their top level."""
        lines, files = self._mentions.lines, self._index.snapshot.files
        paths = [path for path in self._index.mentioning(name) if files[path].language == "python"]
        yield from ((home, line) for line in (lines(home, name) if home in paths else ()))
        if kind != "import" and name not in self._as_attributes:  # any object may be its class's, or its module
            self._as_attributes.add(name)
            yield from ((path, line) for path in paths for line in lines(path, name, _ATTRIBUTE.format(""), _NO_MODULE))
        if kind == "attribute":
            return
        importers = self._importers(home)
        for path in (path for path in paths if path != home and path in importers.paths):
            if not self._is_global(path, name):  # it comes by a star, or a function imports it
                yield from ((path, line) for line in lines(path, name, _BARE))
            for owner in sorted(importers.names) if kind == "import" else ():
                yield from ((path, line) for line in lines(path, name, _ATTRIBUTE.format(rf"\b{re.escape(owner)}")))

    def _imports(self, home: str, name: str) -> Iterator[tuple[str, py.Import]]:
        """The top-level statements that may take a global from a module."""
        importers = self._importers(home)
        for path in (path for path in self._index.mentioning(name) if path in importers.paths):
            for each in statements(self._index.python(path).body):
                if isinstance(each, py.Import) and each.name == name and importers.may_supply(path, each):
                    yield path, each

    def _is_global(self, path: str, name: str) -> bool:
        """Whether a module's own statements bind a name, and no star import could as well."""
        body = list(statements(self._index.python(path).body))
        is_starred = any(isinstance(each, py.Import) and each.name == STAR for each in body)
        return not is_starred and any(bound == name for each in body for bound, _ in _binds(each, False))

    def _latest(self, body: Sequence[py.Statement], line: int) -> py.Statement | None:
        """The last statement of a module's or a class's body that starts no later than a line."""
        if id(body) not in self._starts:
            self._starts[id(body)] = sorted(((_first_line(each), each) for each in statements(body)), key=itemgetter(0))
        starts = self._starts[id(body)]
        at = bisect_right(starts, line, key=itemgetter(0))
        return starts[at - 1][1] if at and starts[at - 1][0] else None

    def _at(self, path: str, first: int, last: int) -> tuple[Ints, py.Statement | None, bool]:
        """The frames of the function that has some lines; or else the statement of a module or a class that does."""
        calls, body, in_class = self._seeds.calls, self._body(path), False
        while True:
            found = self._latest(body, last)
            if isinstance(found, py.ClassDef) and found.line < first <= found.end_line:
                body, in_class = found.body, True
            elif isinstance(found, py.FunctionDef | py.ClassDef) and first <= found.end_line + (last < first):
                line = max(min(first, found.end_line), found.line)
                return calls.at(path, line, line), found if isinstance(found, py.ClassDef) else None, in_class
            else:
                lambdas = calls.at(path, first, last)
                is_inner = (calls.nodes["line"][lambdas] > 1) & (calls.nodes["line"][lambdas] >= first)
                is_definition = isinstance(found, py.FunctionDef | py.ClassDef)
                return lambdas[is_inner], None if is_definition or last < first else found, in_class


def _first_line(statement: py.Statement) -> int:
    """That of any decorator. Zero for a statement that has no line of its own."""
    if isinstance(statement, py.If):
        return statement.branches[0].line
    decorators = statement.decorators if isinstance(statement, py.FunctionDef | py.ClassDef) else []
    lines = [getattr(node, "line", 0) for node in (statement, *descendants(decorators))]
    return min(filter(None, lines), default=0)


def _binds(statement: py.Statement, in_class: bool) -> Iterator[_Bound]:
    kind: _Kind = "attribute" if in_class else "global"
    match statement:
        case py.Assign() | py.Augment():
            patterns = statement.targets if isinstance(statement, py.Assign) else [statement.target]
            for leaf in (leaf for pattern in patterns for leaf in leaves(pattern)):
                leaf = leaf.value if isinstance(leaf, py.Subscript) else leaf
                if isinstance(leaf, py.Name | py.Attribute):
                    yield leaf.name, "attribute" if isinstance(leaf, py.Attribute) else kind
        case py.Import() if statement.name != STAR:
            yield (
                statement.alias or statement.name or statement.module.partition(".")[0],
                kind if in_class else "import",
            )
        case py.FunctionDef() | py.ClassDef():
            yield statement.name, kind


def _all_bound(body: Sequence[py.Statement], in_class: bool) -> Iterator[_Bound]:
    for statement in statements(body):
        yield from _binds(statement, in_class)
        if isinstance(statement, py.ClassDef):
            yield from _all_bound(statement.body, True)
