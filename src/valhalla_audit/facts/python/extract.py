"""Read a Python file into facts, and one of its functions on demand."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import tree_sitter_python
from tree_sitter import Language, Node, Parser

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.newer import without_newer_forms
from valhalla_audit.facts.python.statements import Lowering
from valhalla_audit.facts.python.walk import definitions, expressions, head, leaves, statements
from valhalla_audit.model.coverage import Gap

SETS = "#sets:"  # then the name of an attribute that a module's own statements assign
CALLS = "#calls:"  # then the last name of a function that they call, or decorate with
INCLUDES = "#includes:"  # then the name of a file that Cython includes
EXTENDS = "#extends:"  # then the last name of a base class

# The grammar's scanner keeps its indentation levels in a buffer of fixed size. CPython itself stops at 100 levels.
_MAX_LEVELS = 100
_STARRED_BRACKET = re.compile(rb"((?:,|\breturn|\byield|[^=!<>*]=|^) *)\*(?=[(\[])")
_WIDE_INDENT = re.compile(rb"\n([ \t]{%d,})" % _MAX_LEVELS)


def extract(text: bytes) -> tuple[py.PythonFacts, list[Gap]]:
    """The facts of a module or stub given as UTF-8 with LF line ends, and the lines that are not Python."""
    lines = text.count(b"\n") + (not text.endswith(b"\n"))
    if len(set(_WIDE_INDENT.findall(text))) > _MAX_LEVELS:
        return py.PythonFacts([], lines), [Gap(1, lines, "nested too deeply")]
    root = _parsed(text)
    gaps = {Gap(min(first, lines), min(last, lines), "syntax error") for first, last in _errors(root)}
    return py.PythonFacts(Lowering(text).block(root), lines), sorted(gaps)


def keys(facts: py.PythonFacts) -> Iterable[str]:
    """The short names of the functions, classes and methods of a file, and marks of what its top level does."""
    found = {definition.name for _, definition in definitions(facts.body)}
    for statement in statements(facts.body):
        found.update(mark + word for mark, word in _marks(statement) if word.isidentifier())
    return sorted(key for key in found if key.isascii())


def lower_function(text: bytes, definition: py.FunctionDef) -> py.Function:
    """The parameters and body of a function; `text` is the whole file that it was extracted from."""
    if definition.compiled and definition.compiled.function:
        return definition.compiled.function
    source = text[definition.start : definition.end]
    for node in _parsed(source).named_children:
        if node.type == "function_definition" and (name := node.child_by_field_name("name")):
            first_line = definition.line - name.start_point[0]
            return Lowering(source, definition.start, first_line, definition.in_class).function(node)
    return py.Function([], None, [])


def lower_annotation(text: str) -> py.Expression:
    """The expression that an annotation in quotes holds."""
    source = text.strip().encode()
    match Lowering(source).block(_parser().parse(source).root_node):
        case [py.Evaluate(value)]:
            return value
    return py.Opaque(1)


def _marks(statement: py.Statement) -> Iterator[tuple[str, str]]:
    match statement:
        case py.Assign(targets):
            stored = (leaf for each in targets for leaf in leaves(each))
            yield from ((SETS, leaf.name) for leaf in stored if isinstance(leaf, py.Attribute))
        case py.Evaluate(py.Call(py.Name("setattr"), [_, py.Argument(py.Constant(str(name))), _])):
            yield SETS, name
        case py.ClassDef(bases=bases):
            yield from ((EXTENDS, head(base.value)[0]) for base in bases)
    is_definition = isinstance(statement, py.FunctionDef | py.ClassDef)
    yield from ((CALLS, head(use)[0]) for use in expressions(statement) if is_definition or isinstance(use, py.Call))


def _parsed(text: bytes) -> Node:
    """Parse a text; after an error, again with the forms that the grammar lacks rewritten.

    It has `return a, *b` but not `return a, *(b)`. A `-` in place of the star gives an unknown value.
    """
    root = _parser().parse(text).root_node
    if root.has_error:
        lines = text.split(b"\n")
        for row in {row for first, last in _errors(root) for row in range(first - 1, min(last, len(lines)))}:
            lines[row] = _STARRED_BRACKET.sub(rb"\1-", lines[row])
        if (mended := without_newer_forms(b"\n".join(lines))) != text:
            return _parser().parse(mended).root_node
    return root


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
