"""Read a Python file into facts, and one of its functions on demand."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import tree_sitter_python
from tree_sitter import Language, Node, Parser

from valhalla_audit.facts.python.schema import Evaluate, Expression, Function, FunctionDef, Opaque, PythonFacts
from valhalla_audit.facts.python.statements import Lowering
from valhalla_audit.facts.python.walk import definitions
from valhalla_audit.model.coverage import Gap

# The grammar's scanner keeps its indentation levels in a buffer of fixed size. CPython itself stops at 100 levels.
_MAX_LEVELS = 100
_WIDE_INDENT = re.compile(rb"\n([ \t]{%d,})" % _MAX_LEVELS)


def extract(text: bytes) -> tuple[PythonFacts, list[Gap]]:
    """The facts of a module or stub given as UTF-8 with LF line ends, and the lines that are not Python."""
    lines = text.count(b"\n") + (not text.endswith(b"\n"))
    if len(set(_WIDE_INDENT.findall(text))) > _MAX_LEVELS:
        return PythonFacts([], lines), [Gap(1, lines, "nested too deeply")]
    root = _parser().parse(text).root_node
    gaps = {Gap(min(first, lines), min(last, lines), "syntax error") for first, last in _errors(root)}
    return PythonFacts(Lowering(text).block(root), lines), sorted(gaps)


def keys(facts: PythonFacts) -> Iterable[str]:
    """The short names of the functions, classes and methods that a file defines."""
    return sorted({definition.name for _, definition in definitions(facts.body) if definition.name.isascii()})


def lower_function(text: bytes, definition: FunctionDef) -> Function:
    """The parameters and body of a function; `text` is the whole file that it was extracted from."""
    source = text[definition.start : definition.end]
    for node in _parser().parse(source).root_node.named_children:
        if node.type == "function_definition" and (name := node.child_by_field_name("name")):
            return Lowering(source, definition.start, definition.line - name.start_point[0]).function(node)
    return Function([], None, [])


def lower_annotation(text: str) -> Expression:
    """The expression that an annotation in quotes holds."""
    source = text.strip().encode()
    match Lowering(source).block(_parser().parse(source).root_node):
        case [Evaluate(value)]:
            return value
    return Opaque(1)


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_python.language()))


def _errors(root: Node) -> Iterator[tuple[int, int]]:
    pending = [root] if root.has_error else []
    while pending:
        node = pending.pop()
        inner = [] if node.is_error else [child for child in node.children if child.has_error]
        pending += inner
        if not inner:
            yield node.start_point[0] + 1, node.end_point[0] + 1
