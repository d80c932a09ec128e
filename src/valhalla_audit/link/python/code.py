"""Python files (`Source`) and the modules, classes and functions in them (`Code`), with their syntactic properties.

Everything is read lazily. Both classes compare by identity.
"""

from __future__ import annotations

import builtins
import re
from functools import cached_property

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import lower_function
from valhalla_audit.facts.python.mangling import private_part
from valhalla_audit.facts.python.walk import descendants, dotted, expressions, operands
from valhalla_audit.index.index import Index
from valhalla_audit.link.python.scopes import STAR, ProgramPoint, Scope
from valhalla_audit.model.chain import Symbol
from valhalla_audit.source.selection import is_cython

Definition = py.FunctionDef | py.ClassDef | py.Lambda

_FILLS_ITSELF = re.compile(rb"(?:__dict__|globals\(\))(?:\[\w+\] *=[^=]|\.update\()|\bsetattr\(")
_COPIES_GLOBAL = re.compile(rb"globals\(\)\[(\w+)\] *= *getattr\((\w+), *\1\)")
_HANDING_NOTHING = frozenset({py.Name, py.Attribute, py.Constant})


class Source:
    """A module or stub of the tree, under its dotted name."""

    def __init__(self, index: Index, path: str, name: str) -> None:
        self._index = index
        self.path = path
        self.name = name
        self.is_cython = is_cython(path)
        self.facts = index.python(path)
        self.top = Code(self, None, name, None, None)

    @cached_property
    def text(self) -> bytes:
        return self._index.snapshot.text(self.path)

    @cached_property
    def fills_itself(self) -> bool:
        """Whether the module may add globals under computed names."""
        return bool(_FILLS_ITSELF.search(self.text))

    @cached_property
    def takes_plug_ins(self) -> bool:
        """Whether the module copies into its globals the attributes of one that it imports by a computed name."""
        copied = _COPIES_GLOBAL.search(self.text) if b"import_module(" in self.text else None
        return bool(copied and re.search(rb"\b%s *= *[\w.]*import_module\((?![\"'])" % copied[2], self.text))

    @cached_property
    def has_walrus(self) -> bool:
        return b":=" in self.text


