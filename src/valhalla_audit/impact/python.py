"""From changed lines of Python to the functions that hold them, or that use the names which they bind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, leaves, statements
from valhalla_audit.graph.arrays import Ints
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.model.anchors import Step

_ATTRIBUTE = r"(?<=\.{})"
_Bound = tuple[str, bool]  # a name, and whether it is an attribute of a class or an object


class PythonChanges:
    """Adds seeds for Python. A name is followed by its spelling and imports, so its users are only `possible`."""

    def __init__(self, seeds: Seeds, mentions: TextMentions) -> None:
        self._seeds = seeds
        self._mentions = mentions
        self._index = seeds.graph.linker.index
        self._followed: set[tuple[str, _Bound]] = set()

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
            for path, line in self._uses(home, *bound):
                frames, statement, in_class = self._at(path, line, line)
                self._seeds.add_users(cause, frames, False)
                if isinstance(statement, py.Assign | py.Augment | py.Import):
                    pending += ((path, each) for each in _binds(statement, in_class))

    def _uses(self, home: str, name: str, is_attribute: bool) -> Iterator[tuple[str, int]]:
        """A global is used in its own module, as an attribute, and wherever it may be imported."""
        files = self._index.snapshot.files
        for path in (path for path in self._index.mentioning(name) if files[path].language == "python"):
            body = self._index.python(path).body
            is_bare = path == home or not is_attribute
            if is_bare and path != home:
                imported = {each.name for each in statements(body) if isinstance(each, py.Import)}
                is_own = (name, False) in _all_bound(body, False)
                is_bare = name in imported or not is_own
            yield from ((path, line) for line in self._mentions.lines(path, name, "" if is_bare else _ATTRIBUTE))

    def _at(self, path: str, first: int, last: int) -> tuple[Ints, py.Statement | None, bool]:
        """The frames of the function that has some lines; or else the statement of a module or a class that does."""
        calls, body, in_class = self._seeds.calls, self._index.python(path).body, False
        while True:
            started = [each for each in statements(body) if 0 < _first_line(each) <= last]
            found = max(reversed(started), key=_first_line, default=None)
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
    match statement:
        case py.Assign() | py.Augment():
            patterns = statement.targets if isinstance(statement, py.Assign) else [statement.target]
            for leaf in (leaf for pattern in patterns for leaf in leaves(pattern)):
                leaf = leaf.value if isinstance(leaf, py.Subscript) else leaf
                if isinstance(leaf, py.Name | py.Attribute):
                    yield leaf.name, in_class or isinstance(leaf, py.Attribute)
        case py.Import() if statement.name != "*":
            yield statement.alias or statement.name or statement.module.partition(".")[0], in_class
        case py.FunctionDef() | py.ClassDef():
            yield statement.name, in_class


def _all_bound(body: Sequence[py.Statement], in_class: bool) -> Iterator[_Bound]:
    for statement in statements(body):
        yield from _binds(statement, in_class)
        if isinstance(statement, py.ClassDef):
            yield from _all_bound(statement.body, True)
