"""String analysis of Python build scripts: the paths and flags that an expression may evaluate to.

The interpreter of `link.python` follows code, and soon drops strings. This follows strings alone, without regard to the
order of statements, and asks the interpreter only what a name means.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import dotted, head, leaves, operands
from valhalla_audit.link.builds.targets import UNKNOWN
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.scopes import ProgramPoint
from valhalla_audit.link.python.values import Activation, Class, Container, Function, Values

MAX_STEPS = 20_000  # for one expression
_MAX_ITEMS = 3000
_MAX_CALLS = 6
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]")
_JOINING = frozenset({"join", "joinpath", "Path", "PurePath"})
_GIVING_NOTHING = frozenset({"get", "getenv", "len", "int", "range", "check_output", "which", "exists", "startswith"})


class Texts(Struct, frozen=True):
    """The items of a list, if it `is_list`; otherwise what one string may be."""

    items: tuple[str, ...] = ()
    is_list: bool = False


class ScriptRun(Struct, frozen=True):
    """A body, with what its parameters were given. `cls` is the class of a method's object."""

    code: Code
    given: Mapping[str, Callable[[], Texts]] = {}
    cls: Class | None = None
    depth: int = 0


_NOT_KNOWN = Texts((UNKNOWN,))


class TextReader:
    """Evaluates expressions to strings, with `UNKNOWN` for each piece that only the build knows.

    After `of`, `unbound` says that the answer rests on a parameter that was given nothing.
    """

    def __init__(self, world: Interpreter) -> None:
        self.unbound = False
        self._world = world
        self._open: set[tuple[ProgramPoint, int]] = set()
        self._steps = 0

    def of(self, node: py.Expression | None, run: ScriptRun) -> tuple[str, ...]:
        self._steps = 0
        return self._of(node, run).items if node else ()

    def called(self, call: py.Call, function: Code, caller: ScriptRun, cls: Class | None = None) -> ScriptRun:
        """The run of a function that a call makes, with its arguments evaluated lazily."""
        is_bound = bool(function.parent and function.parent.is_class) and not function.decorated_with("staticmethod")
        names = [each.name for each in function.function.parameters][is_bound:]
        positional = [each.value for each in call.arguments if not each.keyword]
        given = dict(zip(names, positional, strict=False)) | {each.keyword: each.value for each in call.arguments}
        lazy = {name: self._later(node, caller) for name, node in given.items() if name in names}
        return ScriptRun(function, {**(caller.given if function.in_function else {}), **lazy}, cls, caller.depth + 1)

    def functions(self, callee: py.Expression, run: ScriptRun) -> list[Code]:
        """The tree's functions that a callee may be."""
        match callee:
            case py.Attribute(py.Name("self" | "cls"), name) if run.cls:
                found = self._world.attributes.member(self._world.classes.ancestors(run.cls), name)
            case py.Attribute(py.Call(py.Name("super")), name) if run.code.parent and run.code.parent.is_class:
                bases = self._world.classes.ancestors(Class.of(run.code.parent))[1:]
                found = self._world.attributes.member(bases, name)
            case _:
                found = self.meaning(callee, run)
        return [each.code for each in found if isinstance(each, Function)]

    def meaning(self, node: py.Expression, run: ScriptRun) -> Values:
        return self._world.evaluation.of(node, Activation.of(run.code).end()) if dotted(node) else Values()

    def _later(self, node: py.Expression, run: ScriptRun) -> Callable[[], Texts]:
        return lambda: self._of(node, run)

    def _of(self, node: py.Expression, run: ScriptRun) -> Texts:
        self._steps += 1
        match node if self._steps < MAX_STEPS else None:
            case py.Constant(value):
                return Texts((value,) if isinstance(value, str) else () if value is None else (str(value),))
            case py.Name("__file__"):
                return Texts((f"/{run.code.source.path}",))
            case py.Name(name):
                return self._variable(name, run)
            case py.Attribute() as attribute:
                return self._attribute(attribute, run)
            case py.Call() as call:
                return self._call(call, run)
            case py.Operation() as operation:
                return self._operation(operation, run)
            case py.Display("tuple", [py.Constant(str(name)), value]) if name.isidentifier() and name.isupper():
                return _joined([Texts((f"{name}=",)), self._of(value, run)], "".join)  # one of `define_macros`
            case py.Display() | py.Starred() as display:
                return _either((self._of(each, run) for each in operands(display)), is_list=True)
            case py.Dictionary(pairs):
                return _either((self._of(value, run) for _, value in pairs), is_list=True)
            case py.Conditional(_, then, otherwise):
                return _either([self._of(then, run), self._of(otherwise, run)])
            case py.Comprehension(_, element, clauses):
                for clause in clauses:
                    bound = {name: self._turn(name, clause, run) for name in _names(clause.target)}
                    run = replace(run, given={**run.given, **{f" {name}": each for name, each in bound.items()}})
                return Texts(self._of(element, run).items, is_list=True)
            case py.Subscript(py.Attribute(owner, "parents"), py.Constant(int(level))):
                return _mapped(self._of(owner, run), lambda path: _above(path, level + 1))
            case py.Subscript(owner, index):
                return replace(self._of(owner, run), is_list=isinstance(index, py.Operation))
        return _NOT_KNOWN

    def _turn(self, name: str, loop: py.Clause | py.Loop, run: ScriptRun) -> Callable[[], Texts]:
        is_walk = isinstance(loop.source, py.Call) and head(loop.source.function)[0] == "walk"
        if is_walk and loop.target and name != _names(loop.target)[0]:
            return lambda: Texts(("*",))
        return lambda: Texts(self._of(loop.source, run).items)

    def _variable(self, name: str, run: ScriptRun) -> Texts:
        if inner := run.given.get(f" {name}"):  # of a comprehension
            return inner()
        code = run.code
        while code.parent and (code.is_class or not (name in code.positions or name in code.scope.binders)):
            code = code.parent
        owner = run if code is run.code else ScriptRun(code, run.given if code.is_function else {}, run.cls, run.depth)
        found = list(self._bound(name, owner))
        if name in code.positions:
            default = code.function.parameters[code.positions[name]].default
            self.unbound |= name not in run.given and not run.depth
            found.append(run.given[name]() if name in run.given else self._of(default, run) if default else _NOT_KNOWN)
        return _either(found) if found or name in code.scope.binders else _NOT_KNOWN

    def _bound(self, name: str, run: ScriptRun) -> Iterator[Texts]:
        scope = run.code.scope
        added = {write.point: write.value for write in scope.writes if dotted(write.owner) == name}
        for point in (*scope.binders.get(name, ()), *added):
            if (point, run.depth) in self._open:
                continue
            self._open.add((point, run.depth))
            match point.statement:
                case py.Assign(_, value) if value:
                    found = self._of(value, run)
                case py.Augment(_, _, value):
                    found = Texts(self._of(value, run).items, is_list=True)
                case py.Loop() as loop:
                    found = self._turn(name, loop, run)()
                case py.Import():
                    found = _constants(self.meaning(py.Name(name, 0), run))
                case _:
                    found = Texts(self._of(added[point], run).items, is_list=True) if point in added else _NOT_KNOWN
            self._open.discard((point, run.depth))
            yield found

    def _attribute(self, node: py.Attribute, run: ScriptRun) -> Texts:
        if node.name == "parent":
            return _mapped(self._of(node.value, run), _above)
        if dotted(node.value) in ("self", "cls") and run.cls:
            for cls in (each for each in self._world.classes.ancestors(run.cls) if isinstance(each, Class)):
                if found := list(self._bound(node.name, ScriptRun(cls.code, {}, run.cls, run.depth + 1))):
                    return _either(found)
            return _either(self._set_up(node.name, self.functions(py.Attribute(node.value, "__init__", 0), run), run))
        return _constants(self.meaning(node, run))

    def _set_up(
        self, name: str, constructors: list[Code], run: ScriptRun, call: py.Call | None = None
    ) -> Iterator[Texts]:
        """What a constructor, and those that it calls, store in an attribute."""
        for code in constructors if run.depth < 2 * _MAX_CALLS else ():
            inner = self.called(call, code, run, run.cls) if call else ScriptRun(code, {}, run.cls, run.depth + 1)
            for write in code.scope.assignments.get(name, ()):
                if isinstance(write.point.statement, py.Assign) and write.point.statement.value:
                    yield self._of(write.point.statement.value, inner)
            for node, _ in code.nodes():
                if isinstance(node, py.Call) and head(node.function)[0] == "__init__":
                    yield from self._set_up(name, self.functions(node.function, inner), inner, node)

    def _operation(self, node: py.Operation, run: ScriptRun) -> Texts:
        parts = [self._of(each, run) for each in node.operands]
        if node.operator == "/":
            return _joined(parts, lambda pieces: posixpath.join(*pieces))
        if node.operator == "f" or (node.operator == "+" and not any(each.is_list for each in parts)):
            return _joined(parts, "".join)
        return _formatted(parts[0], parts[1:]) if node.operator == "%" else _either(parts)

    def _call(self, call: py.Call, run: ScriptRun) -> Texts:
        name = head(call.function)[0]
        if functions := self.functions(call.function, run):
            runs = [self.called(call, each, run, run.cls) for each in functions if run.depth < _MAX_CALLS]
            return _either(each for inner in runs for each in self._returned(inner))
        given = [self._of(each.value, run) for each in call.arguments if each.keyword in ("", "*")]
        owner = call.function.value if isinstance(call.function, py.Attribute) else None
        is_method = owner is not None and dotted(owner).partition(".")[0] not in (
            "os",
            "glob",
            "pathlib",
            "osp",
            "path",
        )
        if owner and (is_method or (dotted(owner) == "path" and "path" in run.code.positions)):
            given.insert(0, self._of(owner, run))
        if name in ("getcwd", "cwd") or not given:
            return Texts((".",)) if name in ("getcwd", "cwd", "Path") else _NOT_KNOWN
        if name in _GIVING_NOTHING or (name == "join" and isinstance(owner, py.Constant)):
            return _either([_NOT_KNOWN, *given[2 if is_method else 1 :]])
        if name in _JOINING or name in ("glob", "iglob", "rglob"):
            pieces = [given[0], Texts(("**",)), *given[1:]] if name == "rglob" else given
            return replace(_joined(pieces, lambda each: posixpath.join(*each)), is_list=name.endswith("glob"))
        if ending := {"walk": "**", "iterdir": "*"}.get(name):
            return Texts(_mapped(given[0], lambda path: posixpath.join(path, ending)).items, is_list=True)
        if name == "replace" and len(given) == 3:
            return _joined(given, lambda each: each[0].replace(each[1], each[2]))
        if name == "format":
            return _formatted(given[0], given[1:])
        return _mapped(given[0], _above) if name == "dirname" else Texts(("*",)) if name == "listdir" else given[0]

    def _returned(self, run: ScriptRun) -> Iterator[Texts]:
        for point in run.code.scope.points:
            if isinstance(point.statement, py.Leave) and point.statement.how == "return" and point.statement.value:
                yield self._of(point.statement.value, run)
        yield from (Texts(self._of(node.value, run).items, is_list=True) for node, _ in run.code.yields)