class Code:
    """A module, class, function or lambda. `point` is the statement of `parent` that defines it."""

    def __init__(
        self, source: Source, node: Definition | None, name: str, parent: Code | None, point: ProgramPoint | None
    ) -> None:
        self.source = source
        self.node = node
        self.name = name
        self.short_name = name.rpartition(".")[2]
        self.parent = parent
        self.point = point
        self.is_class = isinstance(node, py.ClassDef)
        self.is_function = node is not None and not self.is_class
        self.in_function: bool = parent is not None and (parent.is_function or parent.in_function)
        self._children: dict[Definition, Code] = {}
        self._spelling: dict[str, list[Code]] = {}

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def symbol(self) -> Symbol:
        lines = (self.node.line, self.node.end_line) if self.node else (1, self.source.facts.lines)
        if not self.source.is_cython:
            return Symbol(self.name, "python", self.source.path, *lines)
        is_bound = self.compiled is not None and self.compiled.is_visible and not self.in_function
        return Symbol(self.name, "glue" if is_bound else "cpp", self.source.path, *lines, note="cython")

    @property
    def compiled(self) -> py.Compiled | None:
        return self.node.compiled if isinstance(self.node, py.FunctionDef | py.ClassDef) else None

    @property
    def is_extension_type(self) -> bool:
        return self.compiled is not None and self.compiled.fields is not None

    @cached_property
    def visible(self) -> list[str]:
        """The names that this body binds, less those that exist only for Cython's compiler."""
        binders = self.scope.binders
        if not self.source.is_cython:
            return list(binders)
        return [name for name, points in binders.items() if any(_is_visible(each.statement) for each in points)]

    @cached_property
    def function(self) -> py.Function:
        """The parameters and statements; a module or class has only the latter."""
        match self.node:
            case py.FunctionDef():
                return lower_function(self.source.text, self.node)
            case py.Lambda(parameters, body, line):
                header = f"({', '.join(each.name for each in parameters)})"
                return py.Function(parameters, None, [py.Leave("return", body, line)], header)
        return py.Function([], None, self.node.body if self.node else self.source.facts.body)

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.function.body, self.source.has_walrus)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {parameter.name: at for at, parameter in enumerate(self.function.parameters)}

    @cached_property
    def changeable(self) -> frozenset[str]:
        """The names whose values may differ between statements: those that this body binds, and the `refined` ones."""
        return self.refined.union(self.scope.binders)

    @cached_property
    def assigned_once(self) -> dict[str, ProgramPoint]:
        """The locals that one assignment binds, and that are the same wherever it is sure to have run."""
        scope = self.scope
        if STAR in scope.binders or self.spells("nonlocal "):
            return {}
        others = self.refined.union(self.positions, scope.globals)
        return {
            name: points[0]
            for name, points in scope.binders.items()
            if len(points) == 1 and type(points[0].statement) is py.Assign and name not in others
        }

    @cached_property
    def declaring(self) -> list[Code]:
        """The nested functions that may declare one of this body's variables `global` or `nonlocal`."""
        word = "nonlocal " if self.node else "global "
        return self.functions_spelling(word) if self.spells(word) and word.encode() in self.source.text else []

    @cached_property
    def refined(self) -> frozenset[str]:
        """The names whose values may change without a new binding: filled as containers, or narrowed by class."""
        names = [dotted(write.owner) for write in self.scope.writes if write.kind != "attribute"]
        if self.spells("nonlocal "):
            names += self.positions
        if self.spells("isinstance") or self.spells("case "):
            choices = [point.statement for point in self.scope.points if isinstance(point.statement, py.If)]
            for node in descendants([branch.test for each in choices for branch in each.branches]):
                match node:
                    case py.Call(arguments=[py.Argument(subject), *_]) | py.Operation("case", [subject, _]):
                        names.append(dotted(subject))
        return frozenset(names)

    @property
    def decorators(self) -> list[py.Expression]:
        return self.node.decorators if isinstance(self.node, py.FunctionDef | py.ClassDef) else []

    def decorated_with(self, name: str) -> bool:
        return any(dotted(each).rpartition(".")[2] == name for each in self.decorators)

    @cached_property
    def is_abstract(self) -> bool:
        """Whether a method leaves its work to its overrides."""
        match self.function.body:
            case [] | [py.Leave("raise")] | [py.Leave("return", None | py.Constant(None))]:
                return True
        return self.decorated_with("abstractmethod")

    @cached_property
    def returns_something(self) -> bool:
        leaves = [point.statement for point in self.scope.points if isinstance(point.statement, py.Leave)]
        return bool(self.yields) or any(each.how == "return" and each.value for each in leaves)

    @cached_property
    def yields(self) -> list[tuple[py.Yield, ProgramPoint]]:
        if not self.spells("yield"):
            return []
        return [(node, point) for node, point in self.nodes() if isinstance(node, py.Yield)]

    @cached_property
    def keys(self) -> frozenset[str]:
        """The names that this body uses to choose an item or an attribute: `table[name]`, `getattr(x, name)`."""
        choosers: list[py.Expression] = []
        for node in (node for node, _ in self.nodes() if type(node) is py.Subscript or type(node) is py.Call):
            match node:
                case py.Subscript(index=key) | py.Call(py.Attribute(name="get"), [py.Argument(key), *_]):
                    choosers.append(key)
                case py.Call(py.Name("getattr"), [_, py.Argument(key), *_]):
                    choosers.append(key)
        return frozenset(node.name for node in descendants(choosers) if isinstance(node, py.Name))

    @cached_property
    def operands(self) -> frozenset[str]:
        """The names that this body does more with than pass on: it reads their attributes, or computes with them."""
        handed: set[py.Syntax] = set()
        for node in (node for node, _ in self.nodes() if type(node) not in _HANDING_NOTHING):
            match node:
                case py.Call(py.Name("isinstance" | "type" | "id" | "str" | "repr")) | py.Operation("is" | "is not"):
                    handed.update(operands(node))
                case py.Call(py.Name(name)) if hasattr(builtins, name):
                    pass
                case py.Call(_, arguments):
                    handed.update(each.value for each in arguments)
                case py.Display(items=items):
                    handed.update(items)
        return frozenset(node.name for node, _ in self.nodes() if type(node) is py.Name and node not in handed)

    def nodes(self) -> list[tuple[py.Syntax, ProgramPoint]]:
        """Every expression that this body's statements evaluate, each with its statement."""
        return self._nodes

    @cached_property
    def _nodes(self) -> list[tuple[py.Syntax, ProgramPoint]]:
        points = ((point, point.statement) for point in self.scope.points if point.statement)
        return [(node, point) for point, statement in points for node in descendants(expressions(statement))]

    def child(self, node: Definition, point: ProgramPoint) -> Code:
        if node not in self._children:
            name = "<lambda>" if isinstance(node, py.Lambda) else node.name
            self._children[node] = Code(self.source, node, f"{self.name}.{name}", self, point)
        return self._children[node]

    @cached_property
    def children(self) -> list[Code]:
        """The functions and classes defined directly in this body."""
        return [
            self.child(point.statement, point)
            for point in self.scope.points
            if isinstance(point.statement, py.FunctionDef | py.ClassDef)
        ]

    def lambdas(self) -> list[Code]:
        """The outermost lambdas in this body's own statements."""
        if b"lambda" not in self.source.text or not self.spells("lambda"):
            return []
        found = [(node, point) for node, point in self.nodes() if isinstance(node, py.Lambda)]
        inner = {each for node, _ in found for each in descendants(node.body)}
        return [self.child(node, point) for node, point in found if node not in inner]

    def spells(self, word: str) -> bool:
        """Whether a function's text has the word after its name; always true for a module, class or lambda.

        This is a quick way to rule a function out without lowering it.
        """
        return self._text is None or private_part(word).encode() in self._text

    @cached_property
    def _text(self) -> bytes | None:
        if type(self.node) is not py.FunctionDef:
            return None
        text = self.source.text
        return text[max(text.find(b"(", self.node.start, self.node.end), self.node.start) : self.node.end]

    def matches(self, pattern: re.Pattern[bytes]) -> bool:
        """As `spells`, for a pattern."""
        if isinstance(self.node, py.FunctionDef):
            return bool(pattern.search(self.source.text, self.node.start, self.node.end))
        return True

    def functions_spelling(self, word: str) -> list[Code]:
        """The functions nested in this body, at any depth, whose text has the word."""
        if word not in self._spelling:
            is_near = self.is_function or private_part(word).encode() in self.source.text
            spelling = (child for child in self.children if is_near and child.spells(word))
            inside = ([child] * child.is_function + child.functions_spelling(word) for child in spelling)
            self._spelling[word] = [each for found in inside for each in found]
        return self._spelling[word]


def _is_visible(statement: py.Statement | None) -> bool:
    match statement:
        case py.FunctionDef(compiled=py.Compiled() as found) | py.ClassDef(compiled=py.Compiled() as found):
            return found.is_visible
        case py.Assign(value=py.Extern() as external):
            return external.is_visible
        case py.Assign(is_static=True) | py.Import(is_static=True):
            return False
    return True
