"""Write out a Tempita template as far as its literals allow. No code of it is run."""

import ast
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from valhalla_audit.model.coverage import Gap

UNKNOWN = "__unknown__"  # in place of a piece of text that only running the template would give
MAX_SIZE = 8 * 2**20  # characters written, and pieces looked at

_MAX_VALUE = 20_000  # characters or items
_MAX_NESTING = 40
_DIRECTIVE = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_KEYWORD = re.compile(r"(for|if|elif|def|default)\s+(.*?):?$|(else|endfor|endif|enddef):?$|(py):(.*)", re.DOTALL)
_ENDS = {"for": "endfor", "if": "endif", "def": "enddef"}
_TEXT_METHODS = ("lower", "upper", "title", "capitalize", "strip", "startswith", "endswith")
_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole, ast.NotIn: lambda item, whole: item not in whole,
}  # fmt: skip


class Rendered(Struct):
    """A template written out. `lines` has the line of the template that each row of `text` comes from."""

    text: str
    lines: list[int]
    gaps: list[Gap]


class _Piece(Struct):
    """Text, an expression or a directive. An `if` has its `elif`s and its `else` among its parts."""

    kind: str
    code: str
    line: int
    parts: list["_Piece"] = []


class _UnknownError(Exception):
    pass


def render(template: str) -> Rendered:
    writer = _Writer()
    writer.write(_nested(_pieces(template), writer.gaps), {})
    return Rendered("\n".join(writer.rows), writer.lines, sorted(writer.gaps))


def _pieces(template: str) -> Iterator[_Piece]:
    line = 1
    for at, piece in enumerate(_DIRECTIVE.split(template)):
        found = _KEYWORD.match(piece.strip()) if at % 2 else None
        if found:
            yield _Piece(found[1] or found[3] or found[4], found[2] or found[5] or "", line)
        elif not at % 2 or not piece.lstrip().startswith("#"):
            yield _Piece("value" if at % 2 else "text", piece, line)
        line += piece.count("\n")


def _nested(pieces: Iterator[_Piece], gaps: set[Gap]) -> list[_Piece]:
    opened = [_Piece("", "", 1)]
    for piece in pieces:
        if piece.kind == _ENDS.get(opened[-1].kind):
            opened.pop()
        elif piece.kind in _ENDS.values() or len(opened) > _MAX_NESTING:
            gaps.add(Gap(piece.line, piece.line, "template directive out of place"))
        else:
            opened[-1].parts.append(piece)
            opened += [piece] * (piece.kind in _ENDS)
    gaps.update(Gap(each.line, each.line, "template directive without its end") for each in opened[1:])
    return opened[0].parts


class _Writer:
    def __init__(self) -> None:
        self.rows = [""]
        self.lines = [1]
        self.gaps: set[Gap] = set()
        self._size = 0

    def write(self, pieces: list[_Piece], names: dict[str, object]) -> None:
        for piece in pieces:
            self._size += 1
            if self._size > MAX_SIZE:
                self._gap(piece, "the template is too long when written out")
                return
            match piece.kind:
                case "text":
                    self._add(piece.code, piece.line, 1)
                case "value":
                    self._value(piece, names)
                case "for":
                    self._loop(piece, names)
                case "if":
                    self._choice(piece, names)
                case "py" | "default":
                    _assign_all(piece.code, names)

    def _gap(self, piece: _Piece, reason: str = "only running the template would give this") -> None:
        self.gaps.add(Gap(piece.line, piece.line, reason))

    def _add(self, text: str, line: int, step: int) -> None:
        self._size += len(text)
        first, *rest = text.split("\n")
        if not self.rows[-1].strip():
            self.lines[-1] = line
        self.rows[-1] += first
        self.rows += rest
        self.lines += (line + step * number for number in range(1, len(rest) + 1))

    def _value(self, piece: _Piece, names: dict[str, object]) -> None:
        try:
            value = _fold(_parsed(piece.code.strip(), "eval").body, names)
            if not isinstance(value, str | int | float | None):
                raise _UnknownError
        except _UnknownError:
            value = UNKNOWN
            self._gap(piece)
        self._add("" if value is None else str(value), piece.line, 0)

    def _loop(self, piece: _Piece, names: dict[str, object]) -> None:
        """Write a loop's body for each item; once, if the items are not known."""
        target = None
        try:
            loop = _parsed(f"for {' '.join(piece.code.split())}: pass", "exec").body[0]
            target, items = loop.target, _fold(loop.iter, names)
            if not isinstance(items, tuple):
                raise _UnknownError
        except _UnknownError:
            items = (_UnknownError,)
            self._gap(piece)
        for item in items:
            if target:
                _bind(target, item, names)
            self.write(piece.parts, names)

    def _choice(self, piece: _Piece, names: dict[str, object]) -> None:
        """Write the branch of an `if` that is taken; of those that cannot be decided, the first."""
        branches: list[tuple[_Piece, list[_Piece]]] = [(piece, [])]
        for part in piece.parts:
            if part.kind in ("elif", "else"):
                branches.append((part, []))
            else:
                branches[-1][1].append(part)
        for head, parts in branches:
            try:
                is_taken = head.kind == "else" or _fold(_parsed(head.code, "eval").body, names)
            except _UnknownError:
                is_taken = True
                self._gap(head)
            if is_taken:
                self.write(parts, names)
                return