def _names(target: py.Expression) -> list[str]:
    return [dotted(leaf) for leaf in leaves(target)] or [""]


def _either(several: Iterable[Texts], is_list: bool = False) -> Texts:
    parts = list(several)
    items = tuple(dict.fromkeys(item for each in parts for item in each.items))[:_MAX_ITEMS]
    return Texts(items, is_list or any(each.is_list for each in parts))


def _mapped(texts: Texts, change: Callable[[str], str]) -> Texts:
    return Texts(tuple(map(change, texts.items)), texts.is_list)


def _joined(parts: Sequence[Texts], join: Callable[[Sequence[str]], str]) -> Texts:
    choices = islice(product(*(each.items or (UNKNOWN,) for each in parts)), _MAX_ITEMS)
    return Texts(tuple(dict.fromkeys(text for each in choices if len(text := join(each)) < 1024)))


def _formatted(pattern: Texts, given: Sequence[Texts]) -> Texts:
    only = given[0] if len(given) == 1 and not given[0].is_list else _NOT_KNOWN
    return _joined([pattern, only], lambda each: _PLACEHOLDER.sub(lambda _: each[1], each[0]))


def _above(path: str, levels: int = 1) -> str:
    for _ in range(min(levels, 32)):
        path = "/.." if path == "/" else posixpath.dirname(path)
    return path


def _constants(values: Values) -> Texts:
    lists = [text for each in values if isinstance(each, Container) for text in each.contents().strings()]
    return Texts(tuple(lists), is_list=True) if lists else Texts(tuple(values.strings()) or (UNKNOWN,))