def _parsed(code: str, mode: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code, mode=mode)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _UnknownError from None


def _assign_all(code: str, names: dict[str, object]) -> None:
    """Plain assignments are folded. Any other statement leaves unknown all that it could change."""
    try:
        statements = _parsed(code.strip(), "exec").body
    except _UnknownError:
        names.clear()
        return
    for statement in statements:
        try:
            if not isinstance(statement, ast.Assign) or not isinstance(statement.targets[0], ast.Name | ast.Tuple):
                raise _UnknownError
            value = _fold(statement.value, names)
            for target in statement.targets:
                _bind(target, value, names)
        except _UnknownError:
            for node in () if isinstance(statement, ast.FunctionDef) else ast.walk(statement):
                is_changed = isinstance(node, ast.Name) and (
                    isinstance(node.ctx, ast.Store) or not isinstance(names.get(node.id), str)
                )
                if is_changed and isinstance(node, ast.Name):
                    names.pop(node.id, None)


def _bind(target: ast.expr, value: object, names: dict[str, object]) -> None:
    if isinstance(target, ast.Tuple):
        fits = isinstance(value, tuple) and len(value) == len(target.elts)
        for at, part in enumerate(target.elts):
            _bind(part, value[at] if fits and isinstance(value, tuple) else _UnknownError, names)
    elif isinstance(target, ast.Name):
        names[target.id] = value


def _fold(node: ast.expr, names: dict[str, object], depth: int = 0) -> Any:
    """The value of a constant expression. Lists come as tuples."""

    def fold(inner: ast.expr) -> Any:
        return _fold(inner, names, depth + 1)

    match node if depth < _MAX_NESTING else None:
        case ast.Constant(value):
            return value
        case ast.Name(name) if names.get(name, _UnknownError) is not _UnknownError:
            return names[name]
        case ast.List(items) | ast.Tuple(items) if _size(found := tuple(map(fold, items))) <= _MAX_VALUE:
            return found
        case ast.UnaryOp(ast.Not(), operand):
            return not fold(operand)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.BoolOp(ast.And() | ast.Or() as sign, [*others, last]):
            return next((each for each in map(fold, others) if bool(each) == isinstance(sign, ast.Or)), fold(last))
        case ast.IfExp(test, then, otherwise):
            return fold(then if fold(test) else otherwise)
        case ast.JoinedStr(parts) if _size(pieces := tuple(map(fold, parts))) <= _MAX_VALUE:
            return "".join(pieces)
        case ast.FormattedValue(inner, -1, None) if isinstance(piece := fold(inner), str | int):
            return str(piece)
        case ast.BinOp(left, ast.Add(), right) if _size(both := (fold(left), fold(right))) <= _MAX_VALUE:
            return _applied(operator.add, *both)
        case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
            return _applied(_COMPARISONS[type(sign)], fold(left), fold(right))
        case ast.Call(ast.Attribute(owner, method), arguments, []) if method in _TEXT_METHODS:
            return _applied(getattr(str, method), fold(owner), *map(fold, arguments))
    raise _UnknownError


def _applied(function: Callable[..., object], *arguments: object) -> object:
    try:
        return function(*arguments)
    except (TypeError, OverflowError):
        raise _UnknownError from None


def _size(value: object) -> int:
    return 1 + (
        sum(map(_size, value)) if isinstance(value, tuple) else len(value) if isinstance(value, str | bytes) else 0
    )
